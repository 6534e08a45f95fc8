"""Prompts and the model's context."""

from moothall.checkpoint.caller import Caller
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.threads import runs


class PromptHandlers(Handlers):
    """The operations that submit and abort prompts, and trust or clear the model's context."""

    async def submit_prompt(
        self, caller: Caller, request: rpc.SubmitPromptRequest
    ) -> rpc.SubmitPromptResponse:
        text, now = request.text, self._now()
        (queued,) = self._once(
            caller, request, runs.submit, text, caller.id, now, request.thread_id
        )
        return rpc.SubmitPromptResponse(run_id=queued.prompt_queued.run_id)

    async def abort_run(self, caller: Caller, request: rpc.AbortRunRequest) -> None:
        self._once(caller, request, runs.abort, request.run_id, caller.id, request.thread_id)

    async def trust_context(self, caller: Caller, request: rpc.TrustContextRequest) -> None:
        self._once(caller, request, runs.trust)

    async def clear_context(self, caller: Caller, request: rpc.ClearContextRequest) -> None:
        self._once(caller, request, runs.clear)
