"""Leave to run: the host's standing yes to a member's commands in threads."""

from moothall.errors import NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1.thread_pb2 import LeaveRevoked, LeaveToRun
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import HOST, PARTICIPANT, event_of


def of_member(state: RoomState, member_id: str) -> LeaveToRun | None:
    """None if they have none. The host has leave only where a guest without it has prompted."""
    if _has_everywhere(state, member_id):
        return LeaveToRun(every_thread=True)
    threads = [x.id for x in state.threads if (member_id, x.id) in state.leaves.in_threads]
    return LeaveToRun(thread_ids=threads) if threads else None


def why_lacking(state: RoomState, run: Run) -> str:
    """Why this run's commands must ask, or nothing if they have leave."""
    if _has(state, run.author, run.thread_id):
        return ""
    if run.author != HOST:
        return "A guest's prompt led to this, and they have no leave to run commands here."
    # Or a guest could write down a command for the host's next prompt to set off.
    if all(_has(state, guest, run.thread_id) for guest in _guests_behind(state, run)):
        return ""
    return "This thread holds the words of a guest who has no leave to run commands here."


def is_taken_back(state: RoomState, member_id: str, thread_id: str) -> bool:
    """Whether the host has revoked this guest's leave, and not given them any here since."""
    seats = state.spend.seats_of(member_id)
    has_again = any(_has(state, each, thread_id) for each in state.people.members if each in seats)
    return member_id != HOST and _was_revoked(state, member_id) and not has_again


def revoke(state: RoomState, member_id: str) -> list[ev.Event]:
    if of_member(state, member_id) is None:
        raise NotFound(f"{member_id[:40]!r} has no leave to run. /who shows who has.")
    events = [event_of(LeaveRevoked(member_id=member_id), HOST)]
    seats = state.spend.seats_of(member_id)
    for run in state.open_runs():
        if run.uses_leave and not seats.isdisjoint([run.author, *_guests_behind(state, run)]):
            events += runs.finish(state, run, ev.RUN_OUTCOME_ABORTED, HOST)
    return events


def _guests_behind(state: RoomState, run: Run) -> list[str]:
    """For a run of the host's: the guests who have prompted in its thread."""
    prompters = state.threads[run.thread_id].prompters if run.author == HOST else []
    return [each for each in prompters if each != HOST]


def _has(state: RoomState, member_id: str, thread_id: str) -> bool:
    return _has_everywhere(state, member_id) or (member_id, thread_id) in state.leaves.in_threads


def _has_everywhere(state: RoomState, member_id: str) -> bool:
    by_flag = state.options.threads == "open" and state.people.role_of(member_id) == PARTICIPANT
    return member_id in state.leaves.everywhere or (by_flag and not _was_revoked(state, member_id))


def _was_revoked(state: RoomState, member_id: str) -> bool:
    return not state.leaves.revoked.isdisjoint(state.spend.seats_of(member_id))
