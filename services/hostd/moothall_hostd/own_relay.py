"""The relay that a room runs for itself: where it listens, and the address that its links name."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import ifaddr
import structlog

from moothall.address import Address
from moothall.checkpoint.audit_log import audit_file
from moothall.checkpoint.caller import Networks
from moothall.cli.service import parse_proxies, parse_url
from moothall.errors import Conflict, Invalid, NotFound
from moothall.server.serving import Tls
from moothall_hostd.certificate import covered_host
from moothall_hostd.flags import RoomFlags
from moothall_hostd.storage.room_folder import RoomFolder

PROXIED_PORT = 8470
"""A proxy is usually started before the room, so this default cannot be just any free port."""
_LOOPBACK = (ip_network("127.0.0.0/8"), ip_network("::1"))
_VIRTUAL_ADAPTERS = (
    *("br-", "bridge", "docker", "tailscale", "tun"),
    *("utun", "veth", "virbr", "vm", "wg"),
)


def check_relay_flags(flags: RoomFlags) -> None:
    """Refuse flags that clash, or that would be ignored."""
    own = {"--lan": flags.lan, "--public-url": flags.public_url, "--port": flags.port}
    for name, value in own.items():
        if flags.relay and value:
            raise Invalid(
                f"{name} is for a relay of the room's own, so it cannot go with --relay. Drop one."
            )
    if flags.trusted_proxy and not (flags.public_url or flags.relay):
        raise Invalid("--trusted-proxy is for the proxy at --public-url. Give that too.")
    if flags.tls_cert and not (flags.lan or flags.relay or flags.grpc or flags.http):
        raise Invalid(
            "--tls-cert needs --lan, --grpc or --http. Behind --public-url alone, it is the "
            "tunnel or proxy that holds the certificate."
        )


@dataclass(frozen=True)
class OwnRelay:
    """The relay that a room without `--relay` runs in its own process."""

    address: Address
    """Where guests, or their proxy, connect. A port of 0 stands for the room's last, or any."""
    public_url: str = ""
    """A port of 0 stands for the one that the relay gets."""
    tls: Tls | None = None
    proxies: Networks = ()

    @classmethod
    def from_flags(cls, flags: RoomFlags) -> "OwnRelay":
        host = "0.0.0.0" if flags.lan else "127.0.0.1"
        url = parse_url(flags.public_url)
        tls = Tls.from_flags(flags.tls_cert, flags.tls_key) if flags.lan else None
        if not url:
            return cls(Address(host, flags.port or 0), _lan_url(tls) if flags.lan else "", tls)

        parts = urlsplit(url)
        if tls:
            if parts.scheme != "https":
                raise Invalid("With --tls-cert, --public-url must start with https://.")
            covered_host(tls.certificate, [parts.hostname or ""])
        # Unless a proxy must add the TLS, a link on the network leads straight to this port.
        is_direct = flags.lan and (tls or parts.scheme == "http")
        usual_port = (parts.port or (443 if tls else 80)) if is_direct else PROXIED_PORT
        proxies = [*_LOOPBACK, *parse_proxies(flags.trusted_proxy)]
        return cls(Address(host, flags.port or usual_port), url, tls, proxies)

    async def start(self, stack: AsyncExitStack, folder: RoomFolder) -> str:
        """Serve this room alone until the stack closes. Returns the address for hostd to dial."""
        address = replace(self.address, port=self.address.port or folder.relay_port)
        audit = stack.enter_context(audit_file(folder.path / "relay-audit.jsonl", _audit_failed))
        # No service imports another, so pyproject.toml names the relay's function.
        serve = distribution("moothall").entry_points["one_room_relay"].load()
        room = folder.identity.room
        try:
            own_port, folder.relay_port = await stack.enter_async_context(
                serve(room, address, self.public_url, self.tls, self.proxies, audit)
            )
        except Conflict as error:
            raise Conflict(f"{error.message} --port moves the room's relay.") from None
        return f"http://127.0.0.1:{own_port}"


def _audit_failed(error: OSError) -> None:
    structlog.get_logger().error("the relay's audit file cannot be written", cause=error.strerror)


def _lan_url(tls: Tls | None) -> str:
    if tls is None:
        return f"http://{_lan_addresses()[0]}:0"
    return f"https://{covered_host(tls.certificate, _lan_addresses(), or_own_name=True)}:0"


def _lan_addresses() -> list[str]:
    """This machine's IPv4 addresses, first the one that colleagues are likeliest to reach."""
    found = [
        (adapter.name.startswith(_VIRTUAL_ADAPTERS), ip_address(each.ip).is_link_local, each.ip)
        for adapter in ifaddr.get_adapters()
        for each in adapter.ips
        if isinstance(each.ip, str) and not ip_address(each.ip).is_loopback
    ]
    if not found:
        raise NotFound("--lan needs a network, and this machine has no IPv4 address. Connect it.")
    return [address for *_, address in sorted(found, key=lambda each: each[:2])]
