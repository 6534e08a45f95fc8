"""The gateway's sealed connections: one for each pass in use, all through its one relay."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import partial

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client import Counter as Total

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.rate_limits import LocalRateLimits
from moothall.client.connection import Dropped, SealedConnection
from moothall.client.guest import Guest
from moothall.clock import Clock, Timer
from moothall.errors import Denied, MoothallError, NotFound, Restricted, Unauthenticated
from moothall.link import Link
from moothall.passes import Pass, bad_pass

_RETRIES = 3
"""About a second's worth: enough for a room to move between relay nodes."""
_REASON = re.compile(r"[a-z_]{0,40}")


@dataclass(frozen=True)
class Limits:
    """For one replica."""

    connections: int = 500
    idle_seconds: float = 60
    dials_per_address: int = 30
    """A minute. The relay has one budget for the whole gateway, which no caller may use up."""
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


class _Seat(Guest):
    """A guest that soon gives up, since a caller is waiting and the next one will dial anew."""

    def __init__(
        self,
        relay: str,
        held: Pass,
        pay: Callable[[], Awaitable[None]],
        unreached: Total,
        clock: Clock,
    ) -> None:
        link = Link(relay, held.room, "")
        super().__init__(link, "pass", held.noise_secret, False, lambda: None, clock)
        self._unreached = unreached
        self._pay = pay
        self._paid_after: SealedConnection | None = None
        self.users = 0
        self.idle: Timer | None = None
        self.staying = asyncio.create_task(self._stay())

    async def _connect(self) -> None:
        # Anyone can run a room that seats the gateway and drops it, over and over.
        if self._line is not self._paid_after:
            self._paid_after = self._line
            await self._pay()
        await super()._connect()

    def _is_final(self, dropped: Dropped) -> bool:
        if not (super()._is_final(dropped) or self._failures >= _RETRIES):
            return False
        if dropped.from_host and isinstance(dropped.error, Denied | Unauthenticated):
            dropped.error = bad_pass()
        elif isinstance(dropped.error, Restricted) and dropped.error.reason != "silent":
            dropped.error = Restricted("The way to the room is busy. Try again.", reason="busy")
        elif dropped.error.reason == "unreachable" and not dropped.from_host:
            self._unreached.inc()
            # The relay's address may be an inner one, which is not the caller's to know.
            dropped.error = NotFound(
                "The gateway cannot reach its relay. Try again, or tell its operator.",
                reason="no_relay",
            )
        else:
            dropped.error = offline()
        return True


class RoomConnections:
    def __init__(
        self,
        relay: str,
        limits: Limits,
        budgets: LocalRateLimits,
        registry: CollectorRegistry,
        clock: Clock,
    ) -> None:
        self._relay = relay
        self._limits = limits
        self._budgets = budgets
        self._clock = clock
        self._seats: dict[str, _Seat] = {}
        """By handle, the longest unused first."""
        self._staying: set[asyncio.Task[None]] = set()
        self._calls = Counter[str]()
        self._streams = Counter[str]()
        Gauge(
            "moothall_gateway_connections", "Sealed connections to rooms.", registry=registry
        ).set_function(lambda: len(self._staying))
        Gauge(
            "moothall_gateway_streams", "Streams from rooms that are open.", registry=registry
        ).set_function(self._streams.total)
        self._dials = Total("moothall_gateway_dials", "Connections begun.", registry=registry)
        self._unreached = Total(
            "moothall_gateway_relay_failures", "Times the relay did not answer.", registry=registry
        )

    @asynccontextmanager
    async def of(self, caller: Caller, *, streams: bool = False) -> AsyncIterator[Guest]:
        """The caller's room. What goes wrong inside the block is put as a pass's holder needs."""
        limits = self._limits
        with (
            _counted(self._calls, caller.origin.address, limits.calls_per_address, "address"),
            _counted(self._streams, caller.id if streams else "", limits.streams_per_pass, "pass"),
        ):
            seat = await self._seat(caller)
            seat.users += 1
            if seat.idle:
                seat.idle.cancel()
            try:
                yield seat
            except MoothallError as error:
                raise _for_the_holder(error) from None
            finally:
                seat.users -= 1
                if not seat.users and not seat.staying.done():
                    seat.idle = self._clock.call_later(
                        limits.idle_seconds, lambda: self._close(caller.id, seat)
                    )

    async def close(self) -> None:
        for handle, seat in list(self._seats.items()):
            self._close(handle, seat)
        await asyncio.gather(*self._staying, return_exceptions=True)

    async def _pay_for_dial(self, address: str) -> None:
        if not await self._budgets.spend(f"dials:{address}", self._limits.dials_per_address):
            raise Restricted(
                "This address has opened too many connections to rooms. Wait a little.",
                reason="too_fast",
            )

    async def _seat(self, caller: Caller) -> _Seat:
        handle = caller.id
        if self._live(handle) is None:
            await self._pay_for_dial(caller.origin.address)
        seat = self._live(handle) or self._dial(caller)
        self._seats.pop(handle, None)
        self._seats[handle] = seat
        return seat

    def _live(self, handle: str) -> _Seat | None:
        seat = self._seats.get(handle)
        return seat if seat and not seat.staying.done() else None

    def _dial(self, caller: Caller) -> _Seat:
        if len(self._seats) >= self._limits.connections:
            unused = next((each for each in self._seats.items() if not each[1].users), None)
            if unused is None:
                raise Restricted("The gateway is full. Try again later.", reason="busy")
            self._close(*unused)
        held = Pass.read(caller.origin.token, self._clock.now())
        pay = partial(self._pay_for_dial, caller.origin.address)
        seat = _Seat(self._relay, held, pay, self._unreached, self._clock)
        self._dials.inc()
        self._staying.add(seat.staying)
        seat.staying.add_done_callback(self._staying.discard)
        seat.staying.add_done_callback(lambda _: self._close(caller.id, seat))
        return seat

    def _close(self, handle: str, seat: _Seat) -> None:
        if self._seats.get(handle) is seat:
            del self._seats[handle]
        if seat.idle:
            seat.idle.cancel()
        seat.staying.cancel()


@contextmanager
def _counted(counts: Counter[str], name: str, limit: int, what: str) -> Iterator[None]:
    if name and counts[name] >= limit:
        raise Restricted(
            f"This {what} is already waiting on {limit} calls. End one first.", reason="too_many"
        )
    counts[name] += bool(name)
    try:
        yield
    finally:
        counts[name] -= bool(name)
        if not counts[name]:
            del counts[name]


def _for_the_holder(error: MoothallError) -> MoothallError:
    if isinstance(error, Unauthenticated) or error.reason in ("no_seat", "kicked", "banned"):
        return bad_pass()
    if error.reason in ("unreachable", "closed", "stopping"):
        return offline()
    if not _REASON.fullmatch(error.reason):
        # Anyone can run a room, and a reason goes into the operator's audit records.
        error.reason = ""
    return error
