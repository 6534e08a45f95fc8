"""The relay's operations."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import Bucket
from moothall.clock import Clock
from moothall.errors import Denied, Restricted
from moothall.sealed.identity import RELAY_CLAIM, check_keys, is_signed, room_id
from moothall.transport.pipe import HEARTBEAT_SECONDS, Pipe, decode
from moothall.v1 import relay_pb2 as rpc
from moothall_relay.limits import Limits, cost
from moothall_relay.peer import Peer, silent
from moothall_relay.rooms import Room, no_room, to_host, to_node
from moothall_relay.router import Router
from moothall_relay.stream_metrics import StreamMetrics


@dataclass
class RelayService:
    """Handles the `relay.*` operations."""

    _router: Router
    _streams: StreamMetrics
    _describe: Callable[[str], rpc.DescribeRelayResponse]
    _limits: Limits
    _clock: Clock
    _only_room: str | None

    async def describe_relay(
        self, caller: Caller, request: rpc.DescribeRelayRequest
    ) -> rpc.DescribeRelayResponse:
        return self._describe(caller.origin.authority)

    async def host(self, caller: Caller, request: rpc.HostRequest, pipe: Pipe) -> None:
        with self._streams.connection("host", caller, self._limits.host_queue_bytes) as host:
            name = await self._check_claim(request.keys, host, pipe)
            room = Room(request.keys, host, self._limits.guests_per_room)
            async with self._router.hosting(name, room):
                host.put(to_host(rpc.ToHost(ready=True)))
                await host.carry(pipe, self._clock, self._read_host(room, pipe))

    async def join(self, caller: Caller, request: rpc.JoinRequest, pipe: Pipe) -> None:
        with self._streams.connection("guest", caller, self._limits.guest_queue_bytes) as guest:
            room = await self._router.find(request.room)
            number = room.arrive(guest, caller.origin.address)
            try:
                await guest.carry(pipe, self._clock, self._read_guest(room, number, guest, pipe))
            finally:
                room.leave(number)

    async def forward(self, caller: Caller, request: rpc.ForwardRequest, pipe: Pipe) -> None:
        with self._streams.connection("node", caller, self._limits.node_queue_bytes) as node:
            if (room := self._router.hosted.get(request.room)) is None:
                raise no_room()
            with room.forwarding_to(node):
                reading = self._read_node(room, node, pipe)
                await node.carry(pipe, self._clock, reading, self._ping(node))

    async def _check_claim(self, keys: rpc.RoomKeys, host: Peer, pipe: Pipe) -> str:
        """The room's id, once the caller has proved to hold its key."""
        name, challenge = room_id(keys.signing_key), secrets.token_bytes(32)
        check_keys(keys, name)
        if self._only_room not in (None, name):
            raise Denied("This relay serves one room only. Use another.", reason="private_relay")
        timer = host.scope.cancel_after(HEARTBEAT_SECONDS, silent(), self._clock)
        await pipe.send(to_host(rpc.ToHost(challenge=challenge)))
        answer = decode(rpc.HostRequest, await pipe.receive() or b"")
        timer.cancel()
        proof = answer.frames[0].proof if answer.frames else b""
        if not is_signed(keys.signing_key, RELAY_CLAIM, challenge, proof):
            raise Denied("Only the holder of a room's key can host it.", reason="bad_proof")
        return name

    async def _read_host(self, room: Room, pipe: Pipe) -> None:
        limits = self._limits
        bucket = Bucket(limits.host_burst, limits.host_per_second)

        async def throttle(units: float) -> None:
            """A host is slowed and not cut off, since its guests decide how much it must send."""
            while not bucket.take(units, self._clock.now()):
                await self._clock.sleep(units / limits.host_per_second)

        while (message := await pipe.receive()) is not None:
            room.host.heard()
            frames = decode(rpc.HostRequest, message).frames
            units = cost(len(frames), len(message))
            if units > limits.host_burst:
                raise _flooding()
            await throttle(units)
            for frame in frames:
                _check_size(len(frame.batch or frame.noise), limits.host_frame_bytes)
                if frame.HasField("batch"):
                    await throttle(room.size // limits.deliveries_per_unit)
                room.from_host(frame)

    async def _read_guest(self, room: Room, number: int, guest: Peer, pipe: Pipe) -> None:
        bucket = Bucket(self._limits.guest_burst, self._limits.guest_per_second)
        while (message := await pipe.receive()) is not None:
            guest.heard()
            frames = decode(rpc.JoinRequest, message).frames
            if not bucket.take(cost(len(frames), len(message)), self._clock.now()):
                raise _flooding()
            for frame in frames:
                _check_size(len(frame), self._limits.guest_frame_bytes)
                # Guests wait for the host, so that many of them cannot overflow its queue.
                await room.host.outbox.wait_for_space()
                room.from_guest(number, frame)

    async def _read_node(self, room: Room, node: Peer, pipe: Pipe) -> None:
        """The other node has already held each guest to the limits."""
        while (message := await pipe.receive()) is not None:
            node.heard()
            for frame in decode(rpc.ForwardRequest, message).frames:
                await room.host.outbox.wait_for_space()
                room.from_node(node, frame)

    async def _ping(self, node: Peer) -> NoReturn:
        while True:
            await self._clock.sleep(HEARTBEAT_SECONDS)
            node.put(to_node(rpc.FromHost(ping=True)))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise Restricted(f"A frame holds at most {limit:,} bytes. Split it.", reason="too_large")


def _flooding() -> Restricted:
    return Restricted("This connection sent too much too fast. Slow down.", reason="flooding")
