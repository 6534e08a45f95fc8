"""Time and rate limits that uvicorn lacks, without which a peer could hold a socket for ever."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import Frame
from websockets.protocol import State

from moothall.checkpoint.over_websocket import SEND_NOW
from moothall.checkpoint.rate_limits import Bucket
from moothall.clock import Clock, Timer

STALL_SECONDS = 15.0
"""For a request's head to arrive, and for what is still unsent to be read."""
_SMALL_FRAGMENT_BYTES = 1024


class HttpSocket(H11Protocol):
    """An HTTP connection that is dropped if its peer stalls."""

    _timer: Timer

    def __init__(self, *, clock: Clock, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._clock = clock

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self._clock.call_later(STALL_SECONDS, self._check)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._timer = self._clock.call_later(STALL_SECONDS, self._check)
        super().on_response_complete()

    def handle_websocket_upgrade(self, event: Any) -> None:
        self._timer.cancel()
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _check(self) -> None:
        if self.cycle and not self.cycle.response_complete and not self.flow.write_paused:
            self._timer = self._clock.call_later(STALL_SECONDS, self._check)
        else:
            self.transport.abort()


class WebSocket(WebSocketsSansIOProtocol):
    """A WebSocket that can send without waiting, and limits the frames that no handler sees."""

    def __init__(self, *, clock: Clock, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._clock = clock
        self._control_frames = Bucket(burst=100, per_second=10)

    async def run_asgi(self) -> None:
        scope: Any = self.scope
        scope[SEND_NOW] = self._send_now
        await super().run_asgi()

    def _send_now(self, message: bytes) -> bool:
        is_open = self.conn.state is State.OPEN and not self.transport.is_closing()
        if not (is_open and self.writable.is_set()):
            return False
        self.conn.send_binary(message)
        self.transport.write(b"".join(self.conn.data_to_send()))
        return True

    def handle_ping(self) -> None:
        if self._within_limit():
            super().handle_ping()

    def handle_pong(self, event: Frame) -> None:
        self._within_limit()

    def handle_cont(self, event: Frame) -> None:
        if event.fin or len(event.data) >= _SMALL_FRAGMENT_BYTES or self._within_limit():
            super().handle_cont(event)

    def on_task_complete(self, task: asyncio.Task[None]) -> None:
        super().on_task_complete(task)
        # A graceful close waits for a frozen reader to take what is left.
        if not self.disconnected:
            self._clock.call_later(STALL_SECONDS, self.transport.abort)

    def _within_limit(self) -> bool:
        if not (within := self._control_frames.take(1, self._clock.now())):
            self.transport.abort()
        return within
