"""The answers to cards."""

from moothall.checkpoint.caller import Caller
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.cards import kinds


class CardHandlers(Handlers):
    """The `*.decide` operations. Each request's type says which kind of card it answers."""

    async def decide_join(
        self, caller: Caller, request: rpc.DecideJoinRequest
    ) -> rpc.DecideJoinResponse:
        events = self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecideJoinResponse(member_id=events[-1].member_joined.member_id)

    async def decide_access(
        self, caller: Caller, request: rpc.DecideAccessRequest
    ) -> rpc.DecideAccessResponse:
        self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecideAccessResponse()

    async def decide_prompt(
        self, caller: Caller, request: rpc.DecidePromptRequest
    ) -> rpc.DecidePromptResponse:
        self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecidePromptResponse()

    async def decide_approval(
        self, caller: Caller, request: rpc.DecideApprovalRequest
    ) -> rpc.DecideApprovalResponse:
        self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecideApprovalResponse()

    async def decide_briefing(
        self, caller: Caller, request: rpc.DecideBriefingRequest
    ) -> rpc.DecideBriefingResponse:
        self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecideBriefingResponse()

    async def decide_import(
        self, caller: Caller, request: rpc.DecideImportRequest
    ) -> rpc.DecideImportResponse:
        self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecideImportResponse()
