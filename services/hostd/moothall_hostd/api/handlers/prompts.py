"""Prompts, cards and the model's context."""

from moothall.checkpoint.caller import Caller
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.cards import approvals
from moothall_hostd.room.threads import runs


class PromptHandlers(Handlers):
    async def submit_prompt(
        self, caller: Caller, request: rpc.SubmitPromptRequest
    ) -> rpc.SubmitPromptResponse:
        text, now = request.text, self._room.clock.now()
        (queued,) = self._once(
            caller, request, lambda: runs.submit(self._state, self._terms, text, caller.id, now)
        )
        return rpc.SubmitPromptResponse(run_id=queued.prompt_queued.run_id)

    async def decide_prompt(
        self, caller: Caller, request: rpc.DecidePromptRequest
    ) -> rpc.DecidePromptResponse:
        self._once(
            caller,
            request,
            lambda: runs.decide_held(self._state, request.run_id, caller.id, allow=request.allow),
        )
        return rpc.DecidePromptResponse()

    async def abort_run(self, caller: Caller, request: rpc.AbortRunRequest) -> rpc.AbortRunResponse:
        self._once(caller, request, lambda: runs.abort(self._state, request.run_id, caller.id))
        return rpc.AbortRunResponse()

    async def decide_approval(
        self, caller: Caller, request: rpc.DecideApprovalRequest
    ) -> rpc.DecideApprovalResponse:
        self._once(
            caller,
            request,
            lambda: approvals.decide(
                self._state,
                request.approval_id,
                request.choice,
                caller.id,
                reason=request.reason,
                network=request.network,
            ),
        )
        return rpc.DecideApprovalResponse()

    async def trust_context(
        self, caller: Caller, request: rpc.TrustContextRequest
    ) -> rpc.TrustContextResponse:
        self._once(caller, request, lambda: runs.trust(self._state))
        return rpc.TrustContextResponse()

    async def clear_context(
        self, caller: Caller, request: rpc.ClearContextRequest
    ) -> rpc.ClearContextResponse:
        self._once(caller, request, lambda: runs.clear(self._state))
        return rpc.ClearContextResponse()
