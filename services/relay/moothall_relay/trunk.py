"""The one stream that carries all of this node's guests in a room to the node with its host."""

import asyncio
from collections.abc import Callable
from typing import NoReturn

import grpc
import structlog

from moothall.address import Address
from moothall.cancellation import CancelScope
from moothall.clock import Clock
from moothall.errors import MoothallError, NotFound, Unauthenticated
from moothall.transport.client_pipes import GrpcPipe
from moothall.transport.operations import RELAY
from moothall.transport.pipe import HEARTBEAT_SECONDS, decode
from moothall.v1.relay_pb2 import ForwardRequest, ForwardResponse
from moothall_relay.limits import Limits
from moothall_relay.peer import Peer
from moothall_relay.rooms import Room, no_room

_ANSWER_SECONDS = 3
_log = structlog.get_logger()

Dialler = Callable[[Address, bool], tuple[grpc.aio.Channel, str]]
"""Gives a channel to another node, and a token to show it: under the oldest key, or the newest."""


def _node_unreachable() -> NotFound:
    return NotFound(
        "The relay cannot reach its node that has the room. Try again, or tell its operator.",
        reason="node_unreachable",
    )


class Trunk:
    """A task that forwards this node's guests in one room to the node that has its host."""

    def __init__(
        self, name: str, stamp: int, nodes: list[str], dial: Dialler, limits: Limits, clock: Clock
    ) -> None:
        self.stamp = stamp
        """The stamp of the lease that led here, or 0 if Redis was away."""
        self.room: Room | None = None
        self._name = name
        self._limits = limits
        self._clock = clock
        self._settled = asyncio.Event()
        self._refusal = no_room
        self.task = asyncio.create_task(self._run(nodes, dial))
        self.task.add_done_callback(lambda _: self._settled.set())

    async def opened(self) -> Room:
        await self._settled.wait()
        if self.room is None:
            raise self._refusal()
        return self.room

    async def _run(self, nodes: list[str], dial: Dialler) -> None:
        """Try the nodes in turn, and stay with the one that has the room while there are guests."""
        for node in nodes:
            try:
                await self._try(Address.parse(node, "A node's address"), dial)
            except MoothallError as error:
                if not self.room and error.reason != "no_room":
                    _log.warning("a node does not forward", node=node, cause=error.reason)
                    self._refusal = _node_unreachable
            if self.room:
                return

    async def _try(self, node: Address, dial: Dialler) -> None:
        """While a change of keys spreads, the other node may lack our newest key or our oldest."""
        try:
            await self._forward(*dial(node, True))
        except Unauthenticated:
            if self.room:
                raise
            await self._forward(*dial(node, False))

    async def _forward(self, channel: grpc.aio.Channel, token: str) -> None:
        async with channel, CancelScope() as scope:
            timer = scope.cancel_after(_ANSWER_SECONDS, _node_unreachable(), self._clock)
            pipe = GrpcPipe(channel, RELAY["relay.forward"].path, token)
            await pipe.send(ForwardRequest(room=self._name).SerializeToString())
            first = decode(ForwardResponse, await pipe.receive())
            timer.cancel()
            owner = Peer(self._limits.node_queue_bytes, scope)
            room = self.room = Room(first.keys, owner, self._limits.guests_per_room)
            self._settled.set()
            try:
                await owner.carry(
                    pipe, self._clock, self._read(room, pipe), self._until_empty(room)
                )
            finally:
                room.close()

    async def _read(self, room: Room, pipe: GrpcPipe) -> NoReturn:
        while True:
            frames = decode(ForwardResponse, await pipe.receive()).frames
            room.host.heard()
            for frame in frames:
                room.from_host(frame)

    async def _until_empty(self, room: Room) -> None:
        await self._clock.sleep(HEARTBEAT_SECONDS)
        while room.guests:
            await self._clock.sleep(HEARTBEAT_SECONDS)
