"""Cards: what one offers, what a yes covers, and the last check before a tool runs."""

from moothall.errors import Denied, Invalid, NotFound, invalid_fields
from moothall.v1 import events_pb2 as ev
from moothall.v1.error_pb2 import FieldError
from moothall_hostd.policy import decide as policy
from moothall_hostd.policy.actions import Action
from moothall_hostd.policy.decide import Situation
from moothall_hostd.policy.shell.judge import Decision, Judgement
from moothall_hostd.room import policy_settings
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import AGENT, DEVICE, HOST, RoomOptions, Run, timestamp

_YES = (ev.CHOICE_ONCE, ev.CHOICE_ALWAYS)
_GUESTS_WORDS = "a guest's words"


def situation(state: RoomState, terms: RoomOptions) -> Situation:
    run = _running(state)
    lasting = state.taint.why_permanent
    held = f"an answer from {state.taint.source}" if state.taint.source else ""
    taint = lasting or f"The model's context holds {held or _GUESTS_WORDS}."
    if run.author != HOST:
        taint = f"A guest's prompt led to this. {lasting}".strip()
    return Situation(
        mode=state.mode,
        allow=[rule.text for rule in state.rules.values() if rule.effect == "allow"],
        deny=[rule.text for rule in state.rules.values() if rule.effect == "deny"],
        taint=taint if run.tainted else "",
        sandboxed=run.tainted or terms.sandbox == "always",
        refused=run.refused,
    )


def judge(state: RoomState, terms: RoomOptions, action: Action) -> Judgement:
    return policy.decide(action, situation(state, terms))


def ask(
    state: RoomState,
    terms: RoomOptions,
    call: ev.ToolCall,
    action: Action,
    extras: ev.ApprovalRequested,
    now: float,
) -> list[ev.Event]:
    """Open a card. `extras` has what only the machine knows: reach, warnings, `masked`."""
    run, present = _running(state), situation(state, terms)
    card = action.card()
    card.MergeFrom(
        ev.ApprovalRequested(
            approval_id=state.next_id("a"),
            tool=call.tool,
            run_id=run.id,
            call_id=call.call_id,
            author=run.author,
            tainted=run.tainted,
            offers_trust=run.tainted and run.author == HOST and not state.taint.given,
            reason=policy.decide(action, present).reason,
            sandboxed=present.sandboxed and action.starts_process,
            expires_at=timestamp(now + terms.approval_seconds),
        )
    )
    card.MergeFrom(extras)
    if not card.masked:
        card.rule, card.blocks[:] = policy.offered_rules(action, present)
    offered = {
        ev.CHOICE_ONCE: True,
        ev.CHOICE_ALWAYS: bool(card.rule or card.private_files),
        ev.CHOICE_REJECT: True,
        ev.CHOICE_BLOCK: bool(card.blocks),
    }
    card.choices.extend(choice for choice in offered if offered[choice])
    return [ev.Event(actor=AGENT, approval_requested=card)]


def decide(
    state: RoomState,
    approval_id: str,
    choice: ev.Choice,
    by: str,
    *,
    reason: str = "",
    network: bool = False,
) -> list[ev.Event]:
    is_device = state.member(by, HOST, DEVICE).role == DEVICE
    card = state.run and state.run.card
    if not card or card.approval_id != approval_id:
        raise NotFound(f"No card is open as {approval_id!r}. It may have lapsed or been answered.")
    if choice not in card.choices:
        offered = " or ".join(map(ev.Choice.Name, card.choices))
        raise invalid_fields([FieldError(field="choice", message=f"this card takes {offered}")])
    if network and not (card.sandboxed and choice in _YES):
        raise Invalid("The network goes only with a yes to a sandboxed command.")
    if is_device and choice == ev.CHOICE_ALWAYS:
        raise Denied("A paired device cannot widen the rules. Allow it once.")
    if is_device and card.masked and choice in _YES:
        raise Denied("Part of this card is hidden from a device. Allow it on the host's machine.")
    decided = ev.ApprovalDecided(
        approval_id=approval_id,
        run_id=card.run_id,
        answer=ev.ANSWER_ALLOWED if choice in _YES else ev.ANSWER_REFUSED,
        choice=choice,
        reason=reason,
        network=network,
    )
    rules = {
        ev.CHOICE_ALWAYS: [("allow", card.rule, "card")] if card.rule else [],
        ev.CHOICE_BLOCK: [("deny", text, "card") for text in card.blocks],
    }.get(choice, [])
    return [ev.Event(actor=by, approval_decided=decided), *policy_settings.add(state, rules, by)]


def start_tool(
    state: RoomState, terms: RoomOptions, call: ev.ToolCall, action: Action, *, again: bool = False
) -> list[ev.Event]:
    """The last word before anything runs. It uses up the approval.

    `again` is for a call whose earlier attempt found its plan stale, and so did nothing.
    """
    run, present = _running(state), situation(state, terms)
    verdict = policy.decide(action, present)
    if verdict.decision is Decision.DENY:
        raise Denied(verdict.reason)
    grant = run.grant if run.grant and _covers(run.grant, call, action) else None
    is_due = call.call_id in run.calls and (again or not run.running_call) and not run.card
    if not is_due or (verdict.decision is Decision.ASK and not grant):
        raise Denied("The host has not approved this call.")
    started = ev.ToolStarted(
        run_id=run.id, call_id=call.call_id, tool=call.tool, subject=action.subject
    )
    if grant:
        # As the card promised, even if the host has trusted the context since.
        started.approval_id, started.sandboxed = grant.approval_id, grant.sandboxed
        started.network = run.network_granted
    else:
        started.reason = verdict.reason
        started.sandboxed = present.sandboxed and action.starts_process
    return [ev.Event(actor=AGENT, tool_started=started)]


def _running(state: RoomState) -> Run:
    assert state.run
    return state.run


def _covers(card: ev.ApprovalRequested, call: ev.ToolCall, action: Action) -> bool:
    return (card.call_id, card.tool) == (call.call_id, call.tool) and action.is_shown_on(card)
