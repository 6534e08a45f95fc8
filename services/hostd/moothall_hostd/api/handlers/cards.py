"""The answers to cards."""

from google.protobuf.message import Message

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

    async def _decide(self, caller: Caller, request: Message) -> None:
        self._once(caller, request, kinds.decide, request, caller.id)

    decide_access = decide_approval = decide_briefing = decide_import = decide_prompt = _decide
