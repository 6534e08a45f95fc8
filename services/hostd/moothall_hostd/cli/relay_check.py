"""Finds whether a relay would take a room, without opening one."""

import asyncio

import uvloop

from moothall.errors import Unauthenticated
from moothall.link import relay_url
from moothall.sealed.identity import RoomIdentity
from moothall.transport.client_pipes import GrpcPipe
from moothall.transport.dial import CONNECT_SECONDS, dial, unreachable
from moothall.v1.relay_pb2 import HostRequest
from moothall_hostd.config import checked_token


def try_relay(address: str, token: str) -> str:
    """Raises what `moothall host` would meet there."""
    checked_token(token)
    relay = relay_url(address)
    try:
        way = uvloop.run(_until_challenged(relay, token))
    except TimeoutError:
        raise unreachable(relay) from None
    except Unauthenticated as error:
        problem = f"refuses this host token ({error.reason})" if token else "needs a host token"
        raise Unauthenticated(
            f"{relay} {problem}. Get one from its operator, and set MOOTHALL_RELAY_TOKEN."
        ) from None
    verdict = "accepts the host token" if token else "needs no host token"
    return f"{relay} answers by {way}, and {verdict}."


async def _until_challenged(relay: str, token: str) -> str:
    """The challenge comes once the token has passed. Left unanswered, it opens no room."""
    async with asyncio.timeout(CONNECT_SECONDS), dial(relay, "relay.host", token) as pipe:
        await pipe.send(HostRequest(keys=RoomIdentity().keys).SerializeToString())
        await pipe.receive()
        return "gRPC" if isinstance(pipe, GrpcPipe) else "WebSocket, as gRPC does not get through"
