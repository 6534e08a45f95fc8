"""One command's HTTP proxy: tunnels for CONNECT, and one plain request to a connection."""

import asyncio
import os
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from http import HTTPStatus

import h11
import structlog

from moothall.cancellation import forever, in_background, race
from moothall.errors import Denied, Invalid, MoothallError
from moothall_hostd.policy.destination import Destination
from moothall_hostd.sandbox.network.dialer import Dialer, Streams
from moothall_hostd.sandbox.network.gate import Gate
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.sandbox.network.project_names import ProjectNames

MAX_CONNECTIONS = 64
MAX_HEAD_BYTES = 64 << 10
_HEAD_SECONDS = 30
_RETRY_SECONDS = 1
_CHUNK_BYTES = 64 << 10
_MAX_NOTES = 5
_URL = re.compile(r"http://([^/?#]*)/?([^#]*)", re.IGNORECASE)
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection"}
_log = structlog.get_logger()


@dataclass(frozen=True)
class Network:
    """What all of a room's commands share: the project's names, and the way out."""

    project: ProjectNames
    dialer: Dialer


class _Peer:
    """One side of an exchange in HTTP/1.1."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], streams: Streams) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=MAX_HEAD_BYTES)
        self.reader, self.writer = streams

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_CHUNK_BYTES))
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()


class Proxy:
    """Serves one command, so that what its gate allows is of no use to any other."""

    def __init__(self, gate: Gate, dialer: Dialer) -> None:
        self._gate, self._dialer = gate, dialer
        self._failures: dict[Destination, str] = {}

    @property
    def notes(self) -> list[str]:
        """For the model, since few programs print what a proxy says."""
        return [f"Not connected to {name}. {why}" for name, why in self._failures.items()]

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[ProxyLink]:
        """Every connection ends with the block, and so does any card that one waits on."""
        with closing(ProxyLink()) as link:
            async with in_background(self._accept(link)):
                yield link

    async def _accept(self, link: ProxyLink) -> None:
        # Connections over the limit wait in the kernel's queue.
        places = asyncio.Semaphore(MAX_CONNECTIONS)
        async with asyncio.TaskGroup() as connections:
            while await places.acquire():
                try:
                    accepted = await link.accept()
                except OSError:  # Such as too many open files.
                    places.release()
                    await asyncio.sleep(_RETRY_SECONDS)
                    continue
                task = connections.create_task(self._serve(accepted))
                task.add_done_callback(lambda _: places.release())

    async def _serve(self, accepted: socket.socket) -> None:
        try:
            with suppress(OSError, h11.ProtocolError):
                async with _closing(await asyncio.open_connection(sock=accepted)) as streams:
                    await self._answer(_Peer(h11.SERVER, streams))
        except Exception:
            _log.exception("the proxy failed on a connection")

    async def _answer(self, client: _Peer) -> None:
        try:
            async with asyncio.timeout(_HEAD_SECONDS):
                request = await client.receive()
            if not isinstance(request, h11.Request):
                return
            destination, onward = _route(request)
        except h11.RemoteProtocolError as error:
            await _refuse(client, error.error_status_hint, "That is not an HTTP request.")
            return
        except Invalid as error:
            await _refuse(client, HTTPStatus.BAD_REQUEST, error.message)
            return
        await race(self._carry(client, destination, onward), self._gate.until_revoked(destination))

    async def _carry(self, client: _Peer, to: Destination, onward: h11.Request | None) -> None:
        try:
            server = await self._dialer.open(to, "http" if onward else "https", self._gate)
        except (MoothallError, OSError) as error:
            why = _explained(error)
            if len(self._failures) < _MAX_NOTES:
                self._failures[to] = why
            status = HTTPStatus.FORBIDDEN if isinstance(error, Denied) else HTTPStatus.BAD_GATEWAY
            await _refuse(client, status, f"Not connected to {to}. {why}")
            return
        self._failures.pop(to, None)
        async with _closing(server):
            if onward:
                await _forward(client, onward, _Peer(h11.CLIENT, server))
                return
            await _tunnel(client, server)


def _route(request: h11.Request) -> tuple[Destination, h11.Request | None]:
    """Where it goes, and the request to send there, unless it asks for a tunnel."""
    target = request.target.decode("latin-1")
    if request.method == b"CONNECT":
        return Destination.parse(target), None
    if not (url := _URL.fullmatch(target)):
        raise Invalid("This is a proxy. Ask it for an http:// URL, or use CONNECT.")
    destination = Destination.parse(url[1], default_port=80)
    # A server may hold many sites, and only the one in the URL was allowed.
    headers = [header for header in _end_to_end(request) if header[0].lower() != b"host"]
    headers.insert(0, (b"Host", url[1].encode()))
    return destination, h11.Request(method=request.method, target=f"/{url[2]}", headers=headers)


async def _tunnel(client: _Peer, server: Streams) -> None:
    await client.receive()  # The end of the request.
    await client.send(h11.Response(status_code=HTTPStatus.OK, reason="OK", headers=[]))
    reader, writer = server
    writer.write(client.http.trailing_data[0])

    async def send() -> None:
        await _copy(client.reader, writer)
        if writer.can_write_eof():
            writer.write_eof()
        await forever()

    await race(send(), _copy(reader, client.writer))


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        writer.write(data)
        await writer.drain()


async def _forward(client: _Peer, request: h11.Request, server: _Peer) -> None:
    async def send() -> None:
        await server.send(request)
        await _copy_message(client, server)
        # A client that has gone must not keep its place until the server answers.
        while await client.reader.read(_CHUNK_BYTES):
            pass

    await race(send(), _copy_message(server, client))


async def _copy_message(source: _Peer, sink: _Peer) -> None:
    while True:
        match event := await source.receive():
            case h11.Response() | h11.InformationalResponse():
                status, reason, headers = event.status_code, event.reason, _end_to_end(event)
                await sink.send(type(event)(status_code=status, reason=reason, headers=headers))
            case h11.Data():
                await sink.send(event)
            case _:
                await sink.send(h11.EndOfMessage())
                return


def _end_to_end(
    head: h11.Request | h11.Response | h11.InformationalResponse,
) -> list[tuple[bytes, bytes]]:
    kept = [header for header in head.headers.raw_items() if header[0].lower() not in _HOP_BY_HOP]
    return [*kept, (b"Connection", b"close")]


async def _refuse(client: _Peer, status: int, why: str) -> None:
    body = f"Moothall's sandbox: {why}\n".encode()
    headers = [("Connection", "close"), ("Content-Length", str(len(body)))]
    reason = HTTPStatus(status).phrase
    await client.send(h11.Response(status_code=status, reason=reason, headers=headers))
    await client.send(h11.Data(body))


def _explained(error: MoothallError | OSError) -> str:
    if isinstance(error, MoothallError):
        return error.message
    if isinstance(error, TimeoutError):
        return "It did not answer in time."
    return f"{os.strerror(error.errno) if error.errno else error}."


@asynccontextmanager
async def _closing(streams: Streams) -> AsyncIterator[Streams]:
    """What is still to be sent goes first, unless the block was cut short."""
    writer = streams[1]
    try:
        yield streams
        writer.close()
        async with asyncio.timeout(_HEAD_SECONDS):
            await writer.wait_closed()
    finally:
        writer.transport.abort()
