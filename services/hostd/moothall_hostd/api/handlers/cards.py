"""The answers to cards."""

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.client.room import ROOM
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.api.roles import CARD_OPERATIONS
from moothall_hostd.room.cards import kinds


class CardHandlers(Handlers):
    """The `*.decide` operations. Each request's type says which kind of card it answers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # A kind needs a handler of its own only if its response has fields.
        for name in (ROOM[each].handler_name for each in CARD_OPERATIONS):
            setattr(self, name, getattr(self, name, self._decide))

    async def decide_join(
        self, caller: Caller, request: rpc.DecideJoinRequest
    ) -> rpc.DecideJoinResponse:
        events = self._once(caller, request, kinds.decide, request, caller.id)
        return rpc.DecideJoinResponse(member_id=events[-1].member_joined.member_id)

    async def _decide(self, caller: Caller, request: Message) -> None:
        self._once(caller, request, kinds.decide, request, caller.id)
