"""Starts a relay node."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from moothall.address import Address
from moothall.checkpoint.budgets import Rates
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_http import io_route
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.dial import RELAY
from moothall.serving import serve_grpc, serve_http
from moothall_relay.limits import Limits
from moothall_relay.service import ROLES, RelayService


@dataclass(frozen=True)
class RelaySettings:
    http: Address
    grpc: Address
    public_url: str = ""
    proxies: Networks = ()
    limits: Limits = field(default_factory=Limits)
    rates: Rates = field(default_factory=Rates)
    only_room: str | None = None
    """For the relay that a host starts for itself, which strangers must not use."""


@dataclass(frozen=True)
class Listening:
    http: Address
    grpc: Address


async def _link_page(_: Request) -> Response:
    return PlainTextResponse(
        "This is a link to a Moothall room. To join, run this with the whole link:\n\n"
        "    moothall join 'LINK'\n"
    )


@asynccontextmanager
async def serve_relay(
    settings: RelaySettings, audit: Callable[[str], object], clock: Clock = SYSTEM_CLOCK
) -> AsyncIterator[Listening]:
    registry = CollectorRegistry()
    service = RelayService(settings.limits, clock, registry, settings.only_room)
    checkpoint = Checkpoint(
        RELAY,
        ROLES,
        tokens=Tokens("relay", clock),
        audit=audit,
        registry=registry,
        clock=clock,
        rates=settings.rates,
    )
    checkpoint.bind(service)
    routes = [io_route(checkpoint, settings.proxies), Route("/r/{room}", _link_page)]
    async with serve_grpc(checkpoint, settings.grpc, proxies=settings.proxies) as grpc:
        assert grpc
        service.description.grpc_port = grpc.port
        async with serve_http(settings.http, routes, registry, None) as http:
            # A port of 0 stands for the one that the server got.
            service.description.public_url = re.sub(r":0$", f":{http.port}", settings.public_url)
            yield Listening(http, grpc)
