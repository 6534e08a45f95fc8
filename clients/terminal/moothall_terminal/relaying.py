"""`moothall relay`."""

import structlog

from moothall.address import Address
from moothall.errors import Invalid
from moothall_relay.server import RelaySettings, serve_relay
from moothall_terminal.flags import ServiceFlags
from moothall_terminal.service_process import AuditOutput, service_settings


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
    audit = AuditOutput()
    async with serve_relay(settings, audit.write) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await audit.until_failure()
