"""Which of a room's events its fork keeps, and how the fork ends what was under way."""

from copy import copy

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.outside import imports, questions
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import AGENT, HOST

# Ids come from counting events, so a kind that makes an id goes whole, with every kind that names
# that id. Members stay: a newcomer with an old member's id would see what was for that member.
_LEFT_BEHIND = frozenset(
    {"invite_created", "invite_ended", "invite_replaced"}
    | {"join_requested", "join_decided"}
    | {"agent_added", "agent_removed"}
    | {"mcp_changed", "mcp_failed"}
    | {"access_requested", "access_decided", "conflict_noticed"}
    | {"briefing_requested", "briefing_decided", "briefing_finished"}
)


def carried(event: ev.Event) -> ev.Event | None:
    """The fork's copy of the event, if it has one."""
    kind = event.WhichOneof("body")
    if kind in _LEFT_BEHIND or (kind == "chat_posted" and event.only_for):
        return None
    event = copy(event)
    if event.message_finished.draft:
        # It is a place in the old log, and a client would take it for a draft of the new one.
        event.message_finished.draft = 0
    return event


def wind_down(state: RoomState, forked: ev.RoomForked, draft: str = "") -> list[ev.Event]:
    """What follows the copied events, whose fold is `state`. `draft` is a reply they lack."""
    events = []
    if state.run and draft.strip():
        cut = ev.MessageFinished(run_id=state.run.id, text=draft, cut_short=ev.CUT_RUN_ENDED)
        events.append(ev.Event(actor=AGENT, message_finished=cut))
    events += runs.finish(state.run, ev.RUN_OUTCOME_INTERRUPTED, by="") if state.run else []
    for queued in state.queue.values():
        events += runs.finish(queued, ev.RUN_OUTCOME_ABORTED, by="")
    events += questions.interrupt(state)
    events += [imports.settle(each, ev.ANSWER_WITHDRAWN, by="") for each in state.offers]
    guests = [member_id for member_id in state.members if member_id != HOST]
    events += [ev.Event(member_left=ev.MemberLeft(member_id=each)) for each in guests]
    return [*events, ev.Event(actor=HOST, room_forked=forked)]
