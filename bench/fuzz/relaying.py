"""The frames target's relay: two rooms, and a stream from each kind of peer."""

import asyncio
from contextlib import suppress

from google.protobuf.message import Message
from prometheus_client import CollectorRegistry

from bench.fuzz.check import joined, parts
from bench.fuzz.shapes import RESHAPE, shaped
from bench.fuzz.stand import CLOCK, IDENTITY, MemoryPipe, checkpoint_for, issue, run, tokens_for
from moothall.checkpoint.caller import Origin
from moothall.errors import Malformed, MoothallError
from moothall.sealed.identity import RELAY_CLAIM, RoomIdentity
from moothall.transport.operations import RELAY
from moothall.transport.pipe import decode
from moothall.v1 import relay_pb2 as rpc
from moothall_relay.limits import Limits
from moothall_relay.roles import AUDIENCE, NODE, ROLES
from moothall_relay.router import Router
from moothall_relay.service import RelayService
from moothall_relay.stream_metrics import StreamMetrics

HOST, GUEST, BRANCH, NEW_HOST, NEW_GUEST = range(5)
"""A part's first byte says who sends the rest. The last two have yet to send a first message."""

_SENDS = (rpc.HostRequest, rpc.JoinRequest, rpc.ForwardRequest, rpc.HostRequest, rpc.JoinRequest)
_NEIGHBOUR = RoomIdentity(b"n" * 32)
_LIMITS = Limits(guests_per_room=4, guest_frame_bytes=64, host_frame_bytes=128)
_TOKENS = tokens_for(AUDIENCE)
_NODES = issue(_TOKENS, "node", NODE)
_CHECKPOINT = checkpoint_for(RELAY, ROLES, _TOKENS)
_CENSUS = StreamMetrics(100, CollectorRegistry())


def _no_dialling(*_: object) -> None:
    raise AssertionError("a relay with no Redis dialled another")


class _Stream(MemoryPipe):
    def __init__(self, op: str, token: str = "") -> None:
        super().__init__()
        self.task = asyncio.create_task(_CHECKPOINT.duplex(op, self, Origin("grpc", "a", token)))

    async def say(self, message: Message) -> "_Stream":
        await self.feed(message.SerializeToString())
        return self

    def to_host(self) -> list[rpc.ToHost]:
        return list(decode(rpc.HostResponse, b"".join(self.sent)).frames)


async def _hosting(identity: RoomIdentity) -> _Stream:
    host = await _Stream("relay.host").say(rpc.HostRequest(keys=identity.keys))
    proof = identity.sign(RELAY_CLAIM, host.to_host()[0].challenge)
    return await host.say(rpc.HostRequest(frames=[rpc.FromHost(proof=proof)]))


def at_relay(data: bytes) -> None:
    """A peer can end only its own stream or room, take no room, and speak for nobody else."""
    run(_at_relay(data))


async def _at_relay(data: bytes) -> None:
    board = Router(None, _no_dialling, _LIMITS, CLOCK)  # type: ignore[arg-type]
    described = rpc.DescribeRelayResponse()
    _CHECKPOINT.bind(RelayService(board, _CENSUS, lambda _: described, _LIMITS, CLOCK, None))
    host, neighbour = await _hosting(IDENTITY), await _hosting(_NEIGHBOUR)
    far = await _Stream("relay.join").say(rpc.JoinRequest(room=_NEIGHBOUR.room))
    await neighbour.say(rpc.HostRequest(frames=[rpc.FromHost(guest=1, listen=True)]))
    quiet, guest = [await _Stream("relay.join").say(_JOIN) for _ in range(2)]
    branch = await _Stream("relay.forward", _NODES).say(rpc.ForwardRequest(room=IDENTITY.room))
    speakers = [host, guest, branch, _Stream("relay.host"), _Stream("relay.join")]

    script = [(part[0] % len(speakers), part[1:]) for part in parts(data) if part]
    moves = [(who, shaped(_SENDS[who], part)) for who, part in script]
    said: list[bytes] = []
    for who, message in moves:
        await speakers[who].feed(message)
        with suppress(Malformed):
            said += decode(rpc.JoinRequest, message).frames if who == GUEST else []
    ended = {each for each in (host, quiet, guest, neighbour, far) if each.task.done()}
    streams = [*speakers, quiet, far, neighbour]
    untouched = len(far.sent) == 1
    for stream in streams:
        await stream.feed(None)
    for outcome in await asyncio.gather(*(each.task for each in streams), return_exceptions=True):
        assert outcome is None or (
            isinstance(outcome, MoothallError) and outcome.type != "internal"
        )

    assert not board.hosted and untouched and not ended & {neighbour, far}
    assert not any(frame.ready for frame in speakers[NEW_HOST].to_host())
    passed = [(each.guest, each.noise) for each in host.to_host() if each.HasField("noise")]
    assert all(number != 1 for number, _ in passed)
    from_guest = [frame for number, frame in passed if number == 2]
    assert from_guest == said[: len(from_guest)]
    assert all(len(frame) <= _LIMITS.guest_frame_bytes for frame in from_guest)
    if all(who != HOST for who, _ in moves):
        assert not ended & {host, quiet} and len(quiet.sent) == 1
        assert guest in ended or from_guest == said


def _script(*moves: tuple[int, Message]) -> bytes:
    return joined(*(bytes([who]) + message.SerializeToString() + RESHAPE for who, message in moves))


def _from_host(*frames: rpc.FromHost) -> tuple[int, Message]:
    return HOST, rpc.HostRequest(frames=frames)


def _from_branch(*frames: rpc.ToHost) -> tuple[int, Message]:
    return BRANCH, rpc.ForwardRequest(frames=frames)


_JOIN = rpc.JoinRequest(room=IDENTITY.room)
SEEDS = [
    _script((GUEST, rpc.JoinRequest(frames=[b"a", b"b" * 64, b"c" * 65]))),
    _script((NEW_GUEST, _JOIN), (NEW_GUEST, rpc.JoinRequest(frames=[b"a"]))),
    _script(
        (NEW_HOST, rpc.HostRequest(keys=IDENTITY.keys)),
        (NEW_HOST, rpc.HostRequest(frames=[rpc.FromHost(proof=IDENTITY.keys.signature)])),
    ),
    _script(
        _from_host(rpc.FromHost(guest=1, listen=True), rpc.FromHost(batch=b"a")),
        _from_host(rpc.FromHost(guest=2, noise=b"b"), rpc.FromHost(guest=2, drop=True)),
    ),
    _script(
        _from_branch(*(rpc.ToHost(guest=n, arrived="b") for n in (1, 2, 3))),
        _from_branch(rpc.ToHost(guest=1, noise=b"a"), rpc.ToHost(guest=2, left=True)),
        _from_host(rpc.FromHost(guest=3, full=True), rpc.FromHost(ping=True)),
    ),
]
