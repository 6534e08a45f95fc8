"""Whether a tool call runs, asks the host, or is refused, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from moothall_hostd.policy.actions import Action, Cards
from moothall_hostd.policy.rules import parse
from moothall_hostd.policy.shell.judge import Decision, Judgement
from moothall_hostd.policy.shell.rule import Rule

REFUSALS_PER_CLASS = 2


@dataclass(frozen=True)
class Situation:
    """All about the room and the run that bears on a verdict."""

    mode: str = "ask"
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    taint: str = ""
    """Why the run is tainted, if it is."""
    sandboxed: bool = False
    in_copy: bool = False
    """The run is in a thread that works in a copy."""
    lacks_leave: str = ""
    """Why its commands there must ask, if they must."""
    refused: Cards = ()
    """The cards that the host has refused in this run."""


def decide(action: Action, situation: Situation) -> Judgement:
    by_rules = action.by_rules([*map(parse, situation.allow)], [*map(parse, situation.deny)])
    if by_rules.decision is Decision.DENY:
        return by_rules
    if situation.mode == "plan" and not action.read_only:
        return Judgement(Decision.DENY, f"The room is in plan mode: {action.in_plan_mode}.")
    if not (question := _question(action, situation, by_rules)):
        return Judgement(Decision.ALLOW, _why_allowed(action, situation, by_rules))
    if len(situation.refused) >= REFUSALS_PER_CLASS:
        for name, times in action.refusals(situation.refused).items():
            if times >= REFUSALS_PER_CLASS:
                return Judgement(Decision.DENY, f"The host has refused {name} twice in this run.")
    return Judgement(Decision.ASK, question, opaque=by_rules.opaque)


def offered_rules(action: Action, situation: Situation) -> tuple[str, list[str]]:
    """The rule for "always", if it would spare the host this very card, and those for "block"."""
    if action.needs_opening():
        return "", []
    # Allow rules are for the main thread. In a copy, leave to run takes their place.
    rule = "" if situation.in_copy else action.allow_rule()
    passes = rule and decide(action, replace(situation, allow=[rule])).decision is Decision.ALLOW
    return rule if passes else "", action.deny_rules()


def _why_allowed(action: Action, situation: Situation, by_rules: Judgement) -> str:
    if situation.in_copy and not action.read_only:
        return "It stays in the thread's copy."
    passes = by_rules.decision is Decision.ALLOW
    return by_rules.reason if passes else f"The room is in {situation.mode} mode."


def _question(action: Action, situation: Situation, by_rules: Judgement) -> str:
    """Why the host must be asked, or nothing."""
    if action.always_asks:
        return f"{situation.taint} {action.always_asks}".strip()
    if closed := action.needs_opening():
        return f"{closed} {situation.taint}".strip()
    if action.read_only:
        return ""
    if situation.in_copy:
        return _question_in_copy(action, situation, by_rules)
    if situation.taint:
        return f"{situation.taint} {by_rules.reason}" if by_rules.opaque else situation.taint
    if situation.sandboxed and (escape := action.escapes_sandbox()):
        return escape
    if by_rules.decision is Decision.ALLOW:
        return ""
    return "" if situation.mode in action.passing_modes and not by_rules.opaque else by_rules.reason


def _question_in_copy(action: Action, situation: Situation, by_rules: Judgement) -> str:
    if not action.stays_in_copy:
        return f"It acts outside the thread's copy. {situation.taint}".strip()
    if not action.starts_process:
        return ""
    # The built-in denies guard the machine, as the sandbox does here. Only a rule of the host's is
    # worth a card for `$PYTHON -m pytest`.
    may_hide_denied = by_rules.opaque and any(isinstance(parse(x), Rule) for x in situation.deny)
    return f"{situation.lacks_leave} {by_rules.reason if may_hide_denied else ''}".strip()
