"""A relay for one room, inside that room's hostd, which finds it by an entry point."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from moothall.address import Address
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_http import IoRoute
from moothall.checkpoint.over_websocket import websocket_route
from moothall.server.serving import Tls
from moothall_relay.page import page_routes
from moothall_relay.server import RelaySettings, serve_relay


@asynccontextmanager
async def serve_one_room(
    room: str,
    address: Address,
    public_url: str,
    tls: Tls | None,
    proxies: Networks,
    audit: Callable[[str], object],
) -> AsyncIterator[tuple[int, int]]:
    """Yields the port for hostd, and the one that guests got at `address`."""
    # hostd then has a port of its own, and needs neither the proxy nor the certificate.
    has_guest_port = bool(tls or proxies)
    http = Address("127.0.0.1", 0) if has_guest_port else address
    settings = RelaySettings(http, Address(http.host, 0), public_url, only_room=room)
    async with serve_relay(settings, audit) as relay:
        if not has_guest_port:
            yield relay.http.port, relay.http.port
            return
        # All that a guest needs: `relay.describe`, `relay.join` and the browser client.
        joining = websocket_route(relay.checkpoint, proxies, only="relay.join")
        routes = [IoRoute(relay.checkpoint, proxies), joining, *page_routes()]
        async with relay.serving_publicly(address, routes, tls):
            yield relay.http.port, (relay.public_http or address).port
