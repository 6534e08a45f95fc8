"""Which tool calls need the host's yes, and what a yes covers."""

from moothall.errors import Denied, NotFound, invalid_fields
from moothall.v1 import events_pb2 as ev
from moothall.v1.error_pb2 import FieldError
from moothall_hostd.room.state import AGENT, DEVICE, HOST, RoomState, Run, Terms, timestamp

_ONLY_READ = frozenset({"read", "grep", "glob"})


def why_ask(run: Run, tool: str) -> str:
    """The reason that a call needs a card, or nothing if it needs none."""
    if tool in _ONLY_READ:
        return ""
    if run.author != HOST:
        return "A guest's prompt led to this."
    if run.tainted:
        return "The model's context holds a guest's words."
    return "Writes and commands need your approval."


def ask(
    state: RoomState, terms: Terms, call: ev.ToolCall, shown: ev.ApprovalRequested, now: float
) -> list[ev.Event]:
    """Open a card. `shown` has the command, or the path and diff, and any reason of its own."""
    run = state.run
    assert run
    card = ev.ApprovalRequested(
        approval_id=state.next_id("a"),
        tool=call.tool,
        run_id=run.id,
        call_id=call.call_id,
        author=run.author,
        tainted=run.tainted,
        reason=why_ask(run, call.tool),
        choices=[ev.CHOICE_ONCE, ev.CHOICE_REJECT],
        expires_at=timestamp(now + terms.approval_seconds),
    )
    card.MergeFrom(shown)
    return [ev.Event(actor=AGENT, approval_requested=card)]


def decide(
    state: RoomState, approval_id: str, choice: ev.Choice, reason: str, by: str
) -> list[ev.Event]:
    state.member(by, HOST, DEVICE)
    card = state.run and state.run.card
    if not card or card.approval_id != approval_id:
        raise NotFound(f"No card is open as {approval_id!r}. It may have lapsed or been answered.")
    if choice not in card.choices:
        offered = " or ".join(map(ev.Choice.Name, card.choices))
        raise invalid_fields([FieldError(field="choice", message=f"this card takes {offered}")])
    answer = ev.ANSWER_ALLOWED if choice == ev.CHOICE_ONCE else ev.ANSWER_REFUSED
    decided = ev.ApprovalDecided(
        approval_id=approval_id, answer=answer, choice=choice, reason=reason
    )
    return [ev.Event(actor=by, approval_decided=decided)]


def start_tool(run: Run, call: ev.ToolCall, subject: str) -> list[ev.Event]:
    """The last word before anything runs. It uses up the approval."""
    grant = run.grant if run.grant and run.grant.call_id == call.call_id else None
    if run.calls.get(call.call_id) != call or (why_ask(run, call.tool) and not grant):
        raise Denied("The host has not approved this call.")
    started = ev.ToolStarted(
        run_id=run.id,
        call_id=call.call_id,
        tool=call.tool,
        subject=subject,
        approval_id=grant.approval_id if grant else "",
    )
    return [ev.Event(actor=AGENT, tool_started=started)]
