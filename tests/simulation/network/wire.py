"""Streams in memory, and all that can go wrong with them."""

import asyncio
from collections import deque

from moothall.errors import MoothallError, NotFound
from moothall.transport.client_pipes import RelayPipe
from moothall.v1 import relay_pb2 as rpc
from simulation.network.timeline import HERE

FAULTS = ("cut", "half-open", "stalled", "frame doubled", "frame lost", "frame reordered")
HOPS = {"relay.join": "guest", "relay.host": "host", "relay.forward": "trunk"}
_MESSAGES = {
    "guest": (rpc.JoinRequest, rpc.JoinResponse),
    "host": (rpc.HostRequest, rpc.HostResponse),
    "trunk": (rpc.ForwardRequest, rpc.ForwardResponse),
}


def _hung_up():
    return NotFound("The connection was lost.", reason="hung_up")


class Wire:
    """Each seed has its own mix of faults, since some bugs hide behind other faults."""

    def __init__(self, chance, story):
        self.chance, self.story = chance, story
        self.faults = chance.sample(FAULTS, chance.randint(1, len(FAULTS)))
        self.fault_rate = chance.choice((0, 0.005, 0.015, 0.04))
        self.latency = chance.choice((0.001, 0.02, 0.15))
        self.cables = []
        self.batches = []
        """Every sealed batch that a host has sent, as a relay could keep them."""
        self.shuffled = False
        """Whether a frame was lost or held back, so that a whisper may be late."""

    def next_fault(self):
        return self.chance.choice(self.faults) if self.chance.random() < self.fault_rate else None

    def open_cables(self, machine=None):
        return [x for x in self.cables if x.is_open and machine in (None, x.client, x.server)]

    def has_dead_line(self):
        return any(cable.up.silent or cable.down.silent for cable in self.open_cables())

    def unplug(self, machine, *, silently):
        """A process that dies resets its connections. A machine that dies says nothing."""
        for cable in self.open_cables(machine):
            cable.go_silent(cable.up, cable.down) if silently else cable.cut()


class _Lane:
    """One direction of a cable. It keeps order, as TCP does."""

    def __init__(self, cable, arrow, kind):
        self.silent = False
        self.next_fault = None
        self._cable, self._wire, self._kind = cable, cable.wire, kind
        self._name = f"{cable.name} {arrow}"
        self._flying, self._arrived = deque(), asyncio.Queue()
        self._free_at = 0
        self._held = []

    async def send(self, message):
        wire, cable = self._wire, self._cable
        if not (cable.is_open and HERE.get().alive):
            return
        if self._kind is rpc.HostRequest:
            wire.batches += [x.batch for x in self._kind.FromString(message).frames if x.batch]
        fault = None if self.silent else self.next_fault or wire.next_fault()
        self.next_fault = None
        if fault or self._held:
            message = self._suffer(fault, message)
        self.carry(message)
        # A write that takes a while makes those behind it leave together.
        if wire.chance.random() < 0.1:
            await asyncio.sleep(wire.chance.expovariate(1 / wire.latency))

    def carry(self, item):
        """A message, or the error that ends the stream."""
        if item is None or self.silent:
            return
        loop, wire = asyncio.get_running_loop(), self._wire
        self._free_at = max(self._free_at, loop.time() + wire.chance.expovariate(1 / wire.latency))
        self._flying.append(item)
        loop.call_at(self._free_at, self._land)

    async def receive(self):
        item = await self._arrived.get()
        if isinstance(item, MoothallError):
            self._arrived.put_nowait(item)
        return item

    def lose_all(self):
        self.silent = True
        self._flying.clear()

    def reset(self):
        self.lose_all()
        self._arrived.put_nowait(_hung_up())

    def _land(self):
        if self._flying:
            item = self._flying.popleft()
            self._wire.story.trace(self._name, getattr(item, "reason", "message"))
            self._arrived.put_nowait(item)

    def _suffer(self, fault, message):
        cable, chance = self._cable, self._wire.chance
        parsed, late, self._held = self._kind.FromString(message), self._held, []
        frames = list(parsed.frames)
        if fault and fault.startswith("frame"):
            if not frames:
                return message
            place = chance.randrange(len(frames))
            self._wire.shuffled |= fault != "frame doubled"
        if fault:
            self._wire.story.count(f"{cable.hop} line: {fault}", self._name)
        match fault:
            case "cut":
                cable.cut()
            case "half-open":
                cable.go_silent(*chance.choice([[self], [cable.up, cable.down]]))
            case "stalled":
                self._free_at = asyncio.get_running_loop().time() + chance.uniform(0.5, 12)
            case "frame doubled":
                chance.choice((frames, self._held)).append(frames[place])
            case "frame lost":
                del frames[place]
            case "frame reordered":
                self._held.append(frames.pop(place))
        parsed.ClearField("frames")
        rest = self._kind(frames=[*frames, *late]).SerializeToString()
        return parsed.SerializeToString() + rest or None


class Cable(RelayPipe):
    """A stream from the present machine to a relay node. This is its dialling end."""

    def __init__(self, wire, op, server, serve):
        self.wire, self.hop, self.client, self.server = wire, HOPS[op], HERE.get(), server
        self.name = f"#{len(wire.cables)} {self.client.name}-{server.name}"
        self.is_open = True
        request, response = _MESSAGES[self.hop]
        self.up, self.down = _Lane(self, ">", request), _Lane(self, "<", response)
        self._serving = server.start(self._serve(serve))
        wire.cables.append(self)

    async def send(self, message):
        await self.up.send(message)

    async def receive(self):
        item = await self.down.receive()
        if isinstance(item, MoothallError):
            raise MoothallError.from_proto(item.to_proto())
        return item

    async def finish(self):
        self.up.carry(_hung_up())

    def hang_up(self):
        self.up.carry(_hung_up())
        self.is_open = False

    def cut(self):
        self.is_open = False
        self.up.reset()
        self.down.reset()
        # gRPC either ends a handler's reads or cancels it.
        if self.wire.chance.random() < 0.5:
            self._serving.cancel()

    def go_silent(self, *lanes):
        for lane in lanes:
            lane.lose_all()

    async def _serve(self, serve):
        try:
            await serve(_ServerEnd(self))
            self.down.carry(_hung_up())
        except MoothallError as error:
            self.down.carry(error)
        except Exception as error:
            # The cable keeps this task, so the loop would never report it.
            if self.server.alive:
                self.wire.story.errors.append(f"{self.name}: {error!r}")


class _ServerEnd:
    def __init__(self, cable):
        self.send, self._up = cable.down.send, cable.up

    async def receive(self):
        item = await self._up.receive()
        return None if isinstance(item, MoothallError) else item
