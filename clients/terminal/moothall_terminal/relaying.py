"""`moothall relay`."""

import sys
from ipaddress import ip_network
from typing import Any

import structlog

from moothall.address import Address
from moothall.checkpoint.budgets import Rates
from moothall.errors import Invalid
from moothall.home import KEYS_NAME, REVOKED_NAME, moothall_home
from moothall.link import relay_url
from moothall.serving import Tls
from moothall.tasks import forever
from moothall_relay.server import RelaySettings, serve_relay
from moothall_terminal.flags import ServiceFlags


def _audit(record: str) -> None:
    sys.stdout.write(record)
    sys.stdout.flush()


def service_settings(flags: ServiceFlags) -> dict[str, Any]:
    """The fields of `ServiceSettings`. A wrong flag is named."""
    http, home = Address.parse(flags.http, "--http"), moothall_home()
    beside = str(Address(http.host, http.port and http.port + 1))
    try:
        proxies = [ip_network(each, strict=False) for each in flags.trusted_proxy or ()]
    except ValueError as error:
        raise Invalid(f"--trusted-proxy: {error}. Give one such as 10.0.0.0/8.") from None
    try:
        public_url = relay_url(flags.public_url) if flags.public_url else ""
    except Invalid as error:
        raise Invalid(f"--public-url: {error.message}") from None
    if flags.keys and not flags.keys.exists():
        raise Invalid(f"--keys: there is no {flags.keys}. Make it with `moothall keys init`.")
    return {
        "http": http,
        "grpc": Address.parse(flags.grpc or beside, "--grpc"),
        "public_url": public_url,
        "redis": flags.redis or "",
        "keys": flags.keys or home / KEYS_NAME,
        "revoked": home / REVOKED_NAME,
        "tls": Tls.from_flags(flags.tls_cert, flags.tls_key),
        "proxies": proxies,
        "rates": Rates(address=flags.address_rate, identity=flags.identity_rate),
        "drain_seconds": flags.drain_seconds,
    }


async def relay(
    flags: ServiceFlags, require_host_token: bool, public_grpc: str | None, node: str | None
) -> None:
    if public_grpc and not flags.public_url:
        raise Invalid("--public-grpc is for those who come by --public-url. Give that too.")
    settings = RelaySettings(
        **service_settings(flags),
        require_host_token=require_host_token,
        public_grpc=Address.parse(public_grpc, "--public-grpc") if public_grpc else None,
        node_address=Address.parse(node, "--node-address") if node else None,
    )
    async with serve_relay(settings, _audit) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await forever()
