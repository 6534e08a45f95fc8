"""Finds a room: on this node, or through a stream to the node that holds its lease."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from moothall.clock import Clock
from moothall.errors import Conflict
from moothall_relay.leases import Leases
from moothall_relay.limits import Limits
from moothall_relay.rooms import Room, no_room
from moothall_relay.trunk import Dialler, Trunk


class Router:
    """Knows the rooms that are hosted on this node, and reaches those on others."""

    def __init__(self, leases: Leases | None, dial: Dialler, limits: Limits, clock: Clock) -> None:
        self.hosted: dict[str, Room] = {}
        self._stamps: dict[Room, int] = {}
        self._trunks: dict[str, Trunk] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._leases = leases
        self._dial = dial
        self._limits = limits
        self._clock = clock

    @asynccontextmanager
    async def hosting(self, name: str, room: Room) -> AsyncIterator[None]:
        """Take the room over from whoever has it, here or on another node."""
        stamp = self._stamps[room] = await self._leases.claim(name) if self._leases else 0
        if earlier := self.hosted.get(name):
            _replace(earlier)
        self.hosted[name] = room
        try:
            yield
        finally:
            room.close()
            del self._stamps[room]
            if self.hosted.get(name) is room:
                del self.hosted[name]
            if self._leases:
                await self._leases.release(name, stamp)

    async def find(self, name: str) -> Room:
        lease = await self._leases.find(name) if self._leases else None
        if room := self.hosted.get(name):
            if lease is None or lease.stamp <= self._stamps[room]:
                return room
            _replace(room)
        if self._leases is None:
            raise no_room()

        trunk = self._trunks.get(name)
        if trunk and lease and trunk.stamp not in (0, lease.stamp):
            trunk.task.cancel()
            trunk = None
        if trunk is None:
            # Without Redis the lease is unknown, so every node is asked.
            nodes = [lease.node] if lease else [] if self._leases.reliable else self._leases.others
            trunk = self._open_trunk(name, lease.stamp if lease else 0, nodes)
        return await trunk.opened()

    async def renew(self) -> None:
        if self._leases:
            rooms = dict(self.hosted)
            stamps = {name: self._stamps[room] for name, room in rooms.items()}
            for name in await self._leases.renew(stamps):
                _replace(rooms[name])

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _open_trunk(self, name: str, stamp: int, nodes: list[str]) -> Trunk:
        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if self._trunks.get(name) is trunk:
                del self._trunks[name]

        trunk = Trunk(name, stamp, nodes, self._dial, self._limits, self._clock)
        trunk.task.add_done_callback(forget)
        self._tasks.add(trunk.task)
        self._trunks[name] = trunk
        return trunk


def _replace(room: Room) -> None:
    room.host.scope.cancel(Conflict("The room's host has connected again.", reason="replaced"))
