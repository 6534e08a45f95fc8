"""A host and port that a command wants to reach, in the one spelling that cards and lists use."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address

from moothall.errors import Invalid

Address = IPv4Address | IPv6Address

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")
_LABEL = re.compile(r"[a-z0-9_-]{1,63}")
# A resolver takes 2130706433, 0x7f.1 and 0177.0.0.1 for addresses. The host would not.
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_MAX_NAME = 253
_PORTS = range(1, 1 << 16)


@dataclass(frozen=True)
class Destination:
    """A DNS name in lower-case ASCII, or an IP address, and a TCP port."""

    host: str
    port: int

    @classmethod
    def parse(cls, authority: str, default_port: int = 0) -> "Destination":
        """From such as `Example.org:443` or `[::1]:80`. Raises `Invalid`."""
        if authority.isascii() and (parts := _AUTHORITY.fullmatch(authority.lower())):
            host = _address(parts[1]) if parts[1] else _name(parts[2].removesuffix("."))
            port = int(parts[3] or default_port)
            if host and port in _PORTS:
                return cls(host, port)
        raise Invalid("That is not a host and port. Write them as in example.org:443.")

    @property
    def address(self) -> Address | None:
        """Set if the host is an address, and not a name."""
        with suppress(ValueError):
            return ip_address(self.host)
        return None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def unmapped(address: Address) -> Address:
    """`::ffff:127.0.0.1` is `127.0.0.1`."""
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _address(text: str) -> str:
    with suppress(ValueError):
        return str(unmapped(ip_address(text)))
    return ""


def _name(text: str) -> str:
    labels = text.split(".")
    if _NUMBER.fullmatch(labels[-1]):
        return _address(text)
    return text if len(text) <= _MAX_NAME and all(map(_LABEL.fullmatch, labels)) else ""
