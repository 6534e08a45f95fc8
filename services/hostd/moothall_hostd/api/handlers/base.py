"""What every group of handlers shares: the room, and calls that take effect once."""

import hashlib
from collections.abc import Callable

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom


class Handlers:
    def __init__(self, room: LiveRoom) -> None:
        self._room = room
        self._state = room.state
        self._terms = room.terms

    def _once(
        self, caller: Caller, request: Message, rule: Callable[[], list[ev.Event]]
    ) -> list[ev.Event]:
        """The same caller, request and retry id make the same call, across restarts too."""
        if not caller.origin.retry_id:
            return self._room.once(None, rule)
        call = f"{caller.id} {request.DESCRIPTOR.name} {caller.origin.retry_id!r} ".encode()
        return self._room.once(hashlib.sha256(call + request.SerializeToString()).digest(), rule)
