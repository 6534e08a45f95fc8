"""Making, reading and deciding proposals."""

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall_hostd.api.handlers.base import Handlers


class ProposalHandlers(Handlers):
    """Making, reading and deciding proposals."""

    async def propose_thread(self, caller: Caller, request: Message) -> None:
        raise NotImplementedError

    async def show_proposal(self, caller: Caller, request: Message) -> None:
        raise NotImplementedError

    async def comment_on_proposal(self, caller: Caller, request: Message) -> None:
        raise NotImplementedError

    async def decide_proposal(self, caller: Caller, request: Message) -> None:
        raise NotImplementedError
