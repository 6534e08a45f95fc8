"""Puts a planned tool call to the host, and waits for the answer to that card."""

import asyncio

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.cards import approvals
from moothall_hostd.runtime.call_execution import PlannedCall
from moothall_hostd.team.conflicts import Conflicts
from moothall_hostd.tools.plan import StalePlan
from moothall_hostd.tools.shell import command_reach


async def ask_host(planned: PlannedCall, reason: str, conflicts: Conflicts) -> str:
    """What to tell the model if the host does not allow the call. Empty after a yes.

    Raises `StalePlan` if the card was withdrawn, and the call is to be judged again.
    """
    room, action = planned.room, planned.plan.action
    extras = await _extras(planned, conflicts)
    extras.reason = reason

    def card() -> list[ev.Event]:
        return approvals.ask(planned.context, planned.call, action, extras, room.clock.now())

    extras.masked = any(room.redacted(event) != event for event in card())
    (opened,) = room.commit(card())
    card_id = opened.approval_requested.approval_id
    answered = await room.next_event(lambda event: event.approval_decided.approval_id == card_id)
    decided = answered.approval_decided
    if decided.answer == ev.ANSWER_ALLOWED:
        if decided.choice == ev.CHOICE_ALWAYS and action.private:
            await asyncio.to_thread(planned.tools.scan.private_files.share, action.private)
        return ""
    if decided.answer == ev.ANSWER_WITHDRAWN:
        raise StalePlan
    if decided.answer == ev.ANSWER_LAPSED:
        return "The host did not answer in time."
    how = "blocked it in this room" if decided.choice == ev.CHOICE_BLOCK else "refused"
    return f"The host {how}. {decided.reason}".strip()


async def _extras(planned: PlannedCall, conflicts: Conflicts) -> ev.ApprovalRequested:
    """The parts of the card that the room's rules cannot know."""
    plan = planned.plan
    if not plan.action.starts_process:
        path = plan.action.path
        overlaps = conflicts.warnings(path, planned.room.clock.now()) if path else []
        return ev.ApprovalRequested(warnings=[*plan.warnings, *overlaps])
    if not approvals.situation(planned.context).sandboxed:
        return ev.ApprovalRequested(reach="It runs as the host, with no sandbox.")
    extras = await asyncio.to_thread(command_reach.for_the_card, planned.own_tools())
    extras.warnings.extend(plan.warnings)
    return extras
