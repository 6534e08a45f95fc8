"""`moothall relay`."""

import sys
from ipaddress import ip_network

import structlog

from moothall.address import Address
from moothall.errors import Invalid
from moothall.tasks import forever
from moothall_relay.server import RelaySettings, serve_relay


def _audit(record: str) -> None:
    sys.stdout.write(record)
    sys.stdout.flush()


async def relay(http: str, grpc: str | None, trusted_proxies: list[str]) -> None:
    web = Address.parse(http, "--http")
    try:
        proxies = [ip_network(each, strict=False) for each in trusted_proxies]
    except ValueError as error:
        raise Invalid(f"--trusted-proxy: {error}. Give one such as 10.0.0.0/8.") from None
    beside = f"{Address(web.host, web.port and web.port + 1)}"
    settings = RelaySettings(web, Address.parse(grpc or beside, "--grpc"), proxies=proxies)
    async with serve_relay(settings, _audit) as listening:
        structlog.get_logger().info("listening", http=str(listening.http), grpc=str(listening.grpc))
        await forever()
