"""Undoing a run's changes to the workspace, and redoing them."""

import asyncio
from collections.abc import Awaitable, Callable

from moothall.checkpoint.caller import Caller
from moothall.errors import Conflict
from moothall.v1 import events_pb2 as ev
from moothall.v1 import undo_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.runtime.undo_recorder import UndoRecorder


class UndoHandlers(Handlers):
    def __init__(self, room: LiveRoom, recorder: UndoRecorder) -> None:
        super().__init__(room)
        self._recorder = recorder

    async def undo_run(self, caller: Caller, request: rpc.UndoRunRequest) -> rpc.UndoRunResponse:
        async def undo() -> ev.Event:
            undone = await self._recorder.undo(self._state.changes.to_undo(request.run_id))
            return ev.Event(actor=caller.id, run_undone=undone)

        return rpc.UndoRunResponse(undone=(await self._logged(caller, request, undo)).run_undone)

    async def redo_run(self, caller: Caller, request: rpc.RedoRunRequest) -> rpc.RedoRunResponse:
        async def redo() -> ev.Event:
            redone = await self._recorder.redo(self._state.changes.to_redo(request.run_id))
            return ev.Event(actor=caller.id, run_redone=redone)

        return rpc.RedoRunResponse(redone=(await self._logged(caller, request, redo)).run_redone)

    async def _logged(
        self,
        caller: Caller,
        request: rpc.UndoRunRequest | rpc.RedoRunRequest,
        change_files: Callable[[], Awaitable[ev.Event]],
    ) -> ev.Event:
        """Changes the files while no run uses them, and commits the event that says so."""
        if self._state.main.run:
            raise Conflict("A run is using the workspace. Let it end, or abort it.", reason="busy")

        async def once() -> list[ev.Event]:
            async with self._recorder.workspace_lock:
                # A call that is sent again must not act on one more run.
                if earlier := self._once(caller, request, lambda _: []):
                    return earlier
                event = await change_files()
                return self._once(caller, request, lambda _: [event])

        # Files that were changed must be logged, even if the caller has gone meanwhile.
        (event,) = await asyncio.shield(once())
        return event
