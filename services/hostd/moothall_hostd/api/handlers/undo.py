"""Undoing a run's changes to the workspace, and redoing them."""

from dataclasses import dataclass
from functools import partial

from moothall.checkpoint.caller import Caller
from moothall.errors import Conflict
from moothall.v1 import events_pb2 as ev
from moothall.v1 import undo_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.runtime.undo_recorder import UndoRecorder


@dataclass
class UndoHandlers(Handlers):
    """The operations `run.undo` and `run.redo`."""

    _recorder: UndoRecorder

    async def undo_run(self, caller: Caller, request: rpc.UndoRunRequest) -> rpc.UndoRunResponse:
        event = await self._restore(caller, request, redo=False)
        return rpc.UndoRunResponse(undone=event.run_undone)

    async def redo_run(self, caller: Caller, request: rpc.RedoRunRequest) -> rpc.RedoRunResponse:
        event = await self._restore(caller, request, redo=True)
        return rpc.RedoRunResponse(redone=event.run_redone)

    async def _restore(
        self, caller: Caller, request: rpc.UndoRunRequest | rpc.RedoRunRequest, *, redo: bool
    ) -> ev.Event:
        if self._state.main.run:
            raise Conflict("A run is using the workspace. Let it end, or abort it.", reason="busy")
        work = partial(self._recorder.restore, request.run_id, redo=redo)
        return await self._once_after(caller, request, self._recorder.workspace_lock, work)
