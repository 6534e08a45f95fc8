"""Finds whether a relay would take a room, without opening one."""

import asyncio
import re

import uvloop

from moothall.errors import Invalid, Unauthenticated
from moothall.link import relay_url
from moothall.sealed.identity import RoomIdentity
from moothall.transport.client_pipes import GrpcPipe
from moothall.transport.dial import CONNECT_SECONDS, dial, unreachable
from moothall.v1.relay_pb2 import HostRequest


def try_relay(address: str, token: str) -> str:
    """Raises what `moothall host` would meet there."""
    if not re.fullmatch(r"[\w.-]*", token, re.ASCII):
        raise Invalid("--relay-token holds characters that no token has. Paste it again.")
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
    terms = "accepts the host token" if token else "needs no host token"
    return f"{relay} answers by {way}, and {terms}."


async def _until_challenged(relay: str, token: str) -> str:
    """The challenge comes once the token has passed. Left unanswered, it opens no room."""
    async with asyncio.timeout(CONNECT_SECONDS), dial(relay, "relay.host", token) as pipe:
        await pipe.send(HostRequest(keys=RoomIdentity().keys).SerializeToString())
        await pipe.receive()
        return "gRPC" if isinstance(pipe, GrpcPipe) else "WebSocket, as gRPC does not get through"
