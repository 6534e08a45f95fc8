"""What the commands that run a service share: its settings, and its audit records."""

import asyncio
import sys
from ipaddress import ip_network
from typing import Any, NoReturn

from moothall.address import Address
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.rate_limits import Rates
from moothall.cli.process import discard_output
from moothall.errors import Internal, Invalid
from moothall.link import relay_url
from moothall.server.serving import Tls
from moothall.state.home import KEYS_NAME, REVOKED_NAME, moothall_home
from moothall_terminal.cli.flags import ServiceFlags


class AuditOutput:
    """A service that cannot keep its records stops, so that its supervisor notices."""

    def __init__(self) -> None:
        self._failed = asyncio.Event()

    def write(self, record: str) -> None:
        try:
            sys.stdout.write(record)
            sys.stdout.flush()
        except OSError:
            self._failed.set()

    async def until_failure(self) -> NoReturn:
        await self._failed.wait()
        discard_output()
        raise Internal("Standard output takes no more audit records. Restore what reads it.")


def parse_proxies(given: list[str] | None) -> Networks:
    try:
        return [ip_network(each, strict=False) for each in given or ()]
    except ValueError as error:
        raise Invalid(f"--trusted-proxy: {error}. Give one such as 10.0.0.0/8.") from None


def parse_public_url(given: str | None) -> str:
    try:
        return relay_url(given) if given else ""
    except Invalid as error:
        raise Invalid(f"--public-url: {error.message}") from None


def service_settings(flags: ServiceFlags, public_grpc: str | None = None) -> dict[str, Any]:
    """The fields of `ServiceSettings`. A wrong flag is named."""
    if public_grpc and not flags.public_url:
        raise Invalid("--public-grpc is for those who come by --public-url. Give that too.")
    http, home = Address.parse(flags.http, "--http"), moothall_home()
    beside = str(Address(http.host, http.port and http.port + 1))
    proxies, public_url = parse_proxies(flags.trusted_proxy), parse_public_url(flags.public_url)
    if flags.keys and not flags.keys.is_file():
        raise Invalid(f"--keys: {flags.keys} is no file. Make it with `moothall keys init`.")
    return {
        "http": http,
        "grpc": Address.parse(flags.grpc or beside, "--grpc"),
        "public_url": public_url,
        "public_grpc": Address.parse(public_grpc, "--public-grpc") if public_grpc else None,
        "redis": flags.redis or "",
        "keys": flags.keys or home / KEYS_NAME,
        "revoked": home / REVOKED_NAME,
        "tls": Tls.from_flags(flags.tls_cert, flags.tls_key),
        "proxies": proxies,
        "rates": Rates(address=flags.address_rate, identity=flags.identity_rate),
        "drain_seconds": flags.drain_seconds,
    }
