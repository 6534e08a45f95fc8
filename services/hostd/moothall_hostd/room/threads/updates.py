"""Merging the workspace's later changes into a thread's copy."""

from contextlib import suppress

from moothall.errors import Conflict, MoothallError
from moothall.v1 import events_pb2 as ev
from moothall.v1.thread_pb2 import ThreadUpdated
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import event_of

_MAX_NAMED = 50


def check_idle(thread: Thread) -> None:
    if thread.run:
        raise Conflict(
            f"A run is working in thread {thread.id}. Let it end, or abort it.", reason="busy"
        )


def resolving_prompt(updated: ThreadUpdated) -> str:
    named, count = updated.conflicts[:_MAX_NAMED], len(updated.conflicts)
    more = f"\nand {count - len(named):,} more" if count > len(named) else ""
    return (
        "The project has changed in the same places as your work. Resolve the conflicts in these "
        "files, and keep what both sides meant. A text file holds conflict markers. Where one side "
        "deleted a file, the other's is there, and a binary file or a link is as you had it.\n"
        + "\n".join(f"- {path}" for path in named)
        + more
    )


def finish(
    state: RoomState, thread_id: str, updated: ThreadUpdated, by: str, now: float
) -> list[ev.Event]:
    """`thread.updated`, and a prompt to resolve its conflicts if it has any."""
    thread, events = state.threads[thread_id], [event_of(updated, by, thread_id=thread_id)]
    if updated.conflicts:
        # The files have changed, and that must be told even if no prompt can be queued.
        with suppress(MoothallError):
            events += runs.submit(state, resolving_prompt(updated), by, now, thread.id)
    return events
