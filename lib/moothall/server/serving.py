"""Serves a checkpoint over gRPC, and holds what HTTP shares with it: TLS and metrics."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import grpc
from grpc_health.v1 import health as grpc_health
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import CollectorRegistry, ProcessCollector

from moothall.address import Address
from moothall.checkpoint.caller import Networks
from moothall.checkpoint.over_grpc import Calls, grpc_handler
from moothall.checkpoint.steps import Checkpoint
from moothall.errors import Conflict, Invalid

MAX_SOCKET_PATH_BYTES = 100
MAX_STREAMS = 256
_GRPC_OPTIONS = (
    # With port reuse a second service would silently share the first one's port.
    ("grpc.so_reuseport", 0),
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.max_connection_idle_ms", 60_000),
    # Health and reflection are outside the checkpoint, so nothing else counts their streams.
    ("grpc.max_concurrent_streams", MAX_STREAMS),
)


@dataclass(frozen=True)
class Tls:
    """The files of a server's certificate and private key."""

    certificate: Path
    key: Path

    @classmethod
    def from_flags(cls, certificate: Path | None, key: Path | None) -> "Tls | None":
        if certificate is None and key is None:
            return None
        if certificate is None or key is None:
            raise Invalid("--tls-cert and --tls-key go together. Give both.")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise Invalid(
                f"--tls-cert and --tls-key must be a PEM certificate and key: {error.strerror}"
            ) from None
        return cls(certificate, key)

    def for_grpc(self) -> grpc.ServerCredentials:
        return grpc.ssl_server_credentials([(self.key.read_bytes(), self.certificate.read_bytes())])


def new_registry() -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    return registry


@asynccontextmanager
async def serve_grpc(
    checkpoint: Checkpoint,
    tcp: Address | None,
    *,
    unix: Path | None = None,
    tls: Tls | None = None,
    proxies: Networks = (),
    health: "grpc_health.aio.HealthServicer | None" = None,
    adapters: Mapping[str, grpc.GenericRpcHandler] | None = None,
) -> AsyncIterator[Address | None]:
    """Yields the TCP address with the port that it got.

    `adapters` are another protocol's services, by name, which lead to the checkpoint as well.
    """
    calls: Calls = set()
    services = {checkpoint.operations.service.full_name: grpc_handler(checkpoint, proxies, calls)}
    services.update(adapters or {})
    server = grpc.aio.server(handlers=list(services.values()), options=_GRPC_OPTIONS)
    probe = health or grpc_health.aio.HealthServicer()
    for service in services:
        await probe.set(service, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(probe, server)
    reflection.enable_server_reflection(
        [*services, grpc_health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    try:
        if unix:
            server.add_insecure_port(f"unix:{quote(str(unix))}")
        if tcp and tls:
            tcp = Address(tcp.host, server.add_secure_port(str(tcp), tls.for_grpc()))
        elif tcp:
            tcp = Address(tcp.host, server.add_insecure_port(str(tcp)))
    except RuntimeError:
        raise Conflict(f"Cannot serve gRPC on {tcp or unix}. Check that it is free.") from None
    await server.start()
    try:
        yield tcp
    finally:
        await probe.enter_graceful_shutdown()
        await server.stop(grace=1)
        # gRPC cancels the calls that are left and does not wait. Each still has a record to write.
        if calls:
            await asyncio.wait(calls, timeout=5)
