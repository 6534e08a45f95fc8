"""The parts that serve a running room's proposals, started and stopped together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.proposals.bases import Bases
from moothall_hostd.proposals.decider import Decider
from moothall_hostd.proposals.proposer import Proposer
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.runtime.undo_recorder import UndoRecorder


class ProposalService:
    """A room's `proposer` and `decider`."""

    def __init__(self, room: LiveRoom, threads: ThreadCopies, recorder: UndoRecorder) -> None:
        self.proposer = Proposer(room, threads)
        self.decider = Decider(room, threads, recorder)
        self._room, self._bases = room, Bases(room.state, threads.copies)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """From before the room opens, since it first takes back an apply that a crash cut."""
        await self.decider.recover()
        self._bases.recover()
        with self._room.listening(self.proposer.hear), self._room.listening(self._bases.hear):
            try:
                yield
            finally:
                await self.proposer.close()
                await self.decider.close()
