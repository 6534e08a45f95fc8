"""Starting, listing and closing threads, and taking back leave to run in them."""

from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.v1 import thread_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.threads import leave, lifecycle
from moothall_hostd.runtime.thread_copies import ThreadCopies

_RECORDING_SECONDS = 10


@dataclass
class ThreadHandlers(Handlers):
    """The operations `thread.start`, `thread.list`, `thread.close` and `leave.revoke`."""

    _copies: ThreadCopies

    async def start_thread(
        self, caller: Caller, request: rpc.StartThreadRequest
    ) -> rpc.StartThreadResponse:
        text, now = request.text, self._now()
        _, queued = self._once(caller, request, lifecycle.start, text, caller.id, now)
        # The run is under way. Once this call returns, no edit of the host's can reach the thread.
        await self._copies.until_recorded(queued.thread_id, _RECORDING_SECONDS)
        return rpc.StartThreadResponse(
            thread_id=queued.thread_id, run_id=queued.prompt_queued.run_id
        )

    async def list_threads(
        self, caller: Caller, request: rpc.ListThreadsRequest
    ) -> rpc.ListThreadsResponse:
        return lifecycle.listed(self._state)

    async def close_thread(self, caller: Caller, request: rpc.CloseThreadRequest) -> None:
        self._once(caller, request, lifecycle.close, request.thread_id, caller.id)

    async def revoke_leave(self, caller: Caller, request: rpc.RevokeLeaveRequest) -> None:
        self._once(caller, request, leave.revoke, request.member_id)
