"""The gateway's sealed connections: one for each pass in use, all through its one relay."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from prometheus_client import Counter as Total
from prometheus_client import Gauge

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import counted
from moothall.client.connection import Dropped, SealedConnection
from moothall.client.guest import Guest
from moothall.clock import Clock, Timer
from moothall.errors import Denied, MoothallError, NotFound, Restricted, Unauthenticated
from moothall.link import Link
from moothall.passes import Pass, bad_pass
from moothall.server.service import Service

_RETRIES = 3
"""About a second's worth: enough for a room to move between relay nodes."""
_REASON = re.compile(r"[a-z_]{0,40}")


@dataclass(frozen=True)
class Limits:
    """What callers may cost one replica of the gateway."""

    connections: int = 500
    idle_seconds: float = 60
    dials_per_address: int = 30
    """A minute. The relay has one rate limit for the whole gateway, which no caller may use up."""
    calls_per_address: int = 100
    """At once."""
    streams_per_pass: int = 12
    """With a guest's 16 other calls, this stays under what a host allows one connection."""


def offline() -> NotFound:
    return NotFound(
        "The room's host is offline, or does not use this gateway's relay. Try again later. A "
        "repeated message id makes no second task, and repeated text no second card.",
        reason="offline",
    )


@dataclass(eq=False, repr=False)
class _PassClient(Guest):
    """A guest that soon gives up, since a caller is waiting and the next one will dial anew."""

    _count_dial: Callable[[], Awaitable[None]]
    _relay_failures: Total

    def __post_init__(self) -> None:
        super().__post_init__()
        self._counted_after: SealedConnection | None = None
        self.users = 0
        self.idle: Timer | None = None
        self.task = asyncio.create_task(self._keep_connected())

    async def _connect(self) -> None:
        # Anyone can run a room that seats the gateway and drops it, over and over.
        if self._connection is not self._counted_after:
            self._counted_after = self._connection
            await self._count_dial()
        await super()._connect()

    def _is_final(self, dropped: Dropped) -> bool:
        if not (super()._is_final(dropped) or self._failures >= _RETRIES):
            return False
        if dropped.from_host and isinstance(dropped.error, Denied | Unauthenticated):
            dropped.error = bad_pass()
        elif isinstance(dropped.error, Restricted) and dropped.error.reason != "silent":
            dropped.error = Restricted("The way to the room is busy. Try again.", reason="busy")
        elif dropped.error.reason == "unreachable" and not dropped.from_host:
            self._relay_failures.inc()
            # The relay's address may be an inner one, which is not the caller's to know.
            dropped.error = NotFound(
                "The gateway cannot reach its relay. Try again, or tell its operator.",
                reason="no_relay",
            )
        else:
            dropped.error = offline()
        return True


class RoomConnections:
    """Opens, shares and closes the gateway's connections to rooms."""

    def __init__(self, service: Service, relay: str, limits: Limits, clock: Clock) -> None:
        self._relay = relay
        self._limits = limits
        self._rate_limits = service.rate_limits
        self._clock = clock
        self._clients: dict[str, _PassClient] = {}
        """By handle, the longest unused first."""
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls = Counter[str]()
        self._streams = Counter[str]()
        registry = service.registry
        Gauge(
            "moothall_gateway_connections", "Sealed connections to rooms.", registry=registry
        ).set_function(lambda: len(self._tasks))
        Gauge(
            "moothall_gateway_streams", "Streams from rooms that are open.", registry=registry
        ).set_function(self._streams.total)
        self._dials = Total("moothall_gateway_dials", "Connections begun.", registry=registry)
        self._relay_failures = Total(
            "moothall_gateway_relay_failures", "Times the relay did not answer.", registry=registry
        )

    @asynccontextmanager
    async def of(self, caller: Caller, *, streams: bool = False) -> AsyncIterator[Guest]:
        """The caller's room. An error inside the block is reworded for the holder of the pass."""
        limits = self._limits
        with (
            _counted(self._calls, caller.origin.address, limits.calls_per_address, "address"),
            _counted(self._streams, caller.id if streams else "", limits.streams_per_pass, "pass"),
        ):
            client = await self._client(caller)
            client.users += 1
            if client.idle:
                client.idle.cancel()
            try:
                yield client
            except MoothallError as error:
                raise _for_the_holder(error) from None
            finally:
                client.users -= 1
                if not client.users and not client.task.done():
                    client.idle = self._clock.call_later(
                        limits.idle_seconds, lambda: self._close(caller.id, client)
                    )

    async def aclose(self) -> None:
        for handle, client in list(self._clients.items()):
            self._close(handle, client)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _count_dial(self, address: str) -> None:
        if not await self._rate_limits.allow(f"dials:{address}", self._limits.dials_per_address):
            raise Restricted(
                "This address has opened too many connections to rooms. Wait a little.",
                reason="too_fast",
            )

    async def _client(self, caller: Caller) -> _PassClient:
        handle = caller.id
        if self._live(handle) is None:
            await self._count_dial(caller.origin.address)
        client = self._live(handle) or self._dial(caller)
        self._clients.pop(handle, None)
        self._clients[handle] = client
        return client

    def _live(self, handle: str) -> _PassClient | None:
        client = self._clients.get(handle)
        return client if client and not client.task.done() else None

    def _dial(self, caller: Caller) -> _PassClient:
        if len(self._clients) >= self._limits.connections:
            unused = next((each for each in self._clients.items() if not each[1].users), None)
            if unused is None:
                raise Restricted("The gateway is full. Try again later.", reason="busy")
            self._close(*unused)
        held = Pass.read(caller.origin.token, self._clock.now())
        count_dial = partial(self._count_dial, caller.origin.address)
        link, key = Link(self._relay, held.room, ""), held.noise_secret
        client = _PassClient(
            link, "pass", key, False, lambda: None, self._clock, count_dial, self._relay_failures
        )
        self._dials.inc()
        self._tasks.add(client.task)
        client.task.add_done_callback(self._tasks.discard)
        client.task.add_done_callback(lambda _: self._close(caller.id, client))
        return client

    def _close(self, handle: str, client: _PassClient) -> None:
        if self._clients.get(handle) is client:
            del self._clients[handle]
        if client.idle:
            client.idle.cancel()
        client.task.cancel()


def _counted(
    counts: Counter[str], name: str, limit: int, what: str
) -> AbstractContextManager[None]:
    refusal = f"This {what} is already waiting on {limit} calls. End one first."
    return counted(counts, name, limit, refusal) if name else nullcontext()


def _for_the_holder(error: MoothallError) -> MoothallError:
    if isinstance(error, Unauthenticated) or error.reason in ("no_seat", "kicked", "banned"):
        return bad_pass()
    if error.reason in ("unreachable", "closed", "stopping"):
        return offline()
    if not _REASON.fullmatch(error.reason):
        # Anyone can run a room, and a reason goes into the operator's audit records.
        error.reason = ""
    return error
