"""The command `moothall gateway`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from moothall.cli.app import new_app, run_app
from moothall.cli.flags import Rate, ServiceFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class GatewayFlags(ServiceFlags):
    """The flags of `moothall gateway`."""

    relay: str | None = None
    """The HTTP address of the relay that the rooms use. It is required, and no other is dialled."""
    http: str = "127.0.0.1:8490"
    """HOST:PORT for A2A, MCP, POST /io, health and metrics. The default is 127.0.0.1:8490."""
    keys: Annotated[Path | None, Parameter(show=False)] = None
    """Not used: a pass carries its room's signature."""
    address_rate: Rate = 600
    """Calls a minute from one address, with a pass or without. The default is 600."""
    identity_rate: Rate = 1200
    """Calls a minute with one pass. The default is 1,200."""


def gateway(*, flags: GatewayFlags = GatewayFlags()) -> None:
    """Run a gateway, by which outside agents and chat services reach rooms with a pass."""
    from moothall.cli.service import parse_url, run_service, service_settings
    from moothall.errors import Invalid, NotFound

    if not flags.relay:
        raise Invalid("A gateway needs --relay, the HTTP address of the relay that its rooms use.")
    relay = parse_url(flags.relay, "--relay")
    if not (find_spec("mcp") and find_spec("sse_starlette")):
        raise NotFound(
            "The gateway is an extra. In a clone, run `pipx install --force '.[gateway]'`."
        )
    shared = service_settings(flags)
    from moothall_gateway.server import GatewaySettings, serve_gateway

    run_service(serve_gateway, GatewaySettings(**shared, relay=relay))


def main(*subcommand: str) -> None:
    """The `moothall` command of the gateway's image."""
    run_app(new_app(gateway), *subcommand)
