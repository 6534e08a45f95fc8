"""Taking a run's changes back."""

import asyncio

from moothall.checkpoint.caller import Caller
from moothall.errors import Conflict
from moothall.v1 import events_pb2 as ev
from moothall.v1 import undo_pb2 as rpc
from moothall_hostd.handlers.base import Handlers
from moothall_hostd.live import LiveRoom
from moothall_hostd.undo.recorder import Recorder


class Undoing(Handlers):
    def __init__(self, room: LiveRoom, recorder: Recorder) -> None:
        super().__init__(room)
        self._recorder = recorder

    async def undo_run(self, caller: Caller, request: rpc.UndoRunRequest) -> rpc.UndoRunResponse:
        if self._state.run:
            raise Conflict("A run is using the workspace. Let it end, or abort it.", reason="busy")
        # Files that are put back must be logged, even if the caller has gone meanwhile.
        (event,) = await asyncio.shield(self._undo(caller, request))
        return rpc.UndoRunResponse(undone=event.run_undone)

    async def _undo(self, caller: Caller, request: rpc.UndoRunRequest) -> list[ev.Event]:
        async with self._recorder.turn:
            # A call that is sent again must not take back one more run.
            if earlier := self._once(caller, request, list):
                return earlier
            undone = await self._recorder.undo(self._state.to_undo(request.run_id))
            event = ev.Event(actor=caller.id, run_undone=undone)
            return self._once(caller, request, lambda: [event])
