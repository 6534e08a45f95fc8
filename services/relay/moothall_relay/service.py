"""The relay's operations."""

import secrets
from collections import Counter as Tally
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge

from moothall.checkpoint.budgets import Bucket
from moothall.checkpoint.caller import ANONYMOUS, Caller
from moothall.clock import Clock
from moothall.errors import Conflict, Denied, MoothallError, NotFound, Restricted
from moothall.outbox import Outbox
from moothall.pipe import HEARTBEAT_SECONDS, SILENCE_SECONDS, Pipe, decode
from moothall.sealed.identity import RELAY_CLAIM, check_keys, is_signed, room_id
from moothall.tasks import race
from moothall.v1.relay_pb2 import (
    DescribeRelayRequest,
    DescribeRelayResponse,
    HostRequest,
    JoinRequest,
    RoomKeys,
    ToHost,
)
from moothall_relay.limits import Limits, cost
from moothall_relay.rooms import Peer, Room, to_host

ROLES = {ANONYMOUS: {"relay.describe", "relay.host", "relay.join"}}


class RelayService:
    def __init__(
        self, limits: Limits, clock: Clock, registry: CollectorRegistry, only_room: str | None
    ) -> None:
        self.description = DescribeRelayResponse()
        self._limits = limits
        self._clock = clock
        self._only_room = only_room
        self._rooms: dict[str, Room] = {}
        self._by_address: Tally[str] = Tally()
        self._connections = Gauge(
            "moothall_relay_connections", "Open streams.", ["side"], registry=registry
        )
        self._disconnects = Counter(
            "moothall_relay_disconnects",
            "Streams that ended.",
            ["side", "reason"],
            registry=registry,
        )

    async def describe_relay(
        self, caller: Caller, request: DescribeRelayRequest
    ) -> DescribeRelayResponse:
        return self.description

    async def host(self, caller: Caller, request: HostRequest, pipe: Pipe) -> None:
        async with self._connection("host", caller, self._limits.host_queue_bytes) as host:
            name = await self._check_claim(request.keys, host, pipe)
            if earlier := self._rooms.get(name):
                earlier.host.cutoff.trip(
                    Conflict("The room's host has connected again.", reason="replaced")
                )
            room = self._rooms[name] = Room(request.keys, host)
            host.put(to_host(ToHost(ready=True)))
            try:
                await self._carry(host, pipe, self._read_host(room, pipe))
            finally:
                room.close()
                if self._rooms.get(name) is room:
                    del self._rooms[name]

    async def join(self, caller: Caller, request: JoinRequest, pipe: Pipe) -> None:
        async with self._connection("guest", caller, self._limits.guest_queue_bytes) as guest:
            room = self._rooms.get(request.room)
            if room is None:
                raise NotFound(
                    "No such room is open on this relay. Check the link with the host.",
                    reason="no_room",
                )
            if len(room.guests) >= self._limits.guests_per_room:
                raise Restricted("The room is full. Try again later.", reason="room_full")
            number = room.arrive(guest, caller.origin.address)
            try:
                await self._carry(guest, pipe, self._read_guest(room, number, guest, pipe))
            finally:
                room.leave(number)

    @asynccontextmanager
    async def _connection(self, side: str, caller: Caller, queue: int) -> AsyncIterator[Peer]:
        """Counts a stream while it lasts, and the reason that it ends."""
        address, peer, reason = caller.origin.address, Peer(Outbox(queue)), "hung_up"
        self._by_address[address] += 1
        self._connections.labels(side).inc()
        try:
            if self._by_address[address] > self._limits.connections_per_address:
                raise Restricted(
                    "This address has too many connections. Close some.", reason="too_many"
                )
            async with peer.cutoff:
                yield peer
        except MoothallError as error:
            reason = error.reason
            raise
        finally:
            self._by_address[address] -= 1
            if not self._by_address[address]:
                del self._by_address[address]
            self._connections.labels(side).dec()
            self._disconnects.labels(side, reason).inc()

    async def _check_claim(self, keys: RoomKeys, host: Peer, pipe: Pipe) -> str:
        """The room's id, once the caller has proved to hold its key."""
        name, challenge = room_id(keys.signing_key), secrets.token_bytes(32)
        check_keys(keys, name)
        if self._only_room not in (None, name):
            raise Denied("This relay serves one room only. Use another.", reason="private_relay")
        timer = host.cutoff.trip_after(HEARTBEAT_SECONDS, _silent(), self._clock)
        await pipe.send(to_host(ToHost(challenge=challenge)))
        answer = decode(HostRequest, await pipe.receive() or b"")
        timer.cancel()
        proof = answer.frames[0].proof if answer.frames else b""
        if not is_signed(keys.signing_key, RELAY_CLAIM, challenge, proof):
            raise Denied("Only the holder of a room's key can host it.", reason="bad_proof")
        return name

    async def _carry(self, peer: Peer, pipe: Pipe, reading: Coroutine[Any, Any, None]) -> None:
        await race(reading, peer.outbox.drain(pipe), self._watch(peer))
        if peer.parting:
            raise peer.parting

    async def _watch(self, peer: Peer) -> None:
        while peer.spoke:
            peer.spoke = False
            await self._clock.sleep(SILENCE_SECONDS)
        raise _silent()

    async def _read_host(self, room: Room, pipe: Pipe) -> None:
        limits = self._limits
        bucket = Bucket(limits.host_burst, limits.host_per_second)
        while (message := await pipe.receive()) is not None:
            room.host.spoke = True
            frames = decode(HostRequest, message).frames
            price = cost(len(frames), len(message))
            if price > limits.host_burst:
                raise _flooding()
            # A host is slowed and not cut off, since its guests decide how much it must send.
            while not bucket.take(price, self._clock.now()):
                await self._clock.sleep(price / limits.host_per_second)
            for frame in frames:
                _check_size(len(frame.batch or frame.noise), limits.host_frame_bytes)
                room.from_host(frame)

    async def _read_guest(self, room: Room, number: int, guest: Peer, pipe: Pipe) -> None:
        bucket = Bucket(self._limits.guest_burst, self._limits.guest_per_second)
        while (message := await pipe.receive()) is not None:
            # A guest that is being seen off cannot stay by talking while it does not read.
            guest.spoke = guest.parting is None
            frames = decode(JoinRequest, message).frames
            if not bucket.take(cost(len(frames), len(message)), self._clock.now()):
                raise _flooding()
            for frame in frames:
                _check_size(len(frame), self._limits.guest_frame_bytes)
                # Guests wait for the host, so that many of them cannot overflow its queue.
                await room.host.outbox.wait_for_space()
                room.from_guest(number, frame)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Restricted(f"A frame holds at most {limit:,} bytes. Split it.", reason="too_large")


def _flooding() -> Restricted:
    return Restricted("This connection sent too much too fast. Slow down.", reason="flooding")


def _silent() -> Restricted:
    return Restricted("This connection went silent. Connect again.", reason="silent")
