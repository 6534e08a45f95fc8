"""`moothall relay`."""

import structlog

from moothall.address import Address
from moothall_relay.server import RelaySettings, serve_relay
from moothall_terminal.flags import ServiceFlags
from moothall_terminal.service_process import AuditOutput, service_settings


async def relay(
    flags: ServiceFlags, require_host_token: bool, public_grpc: str | None, node: str | None
) -> None:
    settings = RelaySettings(
        **service_settings(flags, public_grpc),
        require_host_token=require_host_token,
        node_address=Address.parse(node, "--node-address") if node else None,
    )
    audit = AuditOutput()
    async with serve_relay(settings, audit.write) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await audit.until_failure()
