"""Who is calling, and by what way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address

from moothall.cancellation import CancelScope

ANONYMOUS = "anonymous"

Networks = Sequence[IPv4Network | IPv6Network]


@dataclass(frozen=True, slots=True)
class Origin:
    """What a transport knows about a call before the checkpoint has seen it."""

    transport: str
    address: str
    token: str = field(default="", repr=False)
    retry_id: str = ""
    key: bytes = b""
    """The Noise key that the caller has proved to hold."""
    handshake: bytes = b""
    """The hash of a sealed connection's handshake, which no other connection has."""
    authority: str = ""
    """The HTTP Host header."""
    connection: int = 0
    """The relay's number for a sealed connection."""


@dataclass(frozen=True, slots=True)
class Caller:
    """Who makes a call, as the checkpoint has identified them."""

    id: str
    role: str
    origin: Origin
    scope: CancelScope
    """Ends the call from outside."""


def bearer_token(header: str) -> str:
    """The token in an Authorization header. Any other scheme is passed on whole, to be refused."""
    scheme, _, token = header.strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else header


def client_address(peer: str, forwarded_for: Sequence[str], proxies: Networks) -> str:
    """The nearest hop that is not one of our proxies. Hops before it are the client's own claim."""
    hops = [hop.strip() for header in forwarded_for for hop in header.split(",")]
    while hops and _is_proxy(peer, proxies):
        peer = hops.pop()
    return peer[:64]


def _is_proxy(address: str, proxies: Networks) -> bool:
    try:
        return any(ip_address(address) in network for network in proxies)
    except ValueError:
        return False
