"""A guest's client: gets a seat, and keeps it through broken connections."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from secrets import token_bytes
from typing import Any

from google.protobuf.message import Message

from moothall.cancellation import CancelScope, backoff, forever, in_background, race
from moothall.client.connection import Dropped, LiveEvents, SealedConnection
from moothall.client.cursor import Cursor
from moothall.client.room import CALL_SECONDS, ROOM, Room
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import MoothallError, NotFound
from moothall.link import Link
from moothall.transport.dial import CONNECT_SECONDS, MOVING, dial, unreachable
from moothall.transport.envelope import from_json
from moothall.transport.operations import Operation
from moothall.transport.pipe import decode
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.sealed_pb2 import Call
from moothall.v1.team_pb2 import Proof

_KNOCK_SECONDS = 150
_CALLS_AT_ONCE = 16
_FIRST_TRIES = 4
# When the host gives one of these reasons, another try may go better.
_TEMPORARY = ("stopping", "tampered", "too_fast", "idle")
# A token that is days old may have outlived the key that sealed it, and is then simply bad.
_OLD_TOKEN = ("token_expired", "bad_token")


@asynccontextmanager
async def join(
    link: str | Link,
    name: str,
    *,
    key: bytes | None = None,
    knock: bool = True,
    on_waiting: Callable[[], None] = lambda: None,
    clock: Clock = SYSTEM_CLOCK,
) -> AsyncIterator["Guest"]:
    """Knock, and enter once the host says yes. `on_waiting` is called when they have the knock.

    The seat belongs to `key`, 32 random bytes. Give the same ones to return without knocking.
    With `knock=False`, a key that has no seat is refused.
    """
    link = Link.parse(link) if isinstance(link, str) else link
    guest = Guest(link, name, key or token_bytes(32), knock, on_waiting, clock)
    async with guest.seated():
        yield guest


@dataclass(eq=False, repr=False)
class Guest(Room):
    """A room as a guest reaches it, through the relay. It reconnects by itself."""

    _link: Link
    _name: str
    _key: bytes
    _may_knock: bool
    _on_waiting: Callable[[], None]
    _clock: Clock

    def __post_init__(self) -> None:
        self.seat = rpc.Seat()
        self._knock = from_json(rpc.KnockRequest, {"code": self._link.code, "name": self._name})
        self._knocked_at: float | None = None
        self._connection: SealedConnection | None = None
        self._failures = 0
        self._ended: Exception | None = None
        self._changed = asyncio.Event()
        self._slots = asyncio.Semaphore(_CALLS_AT_ONCE)

    @asynccontextmanager
    async def seated(self) -> AsyncIterator["Guest"]:
        async with in_background(self._keep_connected()):
            await self.connected()
            yield self

    async def _keep_connected(self) -> None:
        """Reconnect until an error is final. Later calls then raise that error."""
        try:
            while True:
                try:
                    await self._connect()
                except Dropped as dropped:
                    if self._is_final(dropped):
                        raise dropped.error from None
                await asyncio.sleep(backoff(self._failures))
                self._failures += 1
        except Exception as error:
            self._ended = error
        finally:
            self._ended = self._ended or NotFound("This client has been closed. Join again.")
            self._changed.set()

    async def connected(self) -> SealedConnection:
        while self._connection is None or self._connection.dropped:
            if self._ended:
                raise self._ended
            self._changed.clear()
            await self._changed.wait()
        return self._connection

    async def events(
        self, after_seq: int = 0, *, all_threads: bool = False
    ) -> AsyncGenerator[ev.Event, None]:
        seat, cursor, lost = self.seat, Cursor(after_seq, all_threads), False
        yield ev.Event(
            room_joined=ev.RoomJoined(
                member_id=seat.member_id, role=seat.role, name=seat.name, room=self._link.room
            )
        )
        while True:
            try:
                connection = await self.connected()
                if lost:
                    lost = False
                    yield ev.Event(connection_restored=ev.ConnectionRestored())
                async with aclosing(self._follow(connection, cursor)) as events:
                    async for event in events:
                        yield event
            except Dropped as dropped:
                if not self._is_final(dropped):
                    lost = True
                    yield ev.Event(
                        connection_lost=ev.ConnectionLost(error=dropped.error.to_proto())
                    )
            except MoothallError as error:
                if error.reason == "closed":
                    return
                raise

    async def _follow(
        self, connection: SealedConnection, cursor: Cursor
    ) -> AsyncGenerator[ev.Event, None]:
        """One page, and after the last page the live events. When it returns, call it again."""
        request = rpc.FollowRoomRequest(after_seq=cursor.confirmed).SerializeToString()
        call = Call(op="room.follow", input=request, token=self.seat.token)
        try:
            async with aclosing(connection.call(call, follows=True)) as items:
                async for item in items:
                    if isinstance(item, LiveEvents):
                        for event in cursor.admit(item.events):
                            yield event
                        if item.confirmed:
                            cursor.confirm()
                    else:
                        page = decode(rpc.FollowRoomResponse, item)
                        for event in cursor.admit(page.events):
                            yield event
                        cursor.confirm(page.last_seq)
        except MoothallError as error:
            if error.reason in _OLD_TOKEN:
                await self._resume(connection)
            elif error.reason == "too_fast":
                await asyncio.sleep(1)
            elif error.reason != "too_slow":
                raise

    async def stream(self, op: str, request: Message) -> AsyncGenerator[Any, None]:
        """The responses of a stream that is safe to repeat. It starts anew after a reconnection."""
        call = Call(op=op, input=request.SerializeToString())
        while True:
            async with self._in_time():
                connection = await self.connected()
            call.token = self.seat.token
            try:
                async with aclosing(connection.call(call, streams=True)) as outputs:
                    async for output in outputs:
                        assert isinstance(output, bytes)
                        yield decode(ROOM[op].response, output)
                return
            except Dropped:
                continue
            except MoothallError as error:
                if error.reason not in _OLD_TOKEN:
                    raise
            with suppress(Dropped):
                await self._resume(connection)

    @asynccontextmanager
    async def _in_time(self, seconds: float = CALL_SECONDS) -> AsyncIterator[None]:
        no_answer = NotFound(
            "The room cannot be reached. When it is back, look whether the call took effect.",
            reason="unreachable",
        )
        async with CancelScope() as scope:
            scope.cancel_after(seconds, no_answer, self._clock)
            yield

    async def _send(self, operation: Operation, request: bytes, retry_id: str) -> bytes:
        # A long operation may take its time, but only while the room can be reached.
        seconds = max(CALL_SECONDS, operation.timeout_seconds + 1)
        async with self._slots, self._in_time(seconds):
            while True:
                call = Call(op=operation.name, input=request, retry_id=retry_id)
                try:
                    async with self._in_time():
                        connection = await self.connected()
                    return await self._attempt(connection, call)
                except Dropped:
                    continue
                except MoothallError as error:
                    # Leaving ends the connection that would have carried its reply.
                    if error.reason == "no_seat" and operation is ROOM["member.leave"]:
                        return b""
                    raise

    async def _attempt(self, connection: SealedConnection, call: Call) -> bytes:
        while True:
            call.token = self.seat.token
            try:
                return await _one_output(connection, call)
            except MoothallError as error:
                if error.reason in _OLD_TOKEN:
                    await self._resume(connection)
                elif error.reason == "stopping":
                    await asyncio.sleep(backoff(0))
                else:
                    raise

    async def _connect(self) -> None:
        relay = self._link.relay
        try:
            async with CancelScope() as scope:
                timer = scope.cancel_after(CONNECT_SECONDS, unreachable(relay), self._clock)
                async with dial(relay, "relay.join") as pipe:
                    connection = await SealedConnection.open(
                        pipe, self._link.room, self._key, self._clock
                    )
                    timer.cancel()
                    await race(connection.run(), self._take_seat(connection))
        except MoothallError as error:
            raise Dropped(error) from None

    async def _take_seat(self, connection: SealedConnection) -> None:
        try:
            knocking = self._may_knock and not self.seat.token
            await (self._ask_for_seat(connection) if knocking else self._resume(connection))
        except MoothallError as error:
            raise Dropped(error, from_host=True) from None
        self._connection, self._failures = connection, 0
        self._changed.set()
        await forever()

    async def _prove(self, op: str, connection: SealedConnection) -> Proof | None:
        """A teammate's proof of membership. A guest who came by a link has none."""
        return None

    async def _ask_for_seat(self, connection: SealedConnection) -> None:
        knock = rpc.KnockRequest(proof=await self._prove("join.knock", connection))
        knock.MergeFrom(self._knock)
        request = knock.SerializeToString()
        ROOM["join.knock"].check_size(len(request))
        async for output in connection.call(Call(op="join.knock", input=request)):
            assert isinstance(output, bytes)
            self.seat = decode(rpc.KnockResponse, output).seat
            if not self.seat.token and self._knocked_at is None:
                self._knocked_at = self._clock.now()
                self._on_waiting()

    async def _resume(self, connection: SealedConnection) -> None:
        proof = await self._prove("seat.resume", connection)
        request = rpc.ResumeSeatRequest(proof=proof).SerializeToString()
        output = await _one_output(connection, Call(op="seat.resume", input=request))
        self.seat = decode(rpc.ResumeSeatResponse, output).seat

    def _is_final(self, dropped: Dropped) -> bool:
        if dropped.error.reason == "roster_stale":
            return not self.seat.token
        if dropped.from_host and dropped.error.reason not in _TEMPORARY:
            return True
        if self.seat.token:
            return False
        if self._knocked_at is None:
            return dropped.error.reason not in MOVING or self._failures >= _FIRST_TRIES
        return self._clock.now() > self._knocked_at + _KNOCK_SECONDS


async def _one_output(connection: SealedConnection, call: Call) -> bytes:
    async with aclosing(connection.call(call)) as outputs:
        output = await anext(outputs, b"")
    assert isinstance(output, bytes)
    return output
