"""The dialling end of a two-way stream, over gRPC or a WebSocket."""

import asyncio
import os
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import grpc
import httpx
from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from moothall.address import Address
from moothall.errors import Invalid, MoothallError, NotFound
from moothall.transport.envelope import Envelope, merge_json
from moothall.transport.grpc_errors import from_status
from moothall.v1.error_pb2 import Error


def trust() -> ssl.SSLContext:
    """The usual certificate authorities, or those in `SSL_CERT_FILE`."""
    return _trust(os.environ.get("SSL_CERT_FILE"))


@cache
def _trust(file: str | None) -> ssl.SSLContext:
    # Loading the certificates takes longer than a request does.
    try:
        return httpx.create_ssl_context()
    except OSError:
        raise Invalid(f"SSL_CERT_FILE names {file}, which holds no PEM certificates.") from None


def grpc_channel(target: Address, *, tls: bool, proxy: bool, name: str = "") -> grpc.aio.Channel:
    """A channel that shares no connection, so that a reconnection never inherits a dead one."""
    options: list[tuple[str, Any]] = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", proxy),
    ]
    if not tls:
        return grpc.aio.insecure_channel(f"dns:///{target}", options)
    if name:
        options.append(("grpc.ssl_target_name_override", name))
    roots = os.environ.get("SSL_CERT_FILE")
    credentials = grpc.ssl_channel_credentials(Path(roots).read_bytes() if roots else None)
    return grpc.aio.secure_channel(f"dns:///{target}", credentials, options)


def error_in(envelope: Envelope) -> MoothallError:
    """Raises `ValueError` if the envelope holds none."""
    error = merge_json(Error(), envelope.fields.get("error", ""), ignore_unknown=True)
    if not error.type:
        raise ValueError("not an error")
    return MoothallError.from_proto(error)


def _hung_up() -> NotFound:
    return NotFound("The connection was lost.", reason="hung_up")


class RelayPipe(ABC):
    """A `Pipe` whose `receive` raises the reason when the stream ends.

    A failed `send` says nothing of why, so it is silent and leaves that to the reader.
    """

    public_url = ""
    """The relay's address for links."""

    @abstractmethod
    async def send(self, message: bytes) -> None: ...

    @abstractmethod
    async def receive(self) -> bytes: ...

    @abstractmethod
    async def finish(self) -> None:
        """Say that nothing more follows."""


class GrpcPipe(RelayPipe):
    def __init__(self, channel: grpc.aio.Channel, path: str, token: str) -> None:
        method: Any = channel.stream_stream(path)
        self._call = method(metadata=[("authorization", f"Bearer {token}")] if token else None)

    async def send(self, message: bytes) -> None:
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await self._call.write(message)

    async def receive(self) -> bytes:
        try:
            message = await self._call.read()
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, _hung_up()) from None
        if not isinstance(message, bytes):
            raise _hung_up()
        return message

    async def finish(self) -> None:
        await self._call.done_writing()


class WebSocketPipe(RelayPipe):
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def send(self, message: bytes) -> None:
        with suppress(ConnectionClosed):
            await self._socket.send(message)

    async def receive(self) -> bytes:
        try:
            message = await self._socket.recv()
            if isinstance(message, bytes):
                return message
            error = error_in(Envelope.parse(message.encode()))
        except (ConnectionClosed, MoothallError, ValueError):
            raise _hung_up() from None
        raise error

    async def finish(self) -> None:
        await self._socket.close()
