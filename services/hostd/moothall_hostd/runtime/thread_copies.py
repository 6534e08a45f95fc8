"""Gives each thread its copy of the project when it needs one, and deletes it when it closes."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import ParamSpec, TypeVar

import structlog

from moothall.errors import MoothallError, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.thread_pb2 import ThreadCopied, ThreadUpdated
from moothall_hostd.copies.copies import Copies
from moothall_hostd.copies.copy import Copy
from moothall_hostd.copies.scanner import MAX_NEW_FILES, Snapshot
from moothall_hostd.copies.view import CopyView
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.threads import lifecycle, updates
from moothall_hostd.room.types import AGENT, PARTICIPANT, event_of
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.workspace.undo.report import shown

_Arguments = ParamSpec("_Arguments")
_T = TypeVar("_T")
# Enough that every open thread can wait for the disk at once. They start only when needed.
_WORKERS = 4 * lifecycle.MAX_OPEN
_MAX_PATHS, _MAX_PATHS_BYTES = 1000, 48 << 10
_SPARE_WORKERS = 32
SPARE_COPY_FROM = 2000
"""Names in the workspace. A smaller one is copied faster than a model answers."""
_log = structlog.get_logger()


class ThreadCopies:
    """Joins the room's threads to their copies. Its work has a pool of threads to itself."""

    def __init__(self, room: LiveRoom, copies: Copies, tools: ToolContext) -> None:
        """`tools` is the main thread's."""
        self.copies = copies
        self._room = room
        self.workspace_tools = replace(tools, scan=copies.scan)
        """For what a thread does outside its copy, or before it has one."""
        self._pool = ThreadPoolExecutor(_WORKERS, "copies")
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._recordings: dict[str, asyncio.Task[None]] = {}
        self._main_scan = tools.scan
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """From before the room opens."""
        # A thread's tool call holds one of the loop's workers, and the main thread must find some.
        workers = _SPARE_WORKERS + 2 * self._room.state.options.threads_at_once
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(workers))
        await self._tidy()
        try:
            with self._room.listening(self._hear):
                yield
        finally:
            await asyncio.gather(*self._tasks, return_exceptions=True)
            await asyncio.to_thread(self._pool.shutdown, cancel_futures=True)
            await self._tidy()

    async def run(
        self, work: Callable[_Arguments, _T], *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _T:
        """Like `asyncio.to_thread`, and it leaves the main thread's pool free."""
        return await asyncio.wrap_future(self._pool.submit(work, *args, **kwargs))

    def of(self, thread_id: str) -> Copy:
        """Raises `NotFound` once the thread has closed."""
        return self.copies.of(lifecycle.in_copy(self._room.state, thread_id).id)

    def lock(self, thread_id: str) -> asyncio.Lock:
        """Whatever changes the copy's files holds it: a tool call, an update, or the deletion."""
        return self._locks[thread_id]

    async def until_recorded(self, thread_id: str, seconds: float) -> bool:
        """Whether the recording of a new thread's base has ended in that time, well or not."""
        if task := self._recordings.get(thread_id):
            await asyncio.wait([task], timeout=seconds)
        return not task or task.done()

    async def snapshot(self, thread_id: str, most_new: int = MAX_NEW_FILES) -> Snapshot:
        if limiter := self.workspace_tools.limiter:
            try:
                limiter.check_snapshot()
            except Restricted:
                # Earlier snapshots may be what has filled the disk.
                await self.run(self.copies.prune)
                limiter.check_snapshot()
        return await self.run(self.of(thread_id).snapshot, most_new)

    async def check_out(self, thread_id: str) -> bool:
        """Makes the thread's files. False if it had them."""
        copy = self.of(thread_id)
        thread, limiter = self._room.state.threads[thread_id], self.workspace_tools.limiter
        if limiter and not thread.has_copy:
            limiter.check_new_copy()
        is_new = await self.run(self.copies.check_out, thread_id)
        thread = self._room.state.threads[thread_id]
        if not thread.has_copy:
            copied = ThreadCopied(thread_id=thread_id, warnings=copy.state.warnings)
            self._room.commit([event_of(copied, AGENT, thread_id=thread_id)])
        return is_new

    def tools_in(self, copy: Copy) -> ToolContext:
        """For a copy that has been checked out. It may be a temporary one. It blocks."""
        tools, layout = self.workspace_tools, copy.layout
        view = CopyView(tools.workspace, layout, partial(self.copies.store.files, copy.state.base))
        sandbox = tools.sandbox.for_copy(layout)
        return replace(tools, workspace=view, sandbox=sandbox, copy=layout, masks=copy.masks())

    async def update(self, thread_id: str) -> ThreadUpdated:
        """Merges the workspace's later changes into the copy. The caller commits the result."""
        updates.check_idle(lifecycle.in_copy(self._room.state, thread_id))
        async with self.lock(thread_id):
            merged = await self.run(self.of(thread_id).update)
        paths = sorted(change.path for change in merged.changes)
        return ThreadUpdated(
            thread_id=thread_id,
            paths=_first(paths),
            file_count=len(paths),
            conflicts=_first(merged.conflicts),
        )

    def _hear(self, events: Sequence[ev.Event]) -> None:
        for event in events:
            if event.HasField("thread_started"):
                self._recordings[event.thread_id] = self._start(self._record(event.thread_id))
            elif self._calls_for_spare(event):
                self._start(self._make_spare())
            elif event.HasField("thread_closed"):
                self._recordings.pop(event.thread_id, None)
                self._start(self._delete(event.thread_id))

    def _calls_for_spare(self, event: ev.Event) -> bool:
        """A thread has taken the spare, or a guest who can start one has come."""
        if event.WhichOneof("body") in ("room_opened", "member_joined", "role_changed"):
            return any(x.role == PARTICIPANT for x in self._room.state.people.members.values())
        return event.HasField("thread_copied")

    async def _make_spare(self) -> None:
        is_large = self._main_scan.name_count >= SPARE_COPY_FROM
        if is_large and self._room.state.options.threads != "off":
            # A thread that finds no spare makes its own copy, and tells of what goes wrong.
            with suppress(MoothallError):
                if limiter := self.workspace_tools.limiter:
                    limiter.check_new_copy()
                await self.run(self.copies.make_spare)

    async def _tidy(self) -> None:
        open_threads = [thread.id for thread in self._room.state.threads.in_copies()]
        await asyncio.to_thread(self.copies.tidy, open_threads)

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _record(self, thread_id: str) -> None:
        # The thread's first tool call tries again, and gives the model the cause.
        with suppress(MoothallError):
            await self.run(self.of(thread_id).record_base)

    async def _delete(self, thread_id: str) -> None:
        # A run that was aborted may still be stopping its command.
        async with self.lock(thread_id):
            await self.run(self.copies.delete, thread_id)
        del self._locks[thread_id]
        if limiter := self.workspace_tools.limiter:
            limiter.forget_deleted_copies()
        try:
            await self.run(self.copies.prune)
        except MoothallError as error:
            _log.warning("the copies' store was not pruned", cause=error.message)


def _first(paths: Sequence[str]) -> list[str]:
    """As many as an event has room for."""
    names = [shown(path) for path in paths[:_MAX_PATHS]]
    sizes = accumulate(len(name.encode()) for name in names)
    return [name for name, size in zip(names, sizes, strict=True) if size <= _MAX_PATHS_BYTES]
