"""Runs the relay, the directory or the gateway as a process, from its flags."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from ipaddress import ip_network
from typing import TYPE_CHECKING, Any, TypeVar

import structlog

from moothall.address import Address
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.rate_limits import Rates
from moothall.cli import process
from moothall.cli.flags import ServiceFlags
from moothall.errors import Internal, Invalid
from moothall.link import relay_url
from moothall.server.serving import Tls
from moothall.state.home import KEYS_NAME, REVOKED_NAME, moothall_home

if TYPE_CHECKING:
    from moothall.server.service import Service

_Settings = TypeVar("_Settings")


def run_service(
    serve: Callable[[_Settings, Callable[[str], object]], AbstractAsyncContextManager["Service"]],
    settings: _Settings,
) -> None:
    """Serve until a signal comes, with the audit records on standard output."""
    failed = asyncio.Event()

    def audit(record: str) -> None:
        try:
            sys.stdout.write(record)
            sys.stdout.flush()
        except OSError:
            failed.set()

    async def serving() -> None:
        async with serve(settings, audit) as service:
            structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
            # A service that cannot keep its records stops, so that its supervisor notices.
            await failed.wait()
            process.discard_output()
            raise Internal("Standard output takes no more audit records. Restore what reads it.")

    process.run(serving(), json=False)


def parse_proxies(given: list[str] | None) -> Networks:
    try:
        return [ip_network(each, strict=False) for each in given or ()]
    except ValueError as error:
        raise Invalid(f"--trusted-proxy: {error}. Give one such as 10.0.0.0/8.") from None


def parse_url(given: str | None, flag: str = "--public-url") -> str:
    try:
        return relay_url(given) if given else ""
    except Invalid as error:
        raise Invalid(f"{flag}: {error.message}") from None


def service_settings(flags: ServiceFlags) -> dict[str, Any]:
    """The fields of `ServiceSettings`. A wrong flag is named."""
    if (public_grpc := flags.public_grpc) and not flags.public_url:
        raise Invalid("--public-grpc is for those who come by --public-url. Give that too.")
    http, home = Address.parse(flags.http, "--http"), moothall_home()
    beside = str(Address(http.host, http.port and http.port + 1))
    proxies, public_url = parse_proxies(flags.trusted_proxy), parse_url(flags.public_url)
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
