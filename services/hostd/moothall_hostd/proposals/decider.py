"""Carries out the host's verdict on a proposal."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import structlog

from moothall.cancellation import outlasting_caller
from moothall.errors import Conflict, Internal, MoothallError, storable
from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall.v1.undo_pb2 import RunChanged
from moothall_hostd.errors import ToolError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.protected import folded
from moothall_hostd.policy.rules import Glob
from moothall_hostd.proposals.applying import Applier
from moothall_hostd.proposals.barred import barred_paths, deny_globs
from moothall_hostd.proposals.branching import Brancher, Commit
from moothall_hostd.proposals.edits import changes_of, named
from moothall_hostd.room.proposals import verdicts
from moothall_hostd.room.state.proposals import Proposal
from moothall_hostd.room.types import DEVICE, HOST, event_of
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.runtime.undo_recorder import UndoRecorder
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.ignored import IgnoreError
from moothall_hostd.workspace.undo import report
from moothall_hostd.workspace.undo.store import StoreError

_log = structlog.get_logger()


class Decider:
    """Takes one verdict at a time, so that each proposal is decided once."""

    def __init__(self, room: LiveRoom, threads: ThreadCopies, recorder: UndoRecorder) -> None:
        self._room, self._state = room, room.state
        self._threads, self._recorder = threads, recorder
        self._objects, self._workspace = threads.copies.store, recorder.store.workspace
        self._applier = Applier(self._objects, recorder.store)
        self._lock = asyncio.Lock()
        self._tasks: set[asyncio.Task[list[ev.Event]]] = set()

    async def decide(
        self, request: pb.DecideProposalRequest, by: str, cause: bytes | None
    ) -> pb.ProposalDecided:
        # What was changed must be logged or taken back, even if the caller has gone meanwhile.
        self._tasks.add(task := asyncio.create_task(self._decide(request, by, cause)))
        task.add_done_callback(self._tasks.discard)
        return (await outlasting_caller(task))[0].proposal_decided

    async def recover(self) -> None:
        """Takes back an apply or a branch that hostd did not outlive."""
        if any(review.count for review in self._state.proposals.by_thread.values()):
            await self._settle_branches([proposal.id for proposal in self._state.proposals])
        try:
            await self._roll_back()
        except MoothallError as error:
            _log.error("an apply was not taken back", cause=error.message)

    async def close(self) -> None:
        """Waits for the verdicts that are under way."""
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _decide(
        self, request: pb.DecideProposalRequest, by: str, cause: bytes | None
    ) -> list[ev.Event]:
        async with self._lock:
            if earlier := self._room.once(cause, list):
                return earlier
            proposal = verdicts.to_decide(self._state, request, by)
            match request.verdict:
                case pb.VERDICT_APPLY:
                    return await self._apply(proposal, request, by, cause)
                case pb.VERDICT_BRANCH:
                    return await self._branch(proposal, request, by, cause)
                case pb.VERDICT_RETURN:
                    return await self._return(proposal, request, by, cause)
            return self._room.commit(verdicts.decide(self._state, request, by), cause)

    async def _apply(
        self, proposal: Proposal, request: pb.DecideProposalRequest, by: str, cause: bytes | None
    ) -> list[ev.Event]:
        changes = await self._allowed_changes(proposal, request.paths)
        logged = set(self._state.changes.by_run)
        try:
            changed = await self._recorder.in_order(partial(self._write, proposal, changes, logged))
            # The rule is asked again, since the thread may have closed while files were written.
            events = verdicts.decide(self._state, request, by)
            events += [event_of(changed, by)] if changed else []
            events = self._room.commit(events, cause)
        except Exception as error:
            await self._roll_back()
            if isinstance(error, StoreError | OSError | ToolError):
                raise Internal(
                    f"Nothing was changed, because the apply failed: {_cause(error)}. Mend that, "
                    "and apply again.",
                    reason="apply_failed",
                ) from None
            raise
        self._recorder.prune_soon()
        return events

    def _write(
        self, proposal: Proposal, changes: list[Change], logged: set[str]
    ) -> RunChanged | None:
        self._applier.roll_back_all_but(logged)
        with self._keeping_files_private(changes):
            journal = self._applier.apply(proposal.id, changes)
        if not journal.changes:
            return None
        return report.changed(journal, self._recorder.store, self._room.redactor)

    @contextmanager
    def _keeping_files_private(self, changes: list[Change]) -> Iterator[None]:
        """A change to a `.gitignore` opens no private file to guests, as in a tainted run."""
        if not any(folded(change.path).endswith(".gitignore") for change in changes):
            yield
            return
        scan = self._threads.copies.scan
        scan.before_tainted_call()
        try:
            yield
        finally:
            scan.after_tainted_call()

    async def _roll_back(self) -> None:
        logged = set(self._state.changes.by_run)
        try:
            await self._recorder.in_order(partial(self._applier.roll_back_all_but, logged))
        except (StoreError, OSError) as error:
            raise Internal(
                f"An apply stopped part way, and cannot be taken back yet: {_cause(error)}. Mend "
                "that, and apply again or restart the room. Either takes it back first.",
                reason="apply_failed",
            ) from None

    async def _branch(
        self, proposal: Proposal, request: pb.DecideProposalRequest, by: str, cause: bytes | None
    ) -> list[ev.Event]:
        commit = self._commit_for(proposal, by)
        changes = await self._allowed_changes(proposal, request.paths)
        brancher = await self._threads.run(self._brancher)
        name, made = await self._threads.run(brancher.create, changes, commit)
        undecided = [proposal.id]
        try:
            events = self._room.commit(verdicts.decide(self._state, request, by, name, made), cause)
            undecided.clear()
            return events
        finally:
            await self._settle_branches(undecided)

    def _brancher(self) -> Brancher:
        return Brancher(self._workspace, self._objects, self._room.identity.room)

    async def _settle_branches(self, undecided: list[str]) -> None:
        # The workspace need not be a repository, and the next start tries again.
        with suppress(MoothallError, IgnoreError):
            await self._threads.run(lambda: self._brancher().settle(undecided))

    def _commit_for(self, proposal: Proposal, by: str) -> Commit:
        thread, people = self._state.threads[proposal.thread_id], self._state.people
        host, decider = people.member(HOST).name, people.member(by)
        trailers = {
            "Approved-by": f"{host} (on {decider.name})" if decider.role == DEVICE else host,
            "Moothall-Record": f"room {self._room.identity.room}, proposal {proposal.id}",
        }
        guest = "" if thread.owner == HOST else proposal.owner_name
        return Commit(proposal.id, thread.title, proposal.opened.summary, host, guest, trailers)

    async def _return(
        self, proposal: Proposal, request: pb.DecideProposalRequest, by: str, cause: bytes | None
    ) -> list[ev.Event]:
        room, state, threads = self._room, self._state, self._threads
        changes = await threads.run(changes_of, self._objects, proposal.opened, ())
        conflicts = (await threads.run(self._applier.merge, changes)).conflicts
        if conflicts:
            # Nothing is merged into the copy for a prompt that would then be refused.
            verdicts.send_back(state, request, by, room.clock.now(), conflicts)
            updated = await threads.update(proposal.thread_id)
            if state.threads.get(proposal.thread_id):
                room.commit([event_of(updated, by, thread_id=proposal.thread_id)])
            conflicts = sorted({*conflicts, *updated.conflicts})
        events = verdicts.send_back(state, request, by, room.clock.now(), conflicts)
        return room.commit(events, cause)

    async def _allowed_changes(self, proposal: Proposal, paths: Sequence[str]) -> list[Change]:
        return await self._threads.run(self._judge, proposal, paths, deny_globs(self._state))

    def _judge(self, proposal: Proposal, paths: Sequence[str], denied: list[Glob]) -> list[Change]:
        """The host may have ignored, protected or denied a path since it was proposed."""
        changes = changes_of(self._objects, proposal.opened, paths)
        taken = [change.path for change in changes]
        if barred := barred_paths(taken, self._workspace, denied, self._room.redactor):
            reasons = [f"{path} ({reason})" for path, reason in barred.items()]
            raise Conflict(
                f"Nothing was changed, because a proposal can no longer carry {named(reasons)}. "
                "Name the other files to take those, or return it.",
                reason="barred_path",
            )
        return changes


def _cause(error: Exception) -> str:
    return storable(str(getattr(error, "strerror", None) or error))
