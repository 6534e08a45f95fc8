"""A tool call's card: what it offers, what a yes covers, and the last check before the call."""

from typing import Any

from moothall.errors import Denied, Invalid, invalid_fields
from moothall.v1 import events_pb2 as ev
from moothall.v1.error_pb2 import FieldError
from moothall.v1.room_pb2 import DecideApprovalRequest
from moothall.v1.thread_pb2 import LeaveGiven
from moothall_hostd.policy import decide as policy
from moothall_hostd.policy.actions import Action
from moothall_hostd.policy.decide import Situation
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.room import policy_settings
from moothall_hostd.room.cards import network
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import leave
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import DEVICE, HOST, event_of, timestamp

_GIVING_LEAVE = (ev.CHOICE_THREAD, ev.CHOICE_PERSON)
_YES = (ev.CHOICE_ONCE, ev.CHOICE_ALWAYS, *_GIVING_LEAVE)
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
        sandboxed=run.tainted or bool(thread.id) or context.state.options.sandbox == "always",
        in_copy=bool(thread.id),
        lacks_leave=leave.why_lacking(context.state, run) if thread.id else "",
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
    can_trust = run.author == HOST and not (context.thread.taint.given or present.in_copy)
    card.MergeFrom(
        ev.ApprovalRequested(
            approval_id=context.state.next_id("a", ev.ApprovalRequested),
            tool=call.tool,
            call_id=call.call_id,
            author=run.author,
            tainted=run.tainted,
            offers_trust=run.tainted and can_trust,
            reason=policy.decide(action, present).reason,
            sandboxed=present.sandboxed and action.starts_process,
            expires_at=timestamp(now + context.state.options.approval_seconds),
        )
    )
    card.MergeFrom(extras)
    if present.in_copy:
        card.wants_network = False
    elif card.sandboxed:
        card.offers_network = True
        card.offers_unsandboxed = run.author == HOST and context.state.options.sandbox != "always"
    if not card.masked:
        card.rule, card.blocks[:] = policy.offered_rules(action, present)
    asks_leave = bool(action.starts_process and present.lacks_leave)
    offered = {
        ev.CHOICE_ONCE: True,
        ev.CHOICE_THREAD: asks_leave,
        ev.CHOICE_PERSON: asks_leave and run.author != HOST,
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
    if request.network:
        _check_whole_network(open_card, choice)
    if request.unsandboxed:
        _check_unsandboxed(card, choice, is_device=is_device)
    if is_device and choice == ev.CHOICE_ALWAYS and card.network_host:
        raise Denied("A paired device cannot allow a name for the project. Allow it in the thread.")
    if is_device and choice == ev.CHOICE_ALWAYS:
        raise Denied("A paired device cannot widen the rules. Allow it once.")
    if is_device and choice == ev.CHOICE_PERSON:
        raise Denied("A paired device cannot give leave in every thread. Give it in this one.")
    if is_device and card.masked and choice in _YES:
        raise Denied("Part of this card is hidden from a device. Allow it on the host's machine.")
    answered = open_card.answer(by, allow=choice in _YES)
    details = ev.ApprovalDecided(choice=choice, reason=request.reason, network=request.network)
    details.unsandboxed = request.unsandboxed
    answered.approval_decided.MergeFrom(details)
    if card.network_host:
        return [answered, *network.remember(state, open_card, choice, by)]
    rules = {
        ev.CHOICE_ALWAYS: [("allow", card.rule, "card")] if card.rule else [],
        ev.CHOICE_BLOCK: [("deny", text, "card") for text in card.blocks],
    }.get(choice, [])
    given = _give_leave(state, open_card, choice, by) if choice in _GIVING_LEAVE else []
    return [answered, *policy_settings.add(state, rules, by), *given]


def _check_whole_network(card: Card[ev.ApprovalRequested], choice: ev.Choice) -> None:
    if card.body.network_host:
        raise Invalid(f"This card is for {network.name_on(card.body)} alone. Give a plain yes.")
    if card.thread_id:
        raise Invalid(
            "A thread never gets the whole network. Give a plain yes, and you are asked for each "
            "name that the command connects to."
        )
    if not (card.body.offers_network and choice in _YES):
        raise Invalid("The network goes only with a yes to a sandboxed command.")


def _check_unsandboxed(card: ev.ApprovalRequested, choice: ev.Choice, *, is_device: bool) -> None:
    if not card.offers_unsandboxed:
        raise Invalid(
            "Only a sandboxed command of your own run in the main thread can leave the sandbox, "
            "and none can under --sandbox always."
        )
    if choice != ev.CHOICE_ONCE:
        raise Invalid("A command can be let out of the sandbox only once. Use CHOICE_ONCE.")
    if is_device:
        raise Denied("A paired device cannot let a command out of the sandbox.")


def _give_leave(
    state: RoomState, card: Card[ev.ApprovalRequested], choice: ev.Choice, by: str
) -> list[ev.Event]:
    author = card.body.author
    if choice == ev.CHOICE_THREAD:
        given = LeaveGiven(member_id=author, thread_id=card.thread_id)
        return [event_of(given, by, thread_id=card.thread_id)]

    # Their calls in other threads are judged again, so that the host is not asked twice.
    def asks_the_same(other: Card[Any]) -> bool:
        is_theirs = isinstance(other.body, ev.ApprovalRequested) and other.body.author == author
        return is_theirs and other is not card and choice in other.body.choices

    return [event_of(LeaveGiven(member_id=author), by), *state.cards.withdraw(asks_the_same, by)]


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
        started.approval_id = grant.approval_id
        started.sandboxed = grant.sandboxed and not run.decision.unsandboxed
        started.network = started.sandboxed and run.decision.network
    else:
        started.reason = verdict.reason
        started.sandboxed = present.sandboxed and action.starts_process
    return [context.event(started)]


def _covers(card: ev.ApprovalRequested, call: ev.ToolCall, action: Action) -> bool:
    return (card.call_id, card.tool) == (call.call_id, call.tool) and action.is_shown_on(card)
