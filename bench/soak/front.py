"""A way to a relay node on which gRPC is blocked, so that the SDK falls back to its WebSocket."""

import asyncio
import json
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit


@asynccontextmanager
async def without_grpc(relay: str) -> AsyncIterator[str]:
    """Its address. It answers `relay.describe` with a port that refuses, and passes on the rest."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            if length := re.search(rb"(?i)content-length: (\d+)", head):
                await reader.readexactly(int(length[1]))
                body = json.dumps({"output": {"grpc_port": refusing.getsockname()[1]}}).encode()
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
                return
            answers, onward = await asyncio.open_connection("127.0.0.1", urlsplit(relay).port)
            onward.write(head)
            await asyncio.gather(_copy(reader, onward), _copy(answers, writer))

    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
            yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
