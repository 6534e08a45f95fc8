"""The import operations. The pass's room holds an offer, and the gateway waits for its answer."""

import hashlib

from moothall.cancellation import race
from moothall.checkpoint.caller import Caller
from moothall.client.room import ROOM
from moothall.clock import Clock
from moothall.errors import MoothallError, Unauthenticated
from moothall.passes import Pass
from moothall.v1.gateway_pb2 import DescribeImportRequest, DescribeImportResponse
from moothall.v1.offer_pb2 import OFFER_STATE_WAITING, OfferImportRequest, OfferImportResponse
from moothall_gateway.room_connections import RoomConnections

_OFFER = ROOM["import.offer"]
_ROUNDS = 8
"""A room waits 15 s at a time. One that answers sooner must not keep the gateway spinning."""


class Imports:
    """Handles the `import.*` operations."""

    def __init__(self, rooms: RoomConnections, clock: Clock) -> None:
        self._rooms = rooms
        self._clock = clock

    async def describe_import(
        self, caller: Caller, request: DescribeImportRequest
    ) -> DescribeImportResponse:
        held = Pass.read(caller.origin.token, self._clock.now())
        return DescribeImportResponse(expires_at={"seconds": held.expires_at})

    async def offer_import(
        self, caller: Caller, request: OfferImportRequest
    ) -> OfferImportResponse:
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
