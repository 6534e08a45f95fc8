"""hostd's connection to the relay. It dials out, and dials again whenever the connection drops."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import structlog

from moothall.cancellation import CancelScope, backoff, forever, race
from moothall.checkpoint.steps import Checkpoint
from moothall.clock import Timer
from moothall.errors import MoothallError, Unauthenticated
from moothall.link import is_safe_for_browsers
from moothall.sealed.identity import RELAY_CLAIM
from moothall.transport.client_pipes import RelayPipe
from moothall.transport.dial import CONNECT_SECONDS, MOVING, dial, unreachable
from moothall.transport.heartbeat import HeartbeatTimer
from moothall.transport.pipe import decode
from moothall.v1 import events_pb2 as ev
from moothall.v1.relay_pb2 import FromHost, HostRequest, HostResponse
from moothall_hostd.api.relay.guest_sessions import GuestSessions
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.metrics import RoomMetrics
from moothall_hostd.room.members import pairing
from moothall_hostd.room.types import HOST

_FAREWELL_SECONDS = 2
_FIRST_TRIES = 4
_DEAD_TOKEN = ("token_expired", "token_revoked")
TOKEN_SECONDS = 7
_log = structlog.get_logger()


class Uplink:
    """Keeps hostd connected to the relay, and carries the guests' connections over that."""

    def __init__(
        self,
        relay: str,
        token: Callable[[], str],
        room: LiveRoom,
        checkpoint: Checkpoint,
        metrics: RoomMetrics,
    ) -> None:
        self.sessions: GuestSessions | None = None
        self.reached = asyncio.Event()
        """Set once the relay has first taken the room."""
        self._relay = relay
        self.public_url = relay
        self._read_token = token
        self._token = token()
        self._metrics = metrics
        self._lost_for: str | None = None
        self._room = room
        self._checkpoint = checkpoint
        self._failures = 0
        self._down = asyncio.Event()
        self._leaving = False

    def is_up(self) -> bool:
        return self.reached.is_set() and self.sessions is not None and not self._failures

    async def run(self) -> None:
        """Raises if the relay cannot be reached at the start. Later it keeps trying."""
        while not self._leaving:
            try:
                await self._connect()
            except MoothallError as error:
                if not self.reached.is_set():
                    if error.reason not in MOVING or self._failures >= _FIRST_TRIES:
                        raise
                elif not self._leaving and self._is_news(error):
                    self._lost_for = error.type
                    _log.warning("lost the relay", reason=error.reason)
                    lost = ev.ConnectionLost(error=error.to_proto())
                    self._room.tell([ev.Event(only_for=[HOST], connection_lost=lost)])
                if error.reason in _DEAD_TOKEN:
                    await self._until_new_token()
            except Exception:
                # Nothing that a relay or a guest sends may take the room down.
                if not self.reached.is_set():
                    raise
                _log.exception("the connection to the relay failed")
            self._down.set()
            await asyncio.sleep(backoff(self._failures))
            self._failures += 1
            self._take_new_token()

    def disconnect(self, keys: set[bytes], why: MoothallError) -> None:
        """End the connections of the guests with these keys. Their seats stay."""
        if self.sessions and keys:
            self.sessions.disconnect(keys, lambda _: why)

    async def leave(self, why: MoothallError) -> None:
        """Tell the guests why, and give that a moment to reach the relay."""
        self._leaving = True
        if self.sessions:
            self._down.clear()
            self.sessions.close(why)
            with suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    await self._down.wait()

    async def _connect(self) -> None:
        async with CancelScope() as scope:
            timer = scope.cancel_after(CONNECT_SECONDS, unreachable(self._relay), self._room.clock)
            async with dial(self._relay, "relay.host", self._token) as pipe:
                self.public_url = pipe.public_url
                if not (is_safe_for_browsers(self.public_url) or self._room.ended):
                    self._room.commit(pairing.end_all_in_browsers(self._room.state))
                await self._claim(pipe)
                raise await self._serve(pipe, scope, timer)

    async def _claim(self, pipe: RelayPipe) -> None:
        await pipe.send(HostRequest(keys=self._room.identity.keys).SerializeToString())
        try:
            asked = decode(HostResponse, await pipe.receive()).frames
        except Unauthenticated as error:
            problem = "does not accept this host token" if self._token else "needs a host token"
            raise Unauthenticated(
                f"The relay {problem}. Get one from its operator, and set MOOTHALL_RELAY_TOKEN.",
                reason=error.reason,
            ) from None
        proof = self._room.identity.sign(RELAY_CLAIM, asked[0].challenge if asked else b"")
        await pipe.send(HostRequest(frames=[FromHost(proof=proof)]).SerializeToString())

    async def _serve(self, pipe: RelayPipe, scope: CancelScope, connecting: Timer) -> MoothallError:
        """Carry the guests' connections until the relay drops, and return why it did."""

        async def read() -> NoReturn:
            while True:
                for frame in decode(HostResponse, await pipe.receive()).frames:
                    heartbeat.heard()
                    if frame.ready:
                        connecting.cancel()
                        self._on_ready()
                    sessions.receive(frame)

        async def write() -> NoReturn:
            await sessions.outbox.drain(pipe)
            await pipe.finish()
            await forever()

        async with asyncio.TaskGroup() as tasks:
            sessions = self.sessions = GuestSessions(
                self._room, self._checkpoint, tasks, scope, self._metrics
            )
            heartbeat = HeartbeatTimer(self._room.clock)
            try:
                with self._room.listening(sessions.publish):
                    await race(
                        read(), write(), heartbeat.run(lambda: sessions.send(FromHost(ping=True)))
                    )
            except MoothallError as error:
                return error
            finally:
                self.sessions = None
                self._metrics.relay_up.set(0)
                sessions.close(None)
        return unreachable(self._relay)

    async def _until_new_token(self) -> None:
        """The relay would refuse this one again, so it is not asked."""
        while not self._take_new_token():
            await self._room.clock.sleep(TOKEN_SECONDS)

    def _take_new_token(self) -> bool:
        earlier = self._token
        # The file may be missing for a moment while it is replaced.
        with suppress(MoothallError):
            self._token = self._read_token()
        return self._token != earlier

    def _is_news(self, error: MoothallError) -> bool:
        """The host is told of the loss once, and again only if they must mend it themselves."""
        return self._lost_for is None or (error.type == "unauthenticated" != self._lost_for)

    def _on_ready(self) -> None:
        if self._lost_for:
            self._room.tell(
                [ev.Event(only_for=[HOST], connection_restored=ev.ConnectionRestored())]
            )
        self._failures, self._lost_for = 0, None
        self._metrics.relay_up.set(1)
        self.reached.set()
