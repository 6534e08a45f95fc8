"""A hostile relay: it stands before a real one, keeps all it sees, and does as a test says."""

from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry

from moothall.cancellation import race
from moothall.checkpoint.over_http import IoRoute
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.clock import SYSTEM_CLOCK
from moothall.server.http_server import serve_http
from moothall.server.serving import serve_grpc
from moothall.transport.dial import dial
from moothall.transport.operations import RELAY
from moothall.v1.relay_pb2 import DescribeRelayResponse, JoinRequest, JoinResponse
from moothall_relay.roles import ROLES
from support.rooms import LOOPBACK


def _unchanged(frame):
    return [frame]


class Tap:
    """One guest's connection. `down` and `up` turn each frame into those that are passed on."""

    def __init__(self, pipe, down):
        self.down, self.up = down, _unchanged
        self.frames = []
        self._pipe = pipe

    async def inject(self, *frames):
        await self._pipe.send(JoinResponse(frames=frames).SerializeToString())


class HostileRelay:
    def __init__(self, real):
        self.seen = bytearray()
        self.taps = []
        self.down = _unchanged
        """For the connections still to come."""
        self._real = real

    async def describe_relay(self, caller, request):
        return DescribeRelayResponse(grpc_port=self.port)

    async def host(self, caller, request, pipe):
        async with dial(self._real, "relay.host") as real:
            await real.send(request.SerializeToString())
            await race(self._copy(pipe, real, bytes), self._copy(real, pipe, bytes))

    async def join(self, caller, request, pipe):
        tap = Tap(pipe, self.down)
        self.taps.append(tap)

        def down(message):
            frames = JoinResponse.FromString(message).frames
            tap.frames += frames
            changed = [new for frame in frames for new in tap.down(frame)]
            return JoinResponse(frames=changed).SerializeToString()

        def up(message):
            frames = JoinRequest.FromString(message).frames
            changed = [new for frame in frames for new in tap.up(frame)]
            return JoinRequest(frames=changed).SerializeToString()

        async with dial(self._real, "relay.join") as real:
            await real.send(request.SerializeToString())
            await race(self._copy(pipe, real, up), self._copy(real, pipe, down))

    async def forward(self, caller, request, pipe):
        raise AssertionError("it is a single node")

    async def _copy(self, source, sink, change):
        while (message := await source.receive()) is not None:
            self.seen += message
            if changed := change(message):
                await sink.send(changed)


@asynccontextmanager
async def serve_hostile_relay(real):
    relay, registry = HostileRelay(real), CollectorRegistry()
    checkpoint = Checkpoint(
        RELAY,
        ROLES,
        tokens=Tokens("relay", SYSTEM_CLOCK),
        audit=len,
        registry=registry,
        clock=SYSTEM_CLOCK,
        rates=Rates(),
    )
    checkpoint.bind(relay)
    async with (
        serve_grpc(checkpoint, LOOPBACK) as grpc,
        serve_http(LOOPBACK, [IoRoute(checkpoint)], registry, None) as http,
    ):
        relay.port, relay.url = grpc.port, f"http://{http}"
        yield relay
