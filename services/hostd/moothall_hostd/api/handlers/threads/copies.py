"""What a thread has changed in its copy, and updating that copy."""

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall_hostd.api.handlers.base import Handlers


class CopyHandlers(Handlers):
    """What a thread has changed in its copy, and updating that copy."""

    async def diff_thread(self, caller: Caller, request: Message) -> None:
        raise NotImplementedError

    async def update_thread(self, caller: Caller, request: Message) -> None:
        raise NotImplementedError
