"""The commands `moothall relay` and `moothall keys`."""

from dataclasses import dataclass

from cyclopts import Parameter

from moothall.cli.app import new_app, run_app
from moothall.cli.flags import Rate, ServiceFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RelayFlags(ServiceFlags):
    """The flags of `moothall relay`."""

    require_host_token: bool = False
    """Take rooms only from hosts with a token from `moothall keys issue`."""
    node_address: str | None = None
    """HOST:PORT at which other nodes reach this one. The default is its own address."""
    address_connections: Rate = 1000
    """How many connections one address may hold. The default is 1,000."""


def relay(*, flags: RelayFlags = RelayFlags()) -> None:
    """Run a relay, which carries rooms' ciphertext between hosts and guests."""
    from moothall.address import Address
    from moothall.cli.service import run_service, service_settings
    from moothall_relay.limits import Limits
    from moothall_relay.server import RelaySettings, serve_relay

    node = flags.node_address
    settings = RelaySettings(
        **service_settings(flags),
        require_host_token=flags.require_host_token,
        node_address=Address.parse(node, "--node-address") if node else None,
        limits=Limits(connections_per_address=flags.address_connections),
    )
    run_service(serve_relay, settings)


_KEYS = "Make and rotate a relay's keys, and issue and revoke host tokens."
COMMANDS = (relay, ("moothall_relay.keys:keys", _KEYS))


def main(*subcommand: str) -> None:
    """The `moothall` command of the relay's image."""
    run_app(new_app(*COMMANDS), *subcommand)
