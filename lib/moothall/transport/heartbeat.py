"""Heartbeats, which notice a connection that is open but dead, and keep proxies from closing it."""

from collections.abc import Callable
from typing import NoReturn

from moothall.clock import Clock
from moothall.errors import NotFound
from moothall.transport.pipe import HEARTBEAT_SECONDS

_MISSED = 3


class HeartbeatTimer:
    """Sends heartbeats, and raises once the other end has missed three."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._missed = 0

    def heard(self) -> None:
        self._missed = 0

    async def run(self, beat: Callable[[], None]) -> NoReturn:
        while self._missed < _MISSED:
            await self._clock.sleep(HEARTBEAT_SECONDS)
            self._missed += 1
            beat()
        raise NotFound("The connection has gone silent. Check the network.", reason="silent")
