"""A tool call's card: what it offers, what a yes covers, and the last check before the call."""

from moothall.errors import Denied, Invalid, invalid_fields
from moothall.v1 import events_pb2 as ev
from moothall.v1.error_pb2 import FieldError
from moothall.v1.room_pb2 import DecideApprovalRequest
from moothall_hostd.policy import decide as policy
from moothall_hostd.policy.actions import Action
from moothall_hostd.policy.decide import Situation
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.room import policy_settings
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import DEVICE, HOST, timestamp

_YES = (ev.CHOICE_ONCE, ev.CHOICE_ALWAYS)
_GUESTS_WORDS = "a guest's words"


def situation(context: RunContext) -> Situation:
    """All that the policy goes by."""
    run, thread, settings = context.run, context.thread, context.state.settings
    lasting = thread.taint.why_permanent
    held = f"an answer from {thread.taint.source}" if thread.taint.source else ""
    taint = lasting or f"The model's context holds {held or _GUESTS_WORDS}."
    if run.author != HOST:
        taint = f"A guest's prompt led to this. {lasting}".strip()
    return Situation(
        mode=settings.mode,
        allow=[rule.text for rule in settings.rules.values() if rule.effect == "allow"],
        deny=[rule.text for rule in settings.rules.values() if rule.effect == "deny"],
        taint=taint if run.tainted else "",
        sandboxed=run.tainted or context.state.options.sandbox == "always",
        refused=run.refused,
    )


def judge(context: RunContext, action: Action) -> Decision:
    return policy.decide(action, situation(context)).decision


def ask(
    context: RunContext, call: ev.ToolCall, action: Action, extras: ev.ApprovalRequested, now: float
) -> list[ev.Event]:
    """Open a card. `extras` has what only the machine knows: reach, warnings, `masked`."""
    run, present = context.run, situation(context)
    card = action.card()
    card.MergeFrom(
        ev.ApprovalRequested(
            approval_id=context.state.next_id("a", ev.ApprovalRequested),
            tool=call.tool,
            call_id=call.call_id,
            author=run.author,
            tainted=run.tainted,
            offers_trust=run.tainted and run.author == HOST and not context.thread.taint.given,
            reason=policy.decide(action, present).reason,
            sandboxed=present.sandboxed and action.starts_process,
            expires_at=timestamp(now + context.state.options.approval_seconds),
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
    return [context.event(card)]


def decide(
    state: RoomState, open_card: Card[ev.ApprovalRequested], request: DecideApprovalRequest, by: str
) -> list[ev.Event]:
    card, choice, is_device = open_card.body, request.choice, state.people.role_of(by) == DEVICE
    if choice not in card.choices:
        offered = " or ".join(map(ev.Choice.Name, card.choices))
        raise invalid_fields([FieldError(field="choice", message=f"this card takes {offered}")])
    if request.network and not (card.sandboxed and choice in _YES):
        raise Invalid("The network goes only with a yes to a sandboxed command.")
    if is_device and choice == ev.CHOICE_ALWAYS:
        raise Denied("A paired device cannot widen the rules. Allow it once.")
    if is_device and card.masked and choice in _YES:
        raise Denied("Part of this card is hidden from a device. Allow it on the host's machine.")
    answered = open_card.answer(by, allow=choice in _YES)
    details = ev.ApprovalDecided(choice=choice, reason=request.reason, network=request.network)
    answered.approval_decided.MergeFrom(details)
    rules = {
        ev.CHOICE_ALWAYS: [("allow", card.rule, "card")] if card.rule else [],
        ev.CHOICE_BLOCK: [("deny", text, "card") for text in card.blocks],
    }.get(choice, [])
    return [answered, *policy_settings.add(state, rules, by)]


def start_tool(
    context: RunContext, call: ev.ToolCall, action: Action, *, again: bool = False
) -> list[ev.Event]:
    """The last check before a tool runs. It uses up the approval.

    `again` is for a call whose earlier attempt found its plan stale, and so did nothing.
    """
    run, present = context.run, situation(context)
    verdict = policy.decide(action, present)
    if verdict.decision is Decision.DENY:
        raise Denied(verdict.reason)
    grant = run.grant if run.grant and _covers(run.grant, call, action) else None
    is_due = call.call_id in run.calls and (again or not run.started_call)
    is_due &= run.allows(ev.ToolStarted)
    if not is_due or (verdict.decision is Decision.ASK and not grant):
        raise Denied("The host has not approved this call.")
    started = ev.ToolStarted(call_id=call.call_id, tool=call.tool, subject=action.subject)
    if grant:
        # As the card promised, even if the host has trusted the context since.
        started.approval_id, started.sandboxed = grant.approval_id, grant.sandboxed
        started.network = run.network_granted
    else:
        started.reason = verdict.reason
        started.sandboxed = present.sandboxed and action.starts_process
    return [context.event(started)]


def _covers(card: ev.ApprovalRequested, call: ev.ToolCall, action: Action) -> bool:
    return (card.call_id, card.tool) == (call.call_id, call.tool) and action.is_shown_on(card)
