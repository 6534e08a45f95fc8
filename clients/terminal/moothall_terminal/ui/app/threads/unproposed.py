"""Finds out which of the person's own threads have stopped with changes to propose."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from moothall.client import Room
from moothall.errors import MoothallError
from moothall.v1.events_pb2 import Event
from moothall_terminal.view import thread_notices
from moothall_terminal.view.fold import thread_of
from moothall_terminal.view.room_view import RoomView


class Unproposed:
    """A command can change files with no event that says so, so the room is asked."""

    def __init__(self, view: RoomView) -> None:
        self.sizes: dict[str, str] = {}
        """For each such thread, how much it has changed."""
        self._view = view
        self._unasked: dict[str, Event] = {}
        """The threads to ask about, each with the event at which it stopped."""
        self._has_work = asyncio.Event()

    def follow(self, event: Event) -> None:
        kind = event.WhichOneof("body")
        if kind in ("run_started", "proposal_opened", "thread_closed"):
            self.sizes.pop(thread_of(event), None)
            self._unasked.pop(thread_of(event), None)
        elif kind in ("run_finished", "thread_updated"):
            thread = self._view.thread(thread_of(event))
            if thread.has_copy and thread.owner == self._view.me and not thread.running:
                self._unasked[thread.id] = event
                self._has_work.set()

    async def keep_asking(self, room: Room, changed: Callable[[], None]) -> NoReturn:
        while True:
            await self._has_work.wait()
            self._has_work.clear()
            for thread_id in list(self._unasked):
                with suppress(MoothallError):
                    await self._ask(room, thread_id)
                changed()

    async def _ask(self, room: Room, thread_id: str) -> None:
        if stop := self._unasked.get(thread_id):
            files = (await room.call("thread.diff", thread_id=thread_id)).files
            if self._unasked.get(thread_id) is stop:
                del self._unasked[thread_id]
                self.sizes[thread_id] = thread_notices.size(files) if files else ""
