"""The guests' connections, as they come and go through the relay."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from moothall.cancellation import CancelScope
from moothall.checkpoint.caller import Caller, Origin
from moothall.checkpoint.over_sealed import SealedSession
from moothall.checkpoint.steps import Checkpoint
from moothall.clock import Timer
from moothall.errors import Conflict, MoothallError, NotFound, Restricted
from moothall.sealed.noise import Noise
from moothall.transport.outbox import Outbox
from moothall.v1.events_pb2 import Event
from moothall.v1.relay_pb2 import FromHost, HostRequest, ToHost
from moothall_hostd.api.relay.broadcast import Broadcast
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.metrics import RoomMetrics
from moothall_hostd.room.members import door
from moothall_hostd.room.outside import briefings

MAX_CONNECTIONS = 2000
MAX_CONNECTIONS_PER_MEMBER = 8
UNSEATED_SECONDS = 15
"""How long a connection may stay with no seat, knock or question."""
_QUEUE_BYTES = 32 << 20


@dataclass
class GuestSessions:
    """The guests' sessions on one connection to the relay. They and their key end with it."""

    _room: LiveRoom
    _checkpoint: Checkpoint
    _tasks: asyncio.TaskGroup
    _scope: CancelScope
    _metrics: RoomMetrics

    def __post_init__(self) -> None:
        self.outbox, room = Outbox(_QUEUE_BYTES), self._room
        self._broadcast = Broadcast(room.identity, self.send)
        self._sessions: dict[int, SealedSession] = {}
        self._timers: dict[int, Timer] = {}
        self._seats = {each.member_id: each.key for each in room.state.people.members.values()}

    def send(self, frame: FromHost) -> None:
        message = HostRequest(frames=[frame]).SerializeToString()
        if self._scope.error is None and not self.outbox.offer(message):
            self._scope.cancel(Restricted("The relay is not keeping up.", reason="too_slow"))

    def transmit(self, connection: int, frame: bytes) -> None:
        self.send(FromHost(guest=connection, noise=frame))

    async def wait_for_space(self) -> None:
        await self.outbox.wait_for_space()

    def receive(self, frame: ToHost) -> None:
        session = self._sessions.get(frame.guest)
        match frame.WhichOneof("kind"):
            case "arrived" if session or len(self._sessions) >= MAX_CONNECTIONS:
                self._drop(frame.guest, None)
            case "arrived":
                self._greet(frame.guest, frame.arrived[:64])
            case "left":
                self._drop(frame.guest, None)
            case "noise" if session:
                try:
                    self._pass_on(session, frame.noise)
                except MoothallError as error:
                    self._drop(frame.guest, error)

    def publish(self, events: Sequence[Event]) -> None:
        unseated = set()
        for event in events:
            if event.HasField("member_joined"):
                self._seats[event.member_joined.member_id] = event.member_joined.key
            elif event.HasField("member_left"):
                unseated.add(self._seats.pop(event.member_left.member_id))
        if unseated:
            self.disconnect(unseated, partial(door.no_seat, self._room.state))
        self._broadcast.publish(events)

    def disconnect(self, keys: set[bytes], why: Callable[[bytes], MoothallError]) -> None:
        """End these guests' connections, and leave them no key to any event from now on."""
        self._broadcast.flush()
        for connection, session in list(self._sessions.items()):
            if (key := session.origin.key) in keys:
                self._drop(connection, why(key))
        self._broadcast.rekey()

    @contextmanager
    def following(self, caller: Caller) -> Iterator[None]:
        session = self._sessions[caller.origin.connection]
        if session.last_batch:
            raise Conflict("This connection already follows the room. Cancel that call first.")
        self._broadcast.add(session, self._room.state.people.member(caller.id))
        try:
            yield
        finally:
            self._broadcast.remove(session)

    def close(self, why: MoothallError | None) -> None:
        self._broadcast.flush()
        for connection in list(self._sessions):
            self._drop(connection, why)
        self.outbox.close()

    def _greet(self, connection: int, address: str) -> None:
        noise = Noise(self._room.identity.room, self._room.identity.noise_secret)
        origin = Origin("sealed", address, connection=connection)
        self._sessions[connection] = SealedSession(
            self._checkpoint, noise, origin, self, self._tasks
        )
        self._metrics.connections.inc()
        self._look_later(connection)

    def _pass_on(self, session: SealedSession, frame: bytes) -> None:
        known = session.origin.key
        session.receive(frame)
        if session.origin.key != known:
            # The oldest goes, since it is the likeliest to be dead.
            same = [
                n for n, each in self._sessions.items() if each.origin.key == session.origin.key
            ]
            for connection in same[:-MAX_CONNECTIONS_PER_MEMBER]:
                crowded = "You have too many connections to this room. Close some."
                self._drop(connection, Restricted(crowded, reason="replaced"))

    def _look_later(self, connection: int) -> None:
        look = partial(self._drop_if_idle, connection)
        self._timers[connection] = self._room.clock.call_later(UNSEATED_SECONDS, look)

    def _drop_if_idle(self, connection: int) -> None:
        state, key = self._room.state, self._sessions[connection].origin.key
        if (
            door.knock_of(state, key)
            or door.seat_of(state, key)
            or briefings.is_waiting(state, key)
        ):
            self._look_later(connection)
        else:
            self._drop(connection, NotFound("Knock first, and then stay.", reason="idle"))

    def _drop(self, connection: int, why: MoothallError | None) -> None:
        if session := self._sessions.pop(connection, None):
            self._timers.pop(connection).cancel()
            self._metrics.connections.dec()
            self._metrics.disconnects.labels(why.reason if why else "hung_up").inc()
            session.close(why)
            self._broadcast.remove(session)
        self.send(FromHost(guest=connection, drop=True))
