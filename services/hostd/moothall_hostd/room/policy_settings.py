"""The room's rules and its permission mode. They change only by the events made here."""

from collections.abc import Iterable

from moothall.errors import NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.policy.rules import spelling
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, PolicySettings

MAX_RULES = 1000


def find(state: RoomState, effect: str, text: str) -> ev.RuleAdded | None:
    wanted = effect, spelling(text)
    return next(
        (rule for rule in state.settings.rules.values() if (rule.effect, rule.text) == wanted), None
    )


def add(state: RoomState, rules: Iterable[tuple[str, str, str]], by: str) -> list[ev.Event]:
    """Each is an effect, a text and a source. Those that the room has are passed over."""
    known = {(rule.effect, rule.text) for rule in state.settings.rules.values()}
    events: list[ev.Event] = []
    for effect, given, source in rules:
        if (effect, text := spelling(given)) not in known:
            known.add((effect, text))
            rule_id = state.next_id("p", ev.RuleAdded, ahead=len(events))
            added = ev.RuleAdded(rule_id=rule_id, effect=effect, text=text, source=source)
            events.append(ev.Event(actor=by, only_for=[HOST], rule_added=added))
    if len(known) > MAX_RULES:
        raise Restricted(f"A room holds at most {MAX_RULES:,} rules. Remove some.")
    return events


def remove(state: RoomState, rule_id: str, by: str) -> list[ev.Event]:
    if rule_id not in state.settings.rules:
        raise NotFound(f"There is no rule {rule_id!r}. rule.list has them all.")
    return [ev.Event(actor=by, only_for=[HOST], rule_removed=ev.RuleRemoved(rule_id=rule_id))]


def set_mode(state: RoomState, mode: str, by: str) -> list[ev.Event]:
    return (
        [ev.Event(actor=by, mode_changed=ev.ModeChanged(mode=mode))]
        if mode != state.settings.mode
        else []
    )


def at_start(state: RoomState) -> list[ev.Event]:
    """A resumed room keeps its mode and rules. Flags add to them, and the file's are followed."""
    flags, config = state.options.flag_policy, state.options.file_policy
    given, filed = _rules(flags), _rules(config)
    wanted = {*given, *filed}
    stale = [
        event
        for rule in state.settings.rules.values()
        if rule.source == "config" and (rule.effect, rule.text) not in wanted
        for event in remove(state, rule.rule_id, by="")
    ]
    fresh = [
        *((*rule, "flag") for rule in given),
        *((*rule, "config") for rule in filed if rule not in state.settings.dropped_rules),
    ]
    mode = flags.mode or ("" if state.seq else config.mode) or state.settings.mode
    return [*stale, *add(state, fresh, by=""), *set_mode(state, mode, by="")]


def _rules(policy: PolicySettings) -> list[tuple[str, str]]:
    return [
        *(("deny", spelling(text)) for text in policy.deny),
        *(("allow", spelling(text)) for text in policy.allow),
    ]
