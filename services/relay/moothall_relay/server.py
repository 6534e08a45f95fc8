"""Starts a relay node."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import grpc
from prometheus_client import Gauge

from moothall.address import Address
from moothall.checkpoint.tokens import DAY
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Invalid
from moothall.server.service import Service, ServiceSettings
from moothall.transport.client_pipes import grpc_channel
from moothall.transport.operations import RELAY
from moothall.v1.relay_pb2 import DescribeRelayResponse
from moothall_relay.leases import Leases
from moothall_relay.limits import Limits
from moothall_relay.page import page_routes
from moothall_relay.roles import AUDIENCE, NODE, ROLES, ROLES_WITH_HOST_TOKENS
from moothall_relay.router import Router
from moothall_relay.service import RelayService
from moothall_relay.stream_metrics import StreamMetrics

_NODE_RATE = 1_000_000


@dataclass(frozen=True)
class RelaySettings(ServiceSettings):
    """A relay's settings."""

    require_host_token: bool = False
    node_address: Address | None = None
    limits: Limits = field(default_factory=Limits)
    only_room: str | None = None
    """For the relay that a host starts for itself, which strangers must not use."""


@asynccontextmanager
async def serve_relay(
    settings: RelaySettings, audit: Callable[[str], object], clock: Clock = SYSTEM_CLOCK
) -> AsyncIterator[Service]:
    roles = ROLES_WITH_HOST_TOKENS if settings.require_host_token else ROLES
    # A node opens a stream for each room that it forwards, all at once after a restart.
    rates = replace(settings.rates, by_role={NODE: _NODE_RATE, **settings.rates.by_role})
    settings = replace(settings, rates=rates)
    service = Service(AUDIENCE, RELAY, roles, settings, audit, clock)
    leases = Leases(service.redis, clock) if service.redis else None
    own_host = _own_host(settings) if leases else ""

    def dial_node(node: Address, oldest_key: bool) -> tuple[grpc.aio.Channel, str]:
        # The nodes share one certificate, which is for the public name and not for each address.
        name = urlsplit(settings.public_url).hostname or ""
        tokens = service.checkpoint.tokens
        token = tokens.issue(f"{NODE}:{own_host}", NODE, lifetime=7 * DAY, oldest=oldest_key)
        return grpc_channel(node, tls=settings.tls is not None, proxy=False, name=name), token

    router = Router(leases, dial_node, settings.limits, clock)
    handlers = RelayService(
        router,
        StreamMetrics(settings.limits.connections_per_address, service.registry),
        lambda authority: DescribeRelayResponse(**service.describe(authority)),
        settings.limits,
        clock,
        settings.only_room,
    )
    rooms = Gauge("moothall_relay_rooms", "Rooms whose host is here.", registry=service.registry)
    rooms.set_function(lambda: len(router.hosted))
    nodes = Gauge("moothall_relay_nodes", "Nodes that this one knows.", registry=service.registry)
    nodes.set_function(lambda: 1 + len(leases.others if leases else ()))
    try:
        async with service.serving([handlers], page_routes()):
            if leases:
                leases.node = str(settings.node_address or Address(own_host, service.grpc.port))
                service.chores.append(router.renew)
                await router.renew()
            yield service
    finally:
        await router.close()


def _own_host(settings: RelaySettings) -> str:
    host = (settings.node_address or settings.grpc).host
    if host not in ("0.0.0.0", "::"):
        return host
    try:
        return socket.gethostbyname(socket.gethostname())
    except OSError:
        raise Invalid("This machine's name has no address. Give --node-address.") from None
