"""A WebSocket as a way to the checkpoint, for two-way streams: `/ws/OPERATION`.

Binary messages are the same as over gRPC. A text message is an error envelope, and is the last.
"""

import asyncio
import json
from contextlib import suppress

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_http import origin_of
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import Malformed, MoothallError, NotFound
from moothall.transport.envelope import error_json

SEND_NOW = "moothall.send_now"
"""The key under which the server puts an `EagerPipe`'s `send_now` in a WebSocket's ASGI scope."""
_CLOSE_SECONDS = 30
# Starlette and uvicorn raise RuntimeError for a send after the peer's close.
_GONE = (WebSocketDisconnect, RuntimeError)


class _SocketPipe:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self.send_now = socket.scope[SEND_NOW]

    async def send(self, message: bytes) -> None:
        try:
            await self._socket.send_bytes(message)
        except _GONE:
            raise NotFound("The client has gone.", reason="hung_up") from None

    async def receive(self) -> bytes | None:
        message = await self._socket.receive()
        if message["type"] == "websocket.disconnect":
            return None
        if not isinstance(data := message.get("bytes"), bytes):
            raise Malformed("Messages are protobuf. Send them as binary.", reason="malformed_frame")
        return data


def websocket_route(
    checkpoint: Checkpoint, proxies: Networks = (), only: str = ""
) -> WebSocketRoute:
    """The route to every two-way operation, or to `only` that one."""

    async def stream(socket: WebSocket) -> None:
        with suppress(*_GONE, TimeoutError):
            await socket.accept()
            try:
                origin = origin_of(socket, "websocket", proxies)
                await checkpoint.duplex(
                    only or socket.path_params["op"], _SocketPipe(socket), origin
                )
            except MoothallError as error:
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await socket.send_text(json.dumps(error_json(None, error)))
            async with asyncio.timeout(_CLOSE_SECONDS):
                await socket.close()

    return WebSocketRoute(f"/ws/{only}" if only else "/ws/{op}", stream)
