"""A reverse proxy that serves a relay under a path, and can lose what passes through it."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

from support.clients.browser import LAN_NAME

PREFIX = "/under/a/path"


class Proxy:
    def __init__(self, relay):
        self.loses_replies = False
        """Until the next `cut`, nothing from the relay gets through."""
        self._port = urlsplit(relay.url).port
        self._writers = []
        self._tasks = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://{LAN_NAME}:{self._server.sockets[0].getsockname()[1]}{PREFIX}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._tasks)

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()
        self.loses_replies = False

    async def _serve(self, reader, writer):
        self._tasks.append(asyncio.current_task())
        self._writers.append(writer)
        with suppress(OSError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            if head.startswith(f"GET {PREFIX}/".encode()):
                answers, onward = await asyncio.open_connection("127.0.0.1", self._port)
                self._writers.append(onward)
                # One request to a connection, so that each has its path rewritten.
                head = head.replace(b"Connection: keep-alive", b"Connection: close")
                onward.write(head.replace(PREFIX.encode(), b"", 1))
                await asyncio.gather(
                    _copy(reader, onward, lambda: False),
                    _copy(answers, writer, lambda: self.loses_replies),
                )
        writer.close()


async def _copy(reader, writer, loses):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            if not loses():
                writer.write(data)
                await writer.drain()
    writer.close()
