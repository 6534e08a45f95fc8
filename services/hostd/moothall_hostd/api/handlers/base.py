"""What every group of handlers shares: the room, and calls that take effect once."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Concatenate, ParamSpec

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import event_of

_Arguments = ParamSpec("_Arguments")


def cause_of(caller: Caller, request: Message) -> bytes | None:
    """What a call has in common with its retries, and with no other call."""
    if not caller.origin.retry_id:
        return None
    call = f"{caller.id} {request.DESCRIPTOR.name} {caller.origin.retry_id!r} ".encode()
    return hashlib.sha256(call + request.SerializeToString()).digest()


@dataclass
class Handlers:
    """The base of a group of handlers, each of which is named after its RPC."""

    _room: LiveRoom

    def __post_init__(self) -> None:
        self._state, self._now = self._room.state, self._room.clock.now

    def _once(
        self,
        caller: Caller,
        request: Message,
        rule: Callable[Concatenate[RoomState, _Arguments], list[ev.Event]],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> list[ev.Event]:
        """Commit what the rule gives for the state and these arguments, and return it.

        A retry gets the events of the first try, across restarts too.
        """
        return self._room.once(
            cause_of(caller, request), lambda: rule(self._state, *args, **kwargs)
        )

    async def _once_after(
        self,
        caller: Caller,
        request: Message,
        lock: asyncio.Lock,
        work: Callable[[], Awaitable[Message]],
    ) -> ev.Event:
        """Change files under the lock, and commit what the work gives. A retry changes nothing."""

        async def once() -> list[ev.Event]:
            async with lock:
                if earlier := self._once(caller, request, lambda _: []):
                    return earlier
                event = event_of(await work(), caller.id)
                return self._once(caller, request, lambda _: [event])

        # What was changed must be logged, even if the caller has gone meanwhile.
        (event,) = await asyncio.shield(once())
        return event
