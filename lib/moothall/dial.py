"""Opens a stream to a relay, for a host or a guest: by gRPC if it can, or else by WebSocket."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import grpc
import httpx
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from socksio import SOCKSError
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from moothall.address import Address
from moothall.client_pipes import GrpcPipe, RelayPipe, WebSocketPipe, error_in, grpc_channel, trust
from moothall.envelope import Envelope, merge_json
from moothall.errors import MoothallError, NotFound
from moothall.link import relay_url
from moothall.operations import Operations
from moothall.pipe import MAX_MESSAGE_BYTES
from moothall.v1 import relay_pb2

RELAY = Operations(relay_pb2.DESCRIPTOR.services_by_name["RelayService"])
CONNECT_SECONDS = 10.0
MOVING = ("draining", "hung_up", "host_left", "no_room", "node_unreachable")
"""Reasons that a relay gives while a room moves between nodes, so even a first try is repeated."""
_GRPC_SECONDS = 3.0
_DESCRIPTION_BYTES = 16 << 10
_PLAIN = {"accept-encoding": "identity"}


def unreachable(relay: str) -> NotFound:
    return NotFound(
        f"The relay at {relay} does not answer. Check the address, any proxy variables, and that "
        "the relay is running.",
        reason="unreachable",
    )


@asynccontextmanager
async def dial(relay: str, op: str, token: str = "") -> AsyncIterator[RelayPipe]:
    described = await _describe(relay)
    async with AsyncExitStack() as stack:
        pipe = await _by_grpc(stack, relay, described, op, token)
        pipe = pipe or await _by_websocket(stack, relay, op, token)
        pipe.public_url = relay_url(described.public_url or relay)
        yield pipe


def _may_use_proxy(relay: str) -> bool:
    """A proxy cannot reach this machine's loopback, whatever NO_PROXY says."""
    return not Address(urlsplit(relay).hostname or "", 0).is_loopback


async def _by_grpc(
    stack: AsyncExitStack,
    relay: str,
    described: relay_pb2.DescribeRelayResponse,
    op: str,
    token: str,
) -> RelayPipe | None:
    # Someone who asked for TLS is never led to a port without it.
    if relay.startswith("https:") and not described.grpc_tls:
        return None
    target = Address(described.grpc_host or urlsplit(relay).hostname or "", described.grpc_port)
    channel = grpc_channel(target, tls=described.grpc_tls, proxy=_may_use_proxy(relay))
    await stack.enter_async_context(channel)
    try:
        # A call and not just a connection, since a proxy may accept one and then drop gRPC.
        stub: Any = HealthStub(channel)
        health = await stub.Check(HealthCheckRequest(), timeout=_GRPC_SECONDS)
        if health and health.status == HealthCheckResponse.SERVING:
            return GrpcPipe(channel, RELAY[op].path, token)
    except grpc.aio.AioRpcError:
        pass
    await channel.close()
    return None


async def _by_websocket(stack: AsyncExitStack, relay: str, op: str, token: str) -> RelayPipe:
    try:
        socket = await connect(
            f"ws{relay.removeprefix('http')}/ws/{op}",
            additional_headers={"authorization": f"Bearer {token}"} if token else None,
            ssl=trust() if relay.startswith("https:") else None,
            proxy=True if _may_use_proxy(relay) else None,
            compression=None,
            max_size=MAX_MESSAGE_BYTES,
            ping_interval=None,
            close_timeout=1,
        )
    except (OSError, WebSocketException, ValueError):
        raise unreachable(relay) from None
    stack.callback(socket.transport.abort)
    return WebSocketPipe(socket)


async def _describe(relay: str) -> relay_pb2.DescribeRelayResponse:
    body, proxy = b"", _may_use_proxy(relay)
    try:
        async with (
            httpx.AsyncClient(verify=trust(), timeout=CONNECT_SECONDS, trust_env=proxy) as client,
            client.stream(
                "POST", f"{relay}/io", json={"op": "relay.describe"}, headers=_PLAIN
            ) as response,
        ):
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > _DESCRIPTION_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, SOCKSError, ValueError):
        raise unreachable(relay) from None
    try:
        reply = Envelope.parse(body)
        if "output" in reply.fields:
            described = relay_pb2.DescribeRelayResponse()
            return merge_json(described, reply.fields["output"], ignore_unknown=True)
        error = error_in(reply)
    except (MoothallError, ValueError):
        raise NotFound(
            f"{relay} answers, but not as a Moothall relay. Check the address.",
            reason="unreachable",
        ) from None
    raise error
