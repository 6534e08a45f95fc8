"""The dialling end of a two-way stream, and its gRPC form. `dial.py` has the WebSocket form."""

import asyncio
import os
import ssl
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import grpc

from moothall.address import Address
from moothall.errors import Invalid, NotFound
from moothall.transport.grpc_errors import from_status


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


def hung_up() -> NotFound:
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
    """A two-way stream over gRPC."""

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
            raise from_status(failure, hung_up()) from None
        if not isinstance(message, bytes):
            raise hung_up()
        return message

    async def finish(self) -> None:
        await self._call.done_writing()


def trust() -> ssl.SSLContext:
    """The usual certificate authorities, or those in `SSL_CERT_FILE`."""
    return _trust(os.environ.get("SSL_CERT_FILE"))


@cache
def _trust(file: str | None) -> ssl.SSLContext:
    """Cached, since loading the certificates takes longer than a request does."""
    import httpx  # Here, so that a relay does not load it.

    try:
        return httpx.create_ssl_context()
    except OSError:
        raise Invalid(f"SSL_CERT_FILE names {file}, which holds no PEM certificates.") from None
