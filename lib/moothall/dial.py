"""Opens a stream to a relay, for a host or for a guest."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import grpc
import httpx

from moothall.address import Address
from moothall.clock import Clock
from moothall.envelope import Envelope, merge_json
from moothall.errors import MoothallError, NotFound
from moothall.grpc_errors import from_status
from moothall.link import relay_url
from moothall.operations import Operations
from moothall.pipe import HEARTBEAT_SECONDS, SILENCE_SECONDS
from moothall.v1 import relay_pb2
from moothall.v1.error_pb2 import Error

RELAY = Operations(relay_pb2.DESCRIPTOR.services_by_name["RelayService"])
CONNECT_SECONDS = 10.0
_DESCRIPTION_BYTES = 16 << 10


def unreachable(relay: str) -> NotFound:
    return NotFound(
        f"The relay at {relay} does not answer. Check the address, and that the relay is running.",
        reason="unreachable",
    )


class RelayPipe:
    """A `Pipe` whose `receive` raises the reason when the stream ends."""

    def __init__(self, relay: str, call: Any, public_url: str) -> None:
        self.public_url = public_url
        """The relay's address for links."""
        self._relay = relay
        self._call = call

    async def send(self, message: bytes) -> None:
        # A failed write says nothing of why. The reader gets the status, and reports that.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await self._call.write(message)

    async def receive(self) -> bytes:
        try:
            message = await self._call.read()
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, unreachable(self._relay).message) from None
        if not isinstance(message, bytes):
            raise NotFound("The relay ended the connection. Try again.", reason="hung_up")
        return message

    async def finish(self) -> None:
        """Tell the relay that nothing more follows."""
        await self._call.done_writing()


class Pulse:
    """Sends heartbeats, and notices a connection that is open but dead."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._missed = 0

    def heard(self) -> None:
        self._missed = 0

    async def run(self, beat: Callable[[], None]) -> None:
        while self._missed * HEARTBEAT_SECONDS < SILENCE_SECONDS - HEARTBEAT_SECONDS:
            await self._clock.sleep(HEARTBEAT_SECONDS)
            self._missed += 1
            beat()
        raise NotFound("The connection has gone silent. Check the network.", reason="silent")


@asynccontextmanager
async def dial(relay: str, op: str) -> AsyncIterator[RelayPipe]:
    """Each stream has a channel of its own, so a reconnection never inherits a dead one."""
    described = await _describe(relay)
    target = str(
        Address(described.grpc_host or urlsplit(relay).hostname or "", described.grpc_port)
    )
    options = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", not _is_local(relay)),
    ]
    channel = (
        grpc.aio.secure_channel(f"dns:///{target}", grpc.ssl_channel_credentials(), options)
        if described.grpc_tls
        else grpc.aio.insecure_channel(f"dns:///{target}", options)
    )
    async with channel:
        yield RelayPipe(
            relay, channel.stream_stream(RELAY[op].path)(), relay_url(described.public_url or relay)
        )


def _is_local(relay: str) -> bool:
    """A proxy cannot reach this machine's loopback, whatever NO_PROXY says."""
    return Address(urlsplit(relay).hostname or "", 0).is_loopback


@cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than the request does."""
    return httpx.create_ssl_context()


async def _describe(relay: str) -> relay_pb2.DescribeRelayResponse:
    body = b""
    try:
        async with (
            httpx.AsyncClient(
                verify=_trust(), timeout=CONNECT_SECONDS, trust_env=not _is_local(relay)
            ) as client,
            client.stream("POST", f"{relay}/io", json={"op": "relay.describe"}) as response,
        ):
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > _DESCRIPTION_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, ValueError):
        raise unreachable(relay) from None
    try:
        reply = Envelope.parse(body).fields
        if "error" not in reply:
            described = relay_pb2.DescribeRelayResponse()
            return merge_json(described, reply["output"], ignore_unknown=True)
        error = merge_json(Error(), reply["error"], ignore_unknown=True)
    except (MoothallError, KeyError, ValueError):
        raise NotFound(
            f"{relay} answers, but not as a Moothall relay. Check the address.",
            reason="unreachable",
        ) from None
    raise MoothallError.from_proto(error)
