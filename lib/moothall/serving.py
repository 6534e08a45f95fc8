"""Puts a checkpoint on the network: gRPC with health and reflection, and HTTP with metrics."""

import asyncio
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import uvicorn
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Route

from moothall.address import Address
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_grpc import grpc_handler
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import Conflict, Invalid

_GRPC_OPTIONS = (
    # With port reuse a second service would silently share the first one's port.
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.max_connection_idle_ms", 60_000),
)


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path

    def for_grpc(self) -> grpc.ServerCredentials:
        try:
            pair = (self.key.read_bytes(), self.certificate.read_bytes())
        except OSError as error:
            raise Invalid(f"Cannot read {error.filename}: {error.strerror}.") from None
        return grpc.ssl_server_credentials([pair])


@asynccontextmanager
async def serve_grpc(
    checkpoint: Checkpoint,
    tcp: Address | None,
    *,
    unix: Path | None = None,
    tls: Tls | None = None,
    proxies: Networks = (),
) -> AsyncIterator[Address | None]:
    """Yields the TCP address with the port that it got."""
    server = grpc.aio.server(handlers=[grpc_handler(checkpoint, proxies)], options=_GRPC_OPTIONS)
    service = checkpoint.operations.service_name
    probe = health.aio.HealthServicer()
    await probe.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(probe, server)
    reflection.enable_server_reflection(
        [service, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        if unix:
            server.add_insecure_port(f"unix:{unix}")
        if tcp and tls:
            tcp = Address(tcp.host, server.add_secure_port(str(tcp), tls.for_grpc()))
        elif tcp:
            tcp = Address(tcp.host, server.add_insecure_port(str(tcp)))
    except RuntimeError:
        check = "that it is free" + (" and that the certificate fits its key" if tls else "")
        raise Conflict(f"Cannot serve gRPC on {tcp or unix}. Check {check}.") from None
    await server.start()
    try:
        yield tcp
    finally:
        await probe.enter_graceful_shutdown()
        await server.stop(grace=1)


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which has more to stop than this server."""
        yield


@asynccontextmanager
async def serve_http(
    address: Address, routes: Sequence[BaseRoute], registry: CollectorRegistry, tls: Tls | None
) -> AsyncIterator[Address]:
    """Yields the address with the port that it got. It is started last, so it is ready at once."""

    async def ok(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    own = [Route("/healthz", ok), Route("/readyz", ok), Route("/metrics", metrics)]
    config = uvicorn.Config(
        Starlette(routes=[*own, *routes]),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        config.load()
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise Conflict(
            f"Cannot serve HTTP on {address}: {error.strerror}. Free it or choose another address."
        ) from None
    server = _HttpServer(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield Address(address.host, listener.getsockname()[1])
    finally:
        server.should_exit = True
        await serving
