"""An address to listen on or to dial."""

import re
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from moothall.errors import Invalid

_AUTHORITY = re.compile(
    r"(?:\[[0-9A-Fa-f:.]+(?:%[\w.-]+)?\]|[^\s\[\]\\@:%/?#<>\"^`{|}]+)(?::[0-9]*)?", re.ASCII
)


def is_authority(text: str) -> bool:
    """Whether it is a host, and perhaps a port, that every parser of URLs reads alike.

    `urlsplit` takes much more, and finds the host `b` in `a@b`, in `a\\@b` and in `a[b]`.
    """
    return text.isprintable() and bool(_AUTHORITY.fullmatch(text))


def is_web_url(url: str) -> bool:
    """Whether it is http or https, with a host and no impossible port."""
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def is_loopback_url(url: str) -> bool:
    return Address(urlsplit(url).hostname or "", 0).is_loopback


@dataclass(frozen=True)
class Address:
    """A host and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, setting: str) -> "Address":
        try:
            parts = urlsplit(f"//{text.strip()}")
            if parts.hostname and parts.port is not None and is_authority(text.strip()):
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise Invalid(f"{setting} must be HOST:PORT, such as 127.0.0.1:8080, and not {text!r}.")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
