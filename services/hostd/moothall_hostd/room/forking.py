"""Which of a room's events its fork keeps, and how the fork ends what was under way."""

from collections.abc import Mapping
from copy import copy

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.cards import kinds
from moothall_hostd.room.outside import questions
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import HOST

# Ids come from counting events, so a kind that makes an id goes whole, with every kind that names
# that id. Members stay: a newcomer with an old member's id would see what was for that member.
_LEFT_BEHIND = frozenset(
    {"invite_created", "invite_ended", "invite_replaced", "agent_added", "agent_removed"}
    | {"mcp_changed", "mcp_failed", "conflict_noticed", "briefing_finished"}
)


def carried(event: ev.Event) -> ev.Event | None:
    """The fork's copy of the event, if it has one."""
    name, card_kind = event.WhichOneof("body"), kinds.kind_of(event)
    if name in _LEFT_BEHIND or (name == "chat_posted" and event.only_for):
        return None
    if card_kind and not card_kind.copied_to_forks:
        return None
    event = copy(event)
    if event.message_finished.draft:
        # It is a place in the old log, and a client would take it for a draft of the new one.
        event.message_finished.draft = 0
    return event


def wind_down(
    state: RoomState, forked: ev.RoomForked, replies: Mapping[str, str]
) -> list[ev.Event]:
    """What follows the copied events, whose fold is `state`.

    `replies` has the text of each thread's unfinished reply, which those events lack.
    """
    events = []
    for thread in state.threads:
        if thread.run and (text := replies.get(thread.id, "")).strip():
            cut = ev.MessageFinished(text=text, cut_short=ev.CUT_RUN_ENDED)
            events.append(RunContext(state, thread, thread.run).event(cut))
        for run in thread.open_runs():
            outcome = ev.RUN_OUTCOME_INTERRUPTED if run is thread.run else ev.RUN_OUTCOME_ABORTED
            events += runs.finish(state, run, outcome, by="")
    events += questions.interrupt(state)
    events += state.cards.withdraw(lambda card: not card.run_id, by="")
    guests = [member_id for member_id in state.people.members if member_id != HOST]
    events += [ev.Event(member_left=ev.MemberLeft(member_id=each)) for each in guests]
    return [*events, ev.Event(actor=HOST, room_forked=forked)]
