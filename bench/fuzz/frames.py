"""Frames, as a host, a guest and a relay read them. An input is a script: each part is a move."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC, datetime

from google.protobuf.message import Message

from bench.fuzz import relaying
from bench.fuzz.check import Check, altered, encoded, joined, parts
from bench.fuzz.shapes import RESHAPE, shaped
from bench.fuzz.stand import (
    CLOCK,
    IDENTITY,
    NOW,
    MemoryPipe,
    Recorder,
    issue,
    run,
    settle,
    tokens_for,
)
from moothall.checkpoint.caller import Origin
from moothall.checkpoint.over_sealed import SealedSession
from moothall.client.connection import Dropped, LiveEvents, SealedConnection
from moothall.client.cursor import Cursor
from moothall.client.room import ROOM
from moothall.errors import Malformed, MoothallError, Restricted
from moothall.sealed.batches import BatchSealer
from moothall.sealed.identity import RoomIdentity
from moothall.sealed.noise import Noise, public_key
from moothall.transport.envelope import event_json
from moothall.transport.pipe import decode
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.error_pb2 import Error
from moothall.v1.relay_pb2 import JoinResponse, ToGuest
from moothall.v1.sealed_pb2 import Batch, Call, Epoch, GuestMessage, Heartbeat, HostMessage, Reply
from moothall_hostd.api.roles import ROLES

SEAL, ALTER, REPEAT, WITHHOLD, RAW, BATCH, FORGE = range(7)
"""A part's first byte. ALTER, REPEAT and WITHHOLD are what a relay can do to a true frame."""

_SECRET, _FORGER = b"g" * 32, RoomIdentity(b"f" * 32)
_TOKENS = tokens_for(IDENTITY.room)
_SEAT = issue(_TOKENS, "m1", "participant", key=public_key(_SECRET))
_HOSTS = issue(_TOKENS, "host", "host")
_EPOCH = Epoch(id=b"i" * 16, key=b"k" * 32)
_HOSTD = Recorder(ROOM, ROLES, _TOKENS)


def _ends() -> tuple[Noise, Noise]:
    return (
        Noise(IDENTITY.room, _SECRET, IDENTITY.keys.noise_key),
        Noise(IDENTITY.room, IDENTITY.noise_secret),
    )


def _moves(data: bytes, kinds: int) -> list[tuple[int, bytes]]:
    return [(part[0] % kinds, part[1:]) for part in parts(data) if part]


def handshake(data: bytes) -> None:
    """It completes if no frame is changed, and a changed frame is refused where it arrives."""
    guest, host = _ends()
    frame = guest.handshake()
    for reader, edit in zip((host, guest, host), parts(data, 3), strict=True):
        given = altered(frame, edit)
        try:
            answer = reader.handshake(given)
        except Malformed:
            assert given != frame
            return
        assert given == frame
        frame = answer
    assert (host.peer_key, host.hash) == (public_key(_SECRET), guest.hash)


class _Carrier(list[bytes]):
    def transmit(self, connection: int, frame: bytes) -> None:
        self.append(frame)

    async def wait_for_space(self) -> None:
        """A list is never full."""


def at_host(data: bytes) -> None:
    """Only the guest's next frame opens, and it reaches only what their seat may call."""
    run(_at_host(data))


async def _at_host(data: bytes) -> None:
    (guest, host), answers = _ends(), _Carrier()
    _HOSTD.calls.clear()
    async with asyncio.TaskGroup() as tasks:
        session = SealedSession(_HOSTD.checkpoint, host, Origin("sealed", "a"), answers, tasks)
        session.receive(guest.handshake())
        session.receive(guest.handshake(answers.pop()))
        last, in_step, why = b"", True, None
        for move, payload in _moves(data, BATCH):
            true = next(guest.seal(shaped(GuestMessage, payload)[:60_000]))
            if move == WITHHOLD:
                in_step = False
                continue
            last = {SEAL: true, ALTER: altered(true, payload), REPEAT: last, RAW: payload}[move]
            try:
                session.receive(last)
            except (Malformed, Restricted) as error:
                why = error
            assert (why is not None and why.reason == "tampered") != (in_step and last == true)
            if why:
                break
        await settle()
        session.close(why)
    for frame in answers:
        assert decode(HostMessage, guest.open(frame) or b"").reply.error.type != "internal"
    for op, caller, _ in _HOSTD.calls:
        assert caller.role in ("anonymous", "participant") and op in ROLES[caller.role]
        assert caller.origin.token == (_SEAT if caller.id else "")


def at_guest(data: bytes) -> None:
    """Batches come in order from the host alone, and a hostile host gets only typed errors."""
    run(_at_guest(data))


async def _at_guest(data: bytes) -> None:
    (guest, host), pipe, sealer = _ends(), MemoryPipe(), BatchSealer(IDENTITY)
    host.handshake(guest.handshake(host.handshake(guest.handshake())))
    sealer.epoch.MergeFrom(_EPOCH)
    line = SealedConnection(pipe, guest, IDENTITY.keys.signing_key, CLOCK)
    written: list[bytes] = []
    heard: list[bytes] = []

    async def follow() -> None:
        cursor = Cursor(0)
        with suppress(Dropped, MoothallError):
            async for item in line.call(Call(op="room.follow"), follows=True):
                news = (
                    item if isinstance(item, LiveEvents) else decode(rpc.FollowRoomResponse, item)
                )
                if isinstance(news, LiveEvents) and not news.confirmed:
                    heard.append(_wire(Batch(events=news.events)))
                for event in cursor.admit(news.events):
                    with suppress(Malformed):
                        json.dumps(event_json(event), allow_nan=False)

    def sealed(message: bytes) -> bytes:
        return _wire(JoinResponse(frames=[ToGuest(noise=each) for each in host.seal(message)]))

    def batch(by: BatchSealer, payload: bytes) -> bytes:
        events = Batch()
        with suppress(Malformed):
            events = decode(Batch, shaped(Batch, payload))
        if by is sealer:
            written.append(_wire(Batch(events=events.events)))
        else:
            events.events.add(actor="forger")
        return _wire(JoinResponse(frames=[ToGuest(batch=by.seal(events))]))

    following, running = asyncio.create_task(follow()), asyncio.create_task(line.run())
    await pipe.feed(sealed(_wire(HostMessage(epoch=sealer.epoch))))
    await pipe.feed(last := sealed(_wire(HostMessage(reply=Reply(number=1, output=b"")))))
    for move, payload in _moves(data, FORGE + 1):
        if move == SEAL:
            last = sealed(shaped(HostMessage, payload))
        elif move == RAW:
            last = payload
        elif move == FORGE:
            # Every guest holds the epoch key.
            forger = BatchSealer(_FORGER)
            forger.epoch.CopyFrom(sealer.epoch)
            last = batch(forger, payload)
        elif move != REPEAT:
            last = batch(sealer, payload)
        if move != WITHHOLD:
            await pipe.feed(altered(last, payload) if move == ALTER else last)
    await pipe.feed(None)
    with suppress(Dropped):
        await running
    await following
    assert heard == written[: len(heard)]
    if all(move == BATCH for move, _ in _moves(data, FORGE + 1)):
        assert heard == written


def _wire(message: Message) -> bytes:
    return message.SerializeToString()


def _script(*moves: tuple[int, Message]) -> bytes:
    return joined(*(bytes([move]) + _wire(message) + RESHAPE for move, message in moves))


def _call(op: str, request: Message, token: str = _SEAT) -> GuestMessage:
    return GuestMessage(call=Call(number=len(op), op=op, input=_wire(request), token=token))


_BEAT = GuestMessage(heartbeat=Heartbeat())
_SAID = [
    _call("prompt.submit", rpc.SubmitPromptRequest(text="add a test")),
    _call("join.knock", rpc.KnockRequest(name="guest", code=IDENTITY.invite_code(1)), ""),
    _call("room.follow", rpc.FollowRoomRequest(after_seq=3)),
    _call("room.close", rpc.CloseRoomRequest()),
    _call("room.close", rpc.CloseRoomRequest(), _HOSTS),
    GuestMessage(cancel=11),
]
_AT = datetime.fromtimestamp(NOW, UTC)
_STORED = ev.Event(seq=1, at=_AT, message_finished=ev.MessageFinished(text="ab", draft=1))
_EVENTS = Batch(events=[ev.Event(text_delta=ev.TextDelta(text="a", draft=1)), _STORED])
_TOLD = [
    HostMessage(after_batch=1, event=_STORED),
    HostMessage(epoch=Epoch(id=_EPOCH.id, key=_EPOCH.key, counter=1)),
    HostMessage(reply=Reply(number=1, output=_wire(rpc.FollowRoomResponse(events=[_STORED])))),
    HostMessage(reply=Reply(number=1, error=Error(type="denied", message="no"))),
    HostMessage(goodbye=Error(type="denied", reason="kicked")),
]
CHECKS = [
    Check(handshake, [b"", b"\0\0\1", joined(b"", b"\x20\x08"), joined(b"", b"", b"\x40\0\1")]),
    Check(
        at_host,
        [
            *(_script((SEAL, each), (SEAL, _BEAT)) for each in _SAID),
            *(_script((SEAL, _BEAT), (move, _SAID[0]), (SEAL, _BEAT)) for move in range(BATCH)),
        ],
    ),
    Check(
        at_guest,
        [
            *(_script((BATCH, _EVENTS), (SEAL, each), (BATCH, _EVENTS)) for each in _TOLD),
            *(_script((BATCH, _EVENTS), (n, Batch()), (BATCH, _EVENTS)) for n in range(FORGE + 1)),
        ],
    ),
    Check(relaying.at_relay, relaying.SEEDS),
]
WORDS = [
    *encoded(ROOM),
    RESHAPE,
    b"\xff" * 9 + b"\1",
    b"\xff\xff\xff\xff\x7f",
    b"\0\0\0\0\0\0\xf8\x7f",
]
