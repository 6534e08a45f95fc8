"""`moothall relay`."""

import structlog

from moothall.address import Address
from moothall_relay.limits import Limits
from moothall_relay.server import RelaySettings, serve_relay
from moothall_terminal.cli.flags import ServiceFlags
from moothall_terminal.cli.services.service_process import AuditOutput, service_settings


async def relay(
    flags: ServiceFlags,
    require_host_token: bool,
    public_grpc: str | None,
    node: str | None,
    address_connections: int,
) -> None:
    settings = RelaySettings(
        **service_settings(flags, public_grpc),
        require_host_token=require_host_token,
        node_address=Address.parse(node, "--node-address") if node else None,
        limits=Limits(connections_per_address=address_connections),
    )
    audit = AuditOutput()
    async with serve_relay(settings, audit.write) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await audit.until_failure()
