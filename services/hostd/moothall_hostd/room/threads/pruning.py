"""Which threads hostd may close by itself, so that they do not use up the limits."""

from moothall.v1.proposal_pb2 import VERDICT_RETURN
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.thread import Thread

IDLE_HOURS = 24
OWNER_GONE_SECONDS = 60 * 60
"""How long a thread waits for an owner who has left, and may come back."""


def why_stale(state: RoomState, thread: Thread, now: float) -> str:
    """The reason to close it, or nothing if it is too soon."""
    idle = now - thread.active_at
    if idle >= IDLE_HOURS * 3600:
        return f"It was idle for {IDLE_HOURS} hours, and had nothing to propose."
    seats = state.spend.seats_of(thread.owner)
    if idle >= OWNER_GONE_SECONDS and seats.isdisjoint(state.people.members):
        return "Its owner has left, and it had nothing to propose."
    return ""


def threads_of(state: RoomState, member_id: str) -> list[Thread]:
    """The one that has been idle for longest comes first."""
    own = (thread for thread in state.threads.in_copies() if thread.owner == member_id)
    return sorted(own, key=lambda thread: thread.latest_seq)


def is_unused(state: RoomState, thread: Thread) -> bool:
    """Whether it is open, and no run, proposal or outside agent's task depends on it."""
    if not state.threads.get(thread.id) or thread.open_runs():
        return False
    account = state.accounts.get(thread.owner)
    return not (state.proposals.open_id(thread.id) or (account and account.open_in(thread.id)))


def is_judged(state: RoomState, thread: Thread, tree_id: str) -> bool:
    """Whether the host has applied, branched or declined all of the thread's files as they are."""
    review = state.proposals.by_thread.get(thread.id)
    if not (review and review.decided) or review.latest_tree_id != tree_id:
        return False
    return review.decided.verdict != VERDICT_RETURN and not review.decided.paths


def was_given_up(state: RoomState, thread: Thread) -> bool:
    """Whether its work is all an outside agent's, which cancelled its latest task there."""
    account = state.accounts.get(thread.owner)
    if not account or thread.prompters != [thread.owner]:
        return False
    entries = [entry for entry in account.tasks.values() if entry.thread_id == thread.id]
    return bool(entries) and entries[-1].given_up
