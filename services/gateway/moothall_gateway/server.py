"""Starts a gateway replica."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace

from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.server.service import Service, ServiceSettings
from moothall_gateway.a2a.card import card_route
from moothall_gateway.a2a.over_grpc import grpc_services
from moothall_gateway.a2a.over_http import http_route
from moothall_gateway.handlers import Handlers
from moothall_gateway.over_mcp import mcp_route
from moothall_gateway.roles import AUDIENCE, GATEWAY, ROLES, PassTokens
from moothall_gateway.room_connections import Limits, RoomConnections


@dataclass(frozen=True, kw_only=True)
class GatewaySettings(ServiceSettings):
    """A gateway's settings."""

    relay: str
    """The one address that the gateway dials. A pass names none."""
    limits: Limits = field(default_factory=Limits)


@asynccontextmanager
async def serve_gateway(
    settings: GatewaySettings, audit: Callable[[str], object], clock: Clock = SYSTEM_CLOCK
) -> AsyncIterator[Service]:
    # Anyone can mint passes for a room of their own, so the address's limit applies to a pass too.
    rates = replace(settings.rates, always_by_address=True)
    settings = replace(settings, rates=rates, keys=None, revoked=None)
    tokens = PassTokens(AUDIENCE, clock)
    service = Service(AUDIENCE, GATEWAY, ROLES, settings, audit, clock, tokens=tokens)
    rooms = RoomConnections(service, settings.relay, settings.limits, clock)
    async with aclosing(rooms), mcp_route(service) as mcp:
        routes = [card_route(service), http_route(service), mcp]
        async with service.serving([Handlers(rooms, clock)], routes, grpc_services(service)):
            yield service
