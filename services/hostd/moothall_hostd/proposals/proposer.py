"""Makes a thread's proposal: a snapshot, its marks, and the host's check."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from moothall.cancellation import CancelScope, outlasting_caller
from moothall.errors import Conflict, Denied
from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.proposals.barred import deny_globs
from moothall_hostd.proposals.check import run_check
from moothall_hostd.proposals.drafting import MAX_FILES, Drafter
from moothall_hostd.room.proposals import review
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.types import event_of
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.tools.plan import first_few
from moothall_hostd.workspace.git_objects import Change

CHECKS_AT_ONCE = 2


@dataclass
class _Attempt:
    """A proposal that is being made."""

    thread: Thread
    by: str
    cause: bytes | None
    scope: CancelScope = field(default_factory=CancelScope)
    is_running_check: bool = False
    task: asyncio.Task[pb.ProposalOpened] = field(init=False)


class Proposer:
    """Opens proposals. A thread makes one at a time, and a person has one check at a time."""

    def __init__(self, room: LiveRoom, threads: ThreadCopies) -> None:
        self._room, self._state, self._threads = room, room.state, threads
        workspace = threads.workspace_tools.workspace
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
            attempt = self._attempts[thread_id] = _Attempt(thread, by, cause)
            attempt.task = asyncio.create_task(self._see_through(attempt))
        return await outlasting_caller(attempt.task)

    def hear(self, events: Sequence[ev.Event]) -> None:
        """As a listener: what would have kept a check from starting also stops it."""
        kicked = {event.member_left.member_id for event in events if event.member_left.kicked}
        for attempt in self._attempts.values():
            thread, stop = attempt.thread, attempt.scope.cancel
            if not self._state.threads.get(thread.id):
                stop(Conflict(f"Thread {thread.id} has been closed.", reason="no_thread"))
            elif attempt.by in kicked:
                stop(Denied("You no longer have a seat in this room.", reason="no_seat"))
            elif attempt.is_running_check and (why := review.why_no_check(self._state, thread)):
                stop(Conflict(f"The check was stopped. {why}", reason="check_stopped"))

    async def close(self) -> None:
        attempts = list(self._attempts.values())
        for attempt in attempts:
            attempt.scope.cancel(Conflict("The room is stopping.", reason="stopping"))
        await asyncio.gather(*(each.task for each in attempts), return_exceptions=True)

    async def _see_through(self, attempt: _Attempt) -> pb.ProposalOpened:
        try:
            async with attempt.scope:
                opened = await self._make(attempt)
        finally:
            del self._attempts[attempt.thread.id]
        events = review.open_proposal(self._state, opened, attempt.by)
        return self._room.commit(events, attempt.cause)[0].proposal_opened

    async def _make(self, attempt: _Attempt) -> pb.ProposalOpened:
        state, threads = self._state, self._threads
        thread = review.proposable(state, attempt.thread.id, attempt.by)
        opened, said = review.draft(state, thread), len(thread.history.items)
        seen = state.proposals.by_thread[thread.id].looked_at.get(opened.seen_id)
        snapshot = await threads.snapshot(thread.id, MAX_FILES)
        if thread.run or len(thread.history.items) != said:
            raise Conflict("A run has started in the thread. Propose when it ends.", reason="busy")
        denied, copy = deny_globs(state), threads.of(thread.id)

        def draft() -> list[Change]:
            masks = copy.masks()
            # Only what is not refused is kept, or refusals could fill the disk.
            with threads.copies.store.in_use():
                changes = self._drafter.fill_in(opened, snapshot, masks, denied, seen)
                copy.keep(snapshot)
                return changes

        changes = await threads.run(draft)
        conflicts = await threads.run(threads.copies.conflicts_with_workspace, changes)
        if conflicts:
            opened.warnings.append(f"It conflicts with the workspace in {first_few(conflicts)}.")
        if command := state.options.check:
            opened.check.command = self._room.redactor.redact(command)
            if conflicts:
                opened.check.output = "Not run. It conflicts with the workspace."
            else:
                opened.check.passed, opened.check.output = await self._check(attempt, changes)
        return opened

    async def _check(self, attempt: _Attempt, changes: list[Change]) -> tuple[bool, str]:
        state, thread_id = self._state, attempt.thread.id

        def tell(*, ended: bool) -> None:
            checking = pb.ProposalChecking(thread_id=thread_id, ended=ended)
            self._room.tell([event_of(checking, attempt.by, thread_id=thread_id)])

        person = state.spend.by_identity[attempt.by].scope
        tell(ended=False)
        try:
            # Each waits behind their own checks first, so that people take turns at the slots.
            async with self._turns.setdefault(person, asyncio.Lock()), self._slots:
                if why_not := review.why_no_check(state, attempt.thread):
                    return False, f"Not run. {why_not}"
                attempt.is_running_check = True
                return await run_check(self._threads, changes, state.options.check)
        except BaseException:
            tell(ended=True)
            raise
