"""`moothall gateway`."""

from importlib.util import find_spec

import structlog

from moothall.errors import Invalid, NotFound
from moothall.link import relay_url
from moothall_terminal.cli.flags import GatewayFlags
from moothall_terminal.cli.services.service_process import AuditOutput, service_settings


async def gateway(flags: GatewayFlags) -> None:
    if not flags.relay:
        raise Invalid("A gateway needs --relay, the HTTP address of the relay that its rooms use.")
    try:
        relay = relay_url(flags.relay)
    except Invalid as error:
        raise Invalid(f"--relay: {error.message}") from None
    if not (find_spec("mcp") and find_spec("sse_starlette")):
        raise NotFound(
            "The gateway is an extra. In a clone, run `pipx install --force '.[gateway]'`."
        )
    shared = service_settings(flags, flags.public_grpc)
    from moothall_gateway.server import GatewaySettings, serve_gateway

    audit = AuditOutput()
    async with serve_gateway(GatewaySettings(**shared, relay=relay), audit.write) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await audit.until_failure()
