"""Closes the threads that nobody is using, if that loses no work."""

from dataclasses import dataclass, field
from typing import NoReturn

import structlog

from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.threads import lifecycle, pruning
from moothall_hostd.runtime.thread_copies import ThreadCopies

_EVERY_SECONDS = 10 * 60
_log = structlog.get_logger()


@dataclass
class ThreadPruner:
    """The room's rules say which threads are unused, and this looks at their files."""

    _room: LiveRoom
    _copies: ThreadCopies
    _kept: dict[str, int] = field(default_factory=dict)
    """The threads that were found to hold work, each with the seq of its latest event then."""

    async def run(self) -> NoReturn:
        while True:
            await self._room.clock.sleep(_EVERY_SECONDS)
            await self._close_stale()

    async def make_room_for(self, pass_id: str) -> bool:
        """Close the thread that this pass has left unused for longest. False if none can go."""
        for thread in pruning.threads_of(self._room.state, pass_id):
            if await self._close(thread, "Its agent needed a thread for another context."):
                return True
        return False

    async def _close_stale(self) -> None:
        state = self._room.state
        self._kept = {x: seq for x, seq in self._kept.items() if state.threads.get(x)}
        for thread in state.threads.in_copies():
            if reason := pruning.why_stale(state, thread, self._room.clock.now()):
                await self._close(thread, reason)

    async def _close(self, thread: Thread, reason: str) -> bool:
        state, seq = self._room.state, thread.latest_seq
        if not pruning.is_unused(state, thread) or self._kept.get(thread.id) == seq:
            return False
        try:
            if await self._holds_work(thread):
                self._kept[thread.id] = seq
                return False
        except Exception as error:
            # It may hold work, and one thread's files must not stop the room.
            cause = self._room.redactor.redact(repr(error))
            _log.warning("a thread's files could not be read", thread=thread.id, cause=cause)
            return False
        # Someone may have used it while its files were read.
        if thread.latest_seq != seq or not pruning.is_unused(state, thread):
            return False
        self._room.commit(lifecycle.end(state, thread, by="", reason=reason))
        return True

    async def _holds_work(self, thread: Thread) -> bool:
        if not thread.has_copy or pruning.was_given_up(self._room.state, thread):
            return False
        snapshot = await self._copies.snapshot(thread.id)
        # What git ignores is made again by a build. Anything else that was left out is not.
        if any(reason != "ignored" for reason in snapshot.left_out.values()):
            return True
        is_judged = pruning.is_judged(self._room.state, thread, snapshot.tree)
        return bool(snapshot.changes) and not is_judged
