"""Makes a thread's proposal: a snapshot, its marks, and the host's check."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from moothall.errors import Conflict
from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.proposals.barred import deny_globs
from moothall_hostd.proposals.check import run_check
from moothall_hostd.proposals.drafting import Drafter
from moothall_hostd.room.proposals import review
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.types import event_of
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.tools.plan import first_few
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.store import Change

CHECKS_AT_ONCE = 2


@dataclass(frozen=True)
class _Attempt:
    cause: bytes | None
    task: asyncio.Task[pb.ProposalOpened]


class Proposer:
    """Opens proposals. A thread makes one at a time, and a person has one check at a time."""

    def __init__(self, room: LiveRoom, threads: ThreadCopies, workspace: Workspace) -> None:
        self._room, self._state, self._threads = room, room.state, threads
        self._drafter = Drafter(threads.copies.store, workspace, room.redactor)
        self._attempts: dict[str, _Attempt] = {}
        self._slots = asyncio.Semaphore(CHECKS_AT_ONCE)
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def propose(
        self, thread_id: str, by: str, cause: bytes | None = None
    ) -> pb.ProposalOpened:
        """It goes on if the caller goes away. A call with the same `cause` gets the same result."""
        if earlier := self._room.once(cause, list):
            return earlier[0].proposal_opened
        attempt = self._attempts.get(thread_id)
        if not (attempt and cause and attempt.cause == cause):
            thread = review.proposable(self._state, thread_id, by)
            if attempt:
                raise Conflict(
                    f"Thread {thread_id} is being proposed already. Wait for its check to end.",
                    reason="checking",
                )
            attempt = self._start(thread, by, cause)
        await asyncio.wait([attempt.task])
        if attempt.task.cancelled():
            raise self._room.ended or Conflict(
                f"Thread {thread_id} was closed before its proposal was ready.", reason="no_thread"
            )
        return attempt.task.result()

    def hear(self, events: Sequence[ev.Event]) -> None:
        """As a listener: closing a thread stops its check."""
        for event in events:
            if attempt := self._attempts.get(event.thread_closed.thread_id):
                attempt.task.cancel()

    async def close(self) -> None:
        tasks = [attempt.task for attempt in self._attempts.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, thread: Thread, by: str, cause: bytes | None) -> _Attempt:
        def forget(task: asyncio.Task[pb.ProposalOpened]) -> None:
            del self._attempts[thread.id]
            # If its caller has gone, nobody else will take the error.
            if not task.cancelled():
                task.exception()

        task = asyncio.create_task(self._make(thread, by, cause))
        task.add_done_callback(forget)
        self._attempts[thread.id] = _Attempt(cause, task)
        return self._attempts[thread.id]

    async def _make(self, thread: Thread, by: str, cause: bytes | None) -> pb.ProposalOpened:
        state, threads = self._state, self._threads
        opened, said = review.draft(state, thread), len(thread.history.items)
        seen = state.proposals.by_thread[thread.id].looked_at.get(opened.seen_id)
        snapshot = await threads.snapshot(thread.id, keep=True)
        if thread.run or len(thread.history.items) != said:
            raise Conflict("A run has started in the thread. Propose when it ends.", reason="busy")
        changes = await threads.run(self._drafter.fill_in, opened, snapshot, deny_globs(state), seen)
        conflicts = (await threads.run(threads.copies.merge_into_workspace, changes)).conflicts
        if conflicts:
            opened.warnings.append(f"It conflicts with the workspace in {first_few(conflicts)}.")
        if state.options.check:
            why_not = "It conflicts with the workspace." if conflicts else ""
            opened.check.CopyFrom(await self._check(thread, by, changes, why_not))
        (event,) = self._room.once(cause, lambda: review.open_proposal(state, opened, by))
        return event.proposal_opened

    async def _check(
        self, thread: Thread, by: str, changes: list[Change], why_not: str
    ) -> pb.Check:
        room, command = self._room, self._state.options.check
        check = pb.Check(command=room.redactor.redact(command))
        if not why_not:
            room.tell([event_of(pb.ProposalChecking(thread_id=thread.id), by, thread_id=thread.id)])
            self._state.people.member(by)
            person = self._state.spend.by_identity[by].scope
            # Each waits behind their own checks first, so that people take turns at the slots.
            async with self._turns.setdefault(person, asyncio.Lock()), self._slots:
                if not (why_not := review.why_no_check(self._state, thread)):
                    check.passed, check.output = await run_check(self._threads, changes, command)
        if why_not:
            check.output = f"Not run. {why_not}"
        return check
