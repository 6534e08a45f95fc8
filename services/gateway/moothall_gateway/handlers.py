"""The gateway's operations. The pass's room answers each: it alone holds the tasks and offers."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partialmethod

from google.protobuf.message import Message

from moothall.cancellation import race
from moothall.checkpoint.caller import Caller
from moothall.client.room import ROOM
from moothall.clock import Clock
from moothall.errors import MoothallError, Unauthenticated
from moothall.passes import Pass
from moothall.v1.gateway_pb2 import DescribeImportRequest, DescribeImportResponse
from moothall.v1.offer_pb2 import OFFER_STATE_WAITING, OfferImportRequest, OfferImportResponse
from moothall.v1.task_pb2 import WatchTaskRequest, WatchTaskResponse
from moothall_gateway.room_connections import RoomConnections

_OFFER = ROOM["import.offer"]
_ROUNDS = 8
"""A room waits 15 s at a time. One that answers sooner must not keep the gateway spinning."""


@dataclass
class Handlers:
    """Handles the `task.*` and `import.*` operations."""

    _rooms: RoomConnections
    _clock: Clock

    async def watch_task(
        self, caller: Caller, request: WatchTaskRequest
    ) -> AsyncIterator[WatchTaskResponse]:
        async with (
            self._rooms.of(caller, streams=True) as room,
            aclosing(room.stream("task.watch", request)) as changes,
        ):
            async for change in changes:
                yield change

    async def _ask(self, op: str, caller: Caller, request: Message) -> Message:
        async with self._rooms.of(caller) as room:
            response: Message = await room.call(op, request)
        return response

    send_task = partialmethod(_ask, "task.send")
    get_task = partialmethod(_ask, "task.get")
    list_tasks = partialmethod(_ask, "task.list")
    cancel_task = partialmethod(_ask, "task.cancel")

    async def describe_import(
        self, caller: Caller, request: DescribeImportRequest
    ) -> DescribeImportResponse:
        held = Pass.read(caller.origin.token, self._clock.now())
        return DescribeImportResponse(expires_at={"seconds": held.expires_at})

    async def offer_import(
        self, caller: Caller, request: OfferImportRequest
    ) -> OfferImportResponse:
        """The room holds the offer, and the gateway waits for its answer."""
        until = self._clock.now() + request.wait_seconds
        at_once = OfferImportRequest(text=request.text, offer_id=request.offer_id)
        given_id, latest = caller.origin.retry_id, OfferImportResponse()
        retry_id = given_id and hashlib.sha256(ascii(given_id).encode()).hexdigest()
        async with self._rooms.of(caller) as room:
            latest.MergeFrom(await room.retriable(_OFFER, at_once, retry_id))  # type: ignore[arg-type]

        async def follow() -> None:
            asking = {"offer_id": latest.offer_id, "wait_seconds": request.wait_seconds}
            async with self._rooms.of(caller, streams=True) as room:
                for _ in range(_ROUNDS):
                    latest.CopyFrom(await room.call(_OFFER.name, asking))
                    if latest.state != OFFER_STATE_WAITING:
                        return

        if latest.state == OFFER_STATE_WAITING and (left := until - self._clock.now()) > 0:
            try:
                await race(follow(), self._clock.sleep(left))
            except MoothallError as error:
                # The card outlasts a reconnection or a restart, so it is still waiting.
                if isinstance(error, Unauthenticated):
                    raise
        return latest
