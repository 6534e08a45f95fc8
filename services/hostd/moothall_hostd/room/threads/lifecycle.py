"""Starting, listing and closing the threads that work in copies."""

from collections import Counter

from moothall.errors import Denied, Invalid, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.thread_pb2 import ListThreadsResponse, ThreadClosed, ThreadStarted
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import HOST, PARTICIPANT, event_of

MAX_OPEN_PER_GUEST = 8
MAX_OPEN = 64
"""For the host, and for all guests together."""


def start(state: RoomState, text: str, by: str, now: float) -> list[ev.Event]:
    return start_for(state, text, state.people.member(by, HOST, PARTICIPANT), now)


def start_for(
    state: RoomState, text: str, owner: ev.MemberJoined, now: float, context_id: str = ""
) -> list[ev.Event]:
    """`thread.started`, and the first prompt."""
    by = owner.member_id
    runs.check_threads_are_on(state)
    _check_limits(state, by)
    thread = Thread(state.next_id("t", ThreadStarted), by)
    started = ThreadStarted(thread_id=thread.id, owner=by, context_id=context_id)
    return [
        event_of(started, by, thread_id=thread.id),
        *runs.queue(state, thread, text, owner, now),
    ]


def _check_limits(state: RoomState, by: str) -> None:
    alike = [x for x in state.threads.in_copies() if (x.owner == HOST) == (by == HOST)]
    if len(alike) >= MAX_OPEN:
        raise Restricted(
            f"{MAX_OPEN} threads are open. The host can /end some.", reason="too_many_threads"
        )
    seats = state.spend.seats_of(by)
    if by != HOST and sum(thread.owner in seats for thread in alike) >= MAX_OPEN_PER_GUEST:
        raise Restricted(
            f"You have {MAX_OPEN_PER_GUEST} open threads. /end one first.",
            reason="too_many_threads",
        )


def in_copy(state: RoomState, thread_id: str) -> Thread:
    """An open thread other than the main one."""
    if not thread_id:
        raise Invalid("The main thread works in the workspace. Name another thread.")
    return state.threads[thread_id]


def managed_by(state: RoomState, thread_id: str, by: str) -> Thread:
    """A thread that this member may update, propose or close."""
    thread = in_copy(state, thread_id)
    if by != HOST and thread.owner not in state.spend.seats_of(by):
        raise Denied(f"Thread {thread_id} is someone else's. Ask its owner or the host.")
    return thread


def close(state: RoomState, thread_id: str, by: str) -> list[ev.Event]:
    return end(state, managed_by(state, thread_id, by), by)


def end(state: RoomState, thread: Thread, by: str, reason: str = "") -> list[ev.Event]:
    events = []
    for run in thread.open_runs():
        events += runs.finish(state, run, ev.RUN_OUTCOME_ABORTED, by)
    closed = ThreadClosed(thread_id=thread.id, reason=reason)
    return [*events, event_of(closed, by, thread_id=thread.id)]


def listed(state: RoomState) -> ListThreadsResponse:
    response, cards = ListThreadsResponse(), Counter(card.thread_id for card in state.cards)
    for thread in state.threads.in_copies():
        response.threads.add(
            thread_id=thread.id,
            owner=thread.owner,
            title=thread.title,
            run_id=thread.run.id if thread.run else "",
            queued=len(thread.queue),
            tainted=thread.taint.is_set,
            cards=cards[thread.id],
            proposal_id=state.proposals.open_id(thread.id),
            spent=thread.spent,
        )
    return response
