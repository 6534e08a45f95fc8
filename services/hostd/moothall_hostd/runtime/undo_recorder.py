"""Watches each call that can change the workspace, tells the room, and undoes or redoes a run."""

import asyncio
import os
import stat
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from moothall.errors import Conflict, Internal, storable
from moothall.v1 import events_pb2 as ev
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.errors import ToolError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import AGENT
from moothall_hostd.tools.plan import Plan, Result, StalePlan
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.undo import report
from moothall_hostd.workspace.undo.attribution import Attribution
from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.other_rooms import OtherRooms
from moothall_hostd.workspace.undo.pruning import prune
from moothall_hostd.workspace.undo.restore import restore
from moothall_hostd.workspace.undo.scan import lstat
from moothall_hostd.workspace.undo.store import Store, StoreError

_T = TypeVar("_T")
_HEARTBEAT_SECONDS = 0.25


class UndoRecorder:
    """Snapshots what each run changes in the workspace, and undoes or redoes it."""

    def __init__(self, room: LiveRoom, store: Store) -> None:
        self.workspace_lock = asyncio.Lock()
        """Held by a run until its changes are told, or by an undo or a redo."""
        self._room = room
        self.store = store
        self._root = str(store.workspace.root)
        self._open_file = store.folder / "open.json"
        self._other_rooms = OtherRooms(store.folder)
        self._run: Attribution | None = None
        # One thread, so that the steps keep their order even if a run is aborted between them.
        self._thread = ThreadPoolExecutor(1)

    async def close(self) -> None:
        await asyncio.to_thread(self._thread.shutdown)

    async def watching(
        self, context: RunContext, call: Callable[[], Awaitable[Result]], plan: Plan
    ) -> Result:
        """Only what changes during a call is the run's. `call` carries out the plan."""
        run = self._run = self._run or self._attribution(Journal(context.run.id, self._root))
        wrote: bool | None = None

        def begin() -> None:
            if run.journal.problem:
                # This run has no more snapshots, but the other rooms must still hear of it.
                with suppress(OSError):
                    self._other_rooms.begin(Change(self._root, "", ""))
            elif write := plan.write:
                self._step(run, lambda: run.begin_write(write))
            elif path := plan.action.path:
                self._step(run, lambda: run.begin_unseen_write(path))
            else:
                self._step(run, run.begin_command)

        try:
            await self.in_order(begin)
            with self._heartbeat():
                result = await call()
            wrote = result.change is not None
            return result
        except (StalePlan, ToolError):
            wrote = False
            raise
        finally:
            await self.in_order(lambda: self._end_call(run, wrote=wrote))

    async def recover(self) -> None:
        """Tell the changes of a run that hostd did not outlive."""
        with suppress(OSError, StoreError):
            self.store.check_format()
            crashed_ns = self._open_file.stat().st_mtime_ns
            run = self._run = self._attribution(Journal.read(self._open_file))
            if run.journal.workspace != self._root:
                run.journal.problem = "The room has moved to another workspace."
            await self.in_order(lambda: self._end_call(run, wrote=None, crashed_ns=crashed_ns))
        await self.report()

    async def report(self) -> None:
        """After a run's last call."""
        run, self._run = self._run, None
        if run is None:
            return
        told = run.journal.run_id in self._room.state.changes.by_run
        if not told and (changed := await self.in_order(lambda: self._keep(run))):
            self._room.commit([ev.Event(actor=AGENT, run_changed=changed)])
        with suppress(OSError):
            self._open_file.unlink()
        self.prune_soon()

    def prune_soon(self) -> None:
        """Frees the snapshots of old runs. While a run has its own under way, its end does this."""
        changes = self._room.state.changes
        too_old = changes.by_run.keys() - changes.with_snapshots()

        def free_space() -> None:
            with suppress(StoreError, OSError):
                self.store.check_format()
                prune(self.store, too_old)

        if self._run is None:
            self._thread.submit(free_space)

    async def restore(self, run_id: str, *, redo: bool) -> RunUndone | RunRedone:
        """Undo or redo a run, by default the latest. The caller holds `workspace_lock`."""
        changes = self._room.state.changes
        run_id = changes.to_redo(run_id) if redo else changes.to_undo(run_id)
        journal = await self.in_order(lambda: self._restore(run_id, redo=redo))
        return report.redone(journal) if redo else report.undone(journal)

    def _attribution(self, journal: Journal) -> Attribution:
        return Attribution(journal, self.store, self._other_rooms)

    @contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """Keeps the open journal's time fresh. After a crash, later changes are not the run's."""

        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def touch(*_: object) -> None:
            with suppress(OSError):
                os.utime(self._open_file)

        def beat() -> None:
            nonlocal timer
            touch()
            timer = loop.call_later(_HEARTBEAT_SECONDS, beat)

        beat()
        try:
            with self._room.listening(touch):
                yield
        finally:
            timer.cancel()
            touch()

    def _end_call(
        self, run: Attribution, *, wrote: bool | None, crashed_ns: int | None = None
    ) -> None:
        self._step(run, lambda: run.end_call(wrote=wrote, crashed_ns=crashed_ns))
        self._other_rooms.end()

    def _step(self, run: Attribution, step: Callable[[], None]) -> None:
        """A failure costs the run its undo, and nothing else."""
        if run.journal.problem:
            return
        try:
            step()
            run.journal.write(self._open_file)
        except (StoreError, OSError) as error:
            run.journal.problem = _problem(error)
            with suppress(OSError):
                run.journal.write(self._open_file)

    def _keep(self, run: Attribution) -> RunChanged | None:
        journal = run.journal
        if not (journal.changes or journal.unrestorable or journal.problem):
            return None
        try:
            if not journal.problem:
                run.end_run()
                journal.write(self.store.journal_file(journal.run_id))
            return report.changed(journal, self.store, self._room.redactor)
        except (StoreError, OSError) as error:
            return RunChanged(run_id=journal.run_id, problem=_problem(error))

    def _restore(self, run_id: str, *, redo: bool) -> Journal:
        try:
            journal = self._journal_of(run_id)
            self.store.prepare()
            self._other_rooms.begin(Change(self._root, "", ""))
            # A file that is removed now must come back with the permissions that it has now.
            for path, _, _ in journal.changes:
                if (found := lstat(Path(self._root), path)) and stat.S_ISREG(found.st_mode):
                    journal.permissions[path] = stat.S_IMODE(found.st_mode)
            journal.write(self.store.journal_file(run_id))
            restore(self.store, journal, redo=redo)
            return journal
        except (StoreError, OSError) as error:
            word = "redo" if redo else "undo"
            raise Internal(
                f"The {word} stopped: {_cause(error)}. Mend that and {word} again."
            ) from None
        finally:
            self._other_rooms.end()

    def _journal_of(self, run_id: str) -> Journal:
        self.store.check_format()
        if not (file := self.store.journal_file(run_id)).exists():
            raise Conflict(
                f"This room has no snapshots of {run_id}. If it is a fork, use the room that it "
                "came from."
            )
        journal = Journal.read(file)
        if journal.workspace != self._root:
            raise Conflict(f"{run_id} ran in {journal.workspace}. Resume the room there.")
        if not self.store.workspace.root.is_dir():
            raise Conflict(f"The workspace is no longer at {self._root}. Move it back first.")
        return journal

    def in_order(self, job: Callable[[], _T]) -> Awaitable[_T]:
        """Runs a job that uses the store, after those before it and before any later one."""
        return asyncio.shield(asyncio.wrap_future(self._thread.submit(job)))


def _cause(error: Exception) -> str:
    return storable(str(getattr(error, "strerror", None) or error))


def _problem(error: Exception) -> str:
    return f"The workspace has no snapshot: {_cause(error)}."
