"""Two relay nodes behind one address. A table stands in for Redis."""

import asyncio
import itertools
from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry

from moothall.checkpoint.caller import Origin
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Keyring, Tokens
from moothall.errors import Conflict, NotFound
from moothall.server.service import CHORE_SECONDS
from moothall.transport.dial import unreachable
from moothall.transport.operations import RELAY
from moothall_relay.leases import LEASE_SECONDS, Lease
from moothall_relay.limits import Limits
from moothall_relay.roles import AUDIENCE, NODE, ROLES
from moothall_relay.router import Router
from moothall_relay.service import RelayService
from moothall_relay.stream_metrics import StreamMetrics
from simulation.network.timeline import HERE, Machine
from simulation.network.wire import Cable

URL = "http://relay.invalid"
NAMES = ("north", "south")


class _Leases:
    """`moothall_relay.leases.Leases`, with its scripts in Python. Each takes a round trip."""

    reliable = True
    others = ()

    def __init__(self, relays, machine):
        self._relays, self._machine, self._table = relays, machine, relays.leases

    async def claim(self, room):
        await self._trip()
        stamp = next(self._relays.stamps)
        self._hold(room, stamp)
        await self._trip()
        return stamp

    async def release(self, room, stamp):
        await self._trip()
        if self._machine.alive and (held := self._held(room)) and held.stamp == stamp:
            del self._table[room]

    async def find(self, room):
        held = self._held(room)
        await self._trip()
        return held

    async def renew(self, stamps):
        return [room for room, stamp in stamps.items() if not self._hold(room, stamp)]

    def _held(self, room):
        lease, until = self._table.get(room, (None, 0))
        return lease if until > self._relays.clock.now() else None

    def _hold(self, room, stamp):
        if (held := self._held(room)) and held.stamp > stamp:
            return False
        lease = Lease(f"{self._machine.name}:1", stamp)
        self._table[room] = lease, self._relays.clock.now() + LEASE_SECONDS
        return True

    async def _trip(self):
        await asyncio.sleep(self._relays.wire.chance.expovariate(200))


class _Node:
    def __init__(self, relays, name):
        self.machine = Machine(name)
        self._wire, clock, limits = relays.wire, relays.clock, Limits()
        tokens, registry = Tokens(AUDIENCE, clock, relays.keyring), CollectorRegistry()
        self._checkpoint = Checkpoint(
            RELAY, ROLES, tokens=tokens, audit=len, registry=registry, clock=clock, rates=Rates()
        )

        def dial_node(node, oldest_key):
            return _Channel(relays.nodes.get(node.host)), tokens.issue(f"{NODE}:{name}", NODE)

        self._switchboard = Router(_Leases(relays, self.machine), dial_node, limits, clock)
        census = StreamMetrics(limits.connections_per_address, registry)
        self._checkpoint.bind(RelayService(self._switchboard, census, None, limits, clock, None))
        self.machine.start(self._renew())

    def accept(self, op, token):
        origin = Origin("grpc", HERE.get().name, token=token)
        return Cable(
            self._wire, op, self.machine, lambda pipe: self._checkpoint.duplex(op, pipe, origin)
        )

    async def drain(self):
        self._checkpoint.close(Conflict("This node is stopping.", reason="draining"))
        await asyncio.sleep(1)
        await self._switchboard.close()

    async def _renew(self):
        while True:
            await asyncio.sleep(CHORE_SECONDS)
            await self._switchboard.renew()


class _Channel:
    """What a trunk takes for a gRPC channel."""

    def __init__(self, node):
        self._node, self._cable = node, None

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        if self._cable:
            self._cable.hang_up()

    def open(self, path, token):
        if self._node is None:
            raise NotFound("The connection was lost.", reason="hung_up")
        self._cable = self._node.accept("relay.forward", token)
        return self._cable


def open_trunk(channel, path, token):
    """In place of `GrpcPipe`."""
    return channel.open(path, token)


class Relays:
    def __init__(self, wire, clock):
        self.wire, self.clock = wire, clock
        self.keyring = Keyring()
        self.leases, self.stamps = {}, itertools.count(1)
        self.nodes = {name: _Node(self, name) for name in NAMES}

    @asynccontextmanager
    async def open_stream(self, server, op, token):
        """In place of `moothall.transport.dial.open_stream`. It leads to any node that is up."""
        chance = self.wire.chance
        await asyncio.sleep(chance.expovariate(1 / self.wire.latency))
        if not self.nodes:
            raise unreachable(URL)
        cable = chance.choice(list(self.nodes.values())).accept(op, token)
        cable.public_url = URL
        try:
            yield cable
        finally:
            cable.hang_up()

    async def restart(self):
        if not self.nodes:
            return
        chance = self.wire.chance
        node = self.nodes.pop(name := chance.choice(list(self.nodes)))
        how = chance.choice(("drained", "crashed", "lost power"))
        hosts = any(cable.hop == "host" for cable in self.wire.open_cables(node.machine))
        self.wire.story.count(f"the node {'with' if hosts else 'without'} the host {how}", name)
        if how == "drained":
            await node.drain()
        self.wire.unplug(node.machine, silently=how == "lost power")
        node.machine.kill()
        await asyncio.sleep(chance.expovariate(1 / 2))
        self.nodes[name] = _Node(self, name)
