"""Reaches a service by its HTTP address. A stream goes by gRPC if it can, or else by WebSocket."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import grpc
import httpx
from google.protobuf.message import Message
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from socksio import SOCKSError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from moothall.address import Address, is_loopback_url
from moothall.errors import MoothallError, NotFound
from moothall.link import relay_url
from moothall.transport.client_pipes import GrpcPipe, RelayPipe, grpc_channel, hung_up, trust
from moothall.transport.envelope import MAX_ENVELOPE_BYTES, Envelope, merge_json
from moothall.transport.operations import RELAY, Operations
from moothall.transport.pipe import MAX_MESSAGE_BYTES
from moothall.v1.error_pb2 import Error

CONNECT_SECONDS = 10.0
MOVING = ("draining", "hung_up", "host_left", "no_room", "node_unreachable")
"""Reasons that a relay gives while a room moves between nodes, so even a first try is repeated."""
_GRPC_SECONDS = 3.0


@dataclass(frozen=True)
class Server:
    """A service to dial: its kind, its HTTP address and its operations."""

    kind: str
    """Which service it is. It has the operation `KIND.describe`."""
    url: str
    operations: Operations

    @property
    def may_use_proxy(self) -> bool:
        """A proxy cannot reach this machine's loopback, whatever NO_PROXY says."""
        return not is_loopback_url(self.url)

    def unreachable(self) -> NotFound:
        return NotFound(
            f"The {self.kind} at {self.url} does not answer. Check the address, any proxy "
            f"variables, and that the {self.kind} is running.",
            reason="unreachable",
        )


def unreachable(relay: str) -> NotFound:
    return Server("relay", relay, RELAY).unreachable()


def dial(relay: str, op: str, token: str = "") -> AbstractAsyncContextManager[RelayPipe]:
    return open_stream(Server("relay", relay, RELAY), op, token)


@asynccontextmanager
async def open_stream(server: Server, op: str, token: str) -> AsyncIterator[RelayPipe]:
    described: Any = await post(server, f"{server.kind}.describe", {})
    async with AsyncExitStack() as stack:
        pipe = await _by_grpc(stack, server, described, op, token)
        pipe = pipe or await _by_websocket(stack, server, op, token)
        pipe.public_url = relay_url(described.public_url or server.url)
        yield pipe


async def post(server: Server, op: str, given: Mapping[str, Any], token: str = "") -> Message:
    """One call by `POST /io`."""
    operation, body = server.operations[op], bytearray()
    headers = {"accept-encoding": "identity"} | (_bearer(token) or {})
    waits = httpx.Timeout(operation.timeout_seconds, connect=CONNECT_SECONDS)
    # Certificates take 35 ms to load, so plain HTTP gets a context that trusts nobody.
    tls = trust() if server.url.startswith("https:") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        async with (
            asyncio.timeout(CONNECT_SECONDS + operation.timeout_seconds),
            httpx.AsyncClient(verify=tls, timeout=waits, trust_env=server.may_use_proxy) as client,
            client.stream(
                "POST", f"{server.url}/io", json={"op": op, "input": given}, headers=headers
            ) as response,
        ):
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_ENVELOPE_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, SOCKSError, ValueError, TimeoutError) as failure:
        raise _untrusted(server, failure) or server.unreachable() from None
    stranger = NotFound(
        f"{server.url} answers, but not as a Moothall {server.kind}. Check the address.",
        reason="unreachable",
    )
    try:
        reply = Envelope.parse(bytes(body))
        if "output" in reply.fields:
            return merge_json(operation.response(), reply.fields["output"], ignore_unknown=True)
        error = error_in(reply)
    except (MoothallError, ValueError):
        raise stranger from None
    raise stranger if error.reason == "unknown_operation" else error


class UntrustedCertificate(NotFound):
    """The server answered, but its certificate does not prove that it is the one named."""


def _untrusted(server: Server, failure: BaseException | None) -> NotFound | None:
    """The error to give if the server's certificate is what caused this failure."""
    while failure and not isinstance(failure, ssl.SSLCertVerificationError):
        failure = failure.__cause__ or failure.__context__
    if not isinstance(failure, ssl.SSLCertVerificationError):
        return None
    return UntrustedCertificate(
        f"The certificate of the {server.kind} at {server.url} is not trusted "
        f"({failure.verify_message}). If a private authority issued it, set SSL_CERT_FILE to "
        "that authority's PEM file.",
        reason="unreachable",
    )


def _bearer(token: str) -> dict[str, str] | None:
    return {"authorization": f"Bearer {token}"} if token else None


async def _by_grpc(
    stack: AsyncExitStack, server: Server, described: Any, op: str, token: str
) -> RelayPipe | None:
    if not described.grpc_port:
        return None
    # An https address must never fall back to a gRPC port without TLS.
    if server.url.startswith("https:") and not described.grpc_tls:
        return None
    target = Address(
        described.grpc_host or urlsplit(server.url).hostname or "", described.grpc_port
    )
    channel = grpc_channel(target, tls=described.grpc_tls, proxy=server.may_use_proxy)
    await stack.enter_async_context(channel)
    try:
        # A call and not just a connection, since a proxy may accept one and then drop gRPC.
        stub: Any = HealthStub(channel)
        health = await stub.Check(HealthCheckRequest(), timeout=_GRPC_SECONDS)
        if health and health.status == HealthCheckResponse.SERVING:
            return GrpcPipe(channel, server.operations[op].path, token)
    except grpc.aio.AioRpcError:
        pass
    await channel.close()
    return None


async def _by_websocket(stack: AsyncExitStack, server: Server, op: str, token: str) -> RelayPipe:
    try:
        socket = await connect(
            f"ws{server.url.removeprefix('http')}/ws/{op}",
            additional_headers=_bearer(token),
            ssl=trust() if server.url.startswith("https:") else None,
            proxy=True if server.may_use_proxy else None,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            ping_interval=None,
            close_timeout=1,
        )
    except (OSError, WebSocketException, ValueError):
        raise server.unreachable() from None
    stack.callback(socket.transport.abort)
    return WebSocketPipe(socket)


def error_in(envelope: Envelope) -> MoothallError:
    """Raises `ValueError` if the envelope holds none."""
    error = merge_json(Error(), envelope.fields.get("error", ""), ignore_unknown=True)
    if not error.type:
        raise ValueError("not an error")
    return MoothallError.from_proto(error)


class WebSocketPipe(RelayPipe):
    """A two-way stream over a WebSocket."""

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
            raise hung_up() from None
        raise error

    async def finish(self) -> None:
        await self._socket.close()
