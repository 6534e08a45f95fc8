"""A guest's end of one sealed connection."""

import asyncio
import itertools
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from moothall.cancellation import race
from moothall.clock import Clock
from moothall.errors import MoothallError, NotFound, Restricted
from moothall.sealed import tampered
from moothall.sealed.batches import BatchOpener
from moothall.sealed.identity import check_keys
from moothall.sealed.noise import Noise
from moothall.transport.client_pipes import RelayPipe
from moothall.transport.heartbeat import HeartbeatTimer
from moothall.transport.outbox import Outbox
from moothall.transport.pipe import decode
from moothall.v1.events_pb2 import Event
from moothall.v1.relay_pb2 import JoinRequest, JoinResponse, ToGuest
from moothall.v1.sealed_pb2 import Call, GuestMessage, Heartbeat, HostMessage, Reply

_UNREAD_BYTES = 8 << 20
_ITEM_BYTES = 64
"""The least that an item counts for, so that a host cannot queue empty ones without end."""


class Dropped(Exception):
    """Raised when a sealed connection ends. Only an error that the host sealed can be believed."""

    def __init__(self, error: MoothallError, *, from_host: bool = False) -> None:
        self.error = error
        self.from_host = from_host


@dataclass(frozen=True)
class LiveEvents:
    """Events that the host pushes to a guest who follows the room."""

    events: Sequence[Event]
    confirmed: bool
    """It came inside Noise, which shows that nothing before it is missing."""


@dataclass
class _Inbox:
    """What a call has received and its caller has not read. It ends in an error or in None."""

    follows: bool
    items: asyncio.Queue[tuple[bytes | LiveEvents | Exception | None, int]] = field(
        default_factory=asyncio.Queue
    )
    size: int = 0
    ended: bool = False

    def put(self, item: bytes | LiveEvents | Exception | None, size: int = 0) -> None:
        if self.ended:
            return
        if self.size > _UNREAD_BYTES:
            item, size = Restricted("The events were not read in time.", reason="too_slow"), 0
        self.ended = not isinstance(item, bytes | LiveEvents)
        size = max(size, _ITEM_BYTES)
        self.size += size
        self.items.put_nowait((item, size))


class SealedConnection:
    """A guest's encrypted connection to the host, which carries many calls at once."""

    @classmethod
    async def open(
        cls, pipe: RelayPipe, room: str, secret: bytes, clock: Clock
    ) -> "SealedConnection":
        async def next_frame() -> ToGuest:
            frames = decode(JoinResponse, await pipe.receive()).frames
            if len(frames) != 1:
                raise tampered("The handshake was interrupted")
            return frames[0]

        await pipe.send(JoinRequest(room=room).SerializeToString())
        keys = (await next_frame()).keys
        check_keys(keys, room)
        noise = Noise(room, secret, keys.noise_key)
        await pipe.send(JoinRequest(frames=[noise.handshake()]).SerializeToString())
        last = noise.handshake((await next_frame()).noise)
        await pipe.send(JoinRequest(frames=[last]).SerializeToString())
        return cls(pipe, noise, keys.signing_key, clock)

    def __init__(self, pipe: RelayPipe, noise: Noise, signing_key: bytes, clock: Clock) -> None:
        self.dropped: Dropped | None = None
        self.handshake = noise.hash
        self._pipe = pipe
        self._noise = noise
        self._signing_key = signing_key
        self._heartbeat = HeartbeatTimer(clock)
        self._outbox = Outbox(8 << 20, write_bytes=128 << 10)
        self._numbers = itertools.count(1)
        self._inboxes: dict[int, _Inbox] = {}
        self._follower: _Inbox | None = None
        self._batches: BatchOpener | None = None

    async def run(self) -> None:
        """Carry the calls until the connection ends. Then they and this raise `Dropped`."""
        beat = GuestMessage(heartbeat=Heartbeat())
        try:
            await race(
                self._read(),
                self._outbox.drain(self._pipe),
                self._heartbeat.run(lambda: self._send(beat)),
            )
        except MoothallError as error:
            self.dropped = Dropped(error)
        except Dropped as dropped:
            self.dropped = dropped
        finally:
            self.dropped = self.dropped or Dropped(NotFound("The connection was closed."))
            for inbox in self._inboxes.values():
                inbox.put(self.dropped)
        raise self.dropped

    async def call(
        self, call: Call, *, follows: bool = False, streams: bool = False
    ) -> AsyncGenerator[bytes | LiveEvents, None]:
        """The call's outputs, and if it follows the room then the live events as well.

        If it follows or streams, the host is told when the caller stops reading.
        """
        if self.dropped:
            raise self.dropped
        number = call.number = next(self._numbers)
        inbox = self._inboxes[number] = _Inbox(follows)
        self._send(GuestMessage(call=call))
        try:
            while True:
                item, size = await inbox.items.get()
                inbox.size -= size
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            inbox.ended = True
            del self._inboxes[number]
            if (follows or streams) and not self.dropped:
                self._send(GuestMessage(cancel=number))

    def _send(self, message: GuestMessage) -> None:
        frames = self._noise.seal(message.SerializeToString())
        if not self._outbox.offer(JoinRequest(frames=frames).SerializeToString()):
            # Noise cannot skip a message, so the connection is of no further use.
            self._outbox.close()

    async def _read(self) -> NoReturn:
        while True:
            for frame in decode(JoinResponse, await self._pipe.receive()).frames:
                if frame.HasField("batch"):
                    if self._batches is None:
                        raise tampered("A batch of events came before its key")
                    self._publish(
                        LiveEvents(self._batches.open(frame.batch).events, False), len(frame.batch)
                    )
                elif (plain := self._noise.open(frame.noise)) is not None:
                    self._heartbeat.heard()
                    self._receive(decode(HostMessage, plain), len(plain))

    def _receive(self, message: HostMessage, size: int) -> None:
        if message.HasField("after_batch"):
            if self._batches is None or self._batches.counter != message.after_batch:
                raise tampered("A batch of events was dropped or out of order")
            self._publish(
                LiveEvents([message.event] if message.HasField("event") else [], True), size
            )
        match message.WhichOneof("kind"):
            case "epoch":
                self._batches = BatchOpener(self._signing_key, message.epoch)
            case "goodbye":
                raise Dropped(MoothallError.from_proto(message.goodbye), from_host=True)
            case "reply" if inbox := self._inboxes.get(message.reply.number):
                self._deliver(inbox, message.reply)

    def _deliver(self, inbox: _Inbox, reply: Reply) -> None:
        match reply.WhichOneof("result"):
            case "output":
                inbox.put(reply.output, len(reply.output))
                # Not before now: until its page has come, live events belong to an earlier call.
                if inbox.follows:
                    self._follower = inbox
            case "error":
                inbox.put(MoothallError.from_proto(reply.error))
            case _:
                inbox.put(None)

    def _publish(self, live: LiveEvents, size: int) -> None:
        if self._follower:
            self._follower.put(live, size)
