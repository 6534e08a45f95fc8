"""The link that a host sends: `RELAY/r/ROOM#CODE`."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from moothall.address import is_authority, is_loopback_url
from moothall.errors import Invalid

_TERMINAL_SCHEME = "moothall://"
SHORT_NAME = re.compile(r"[a-z2-7]{26}")
# What mail and chat programs put around a link.
WRAPPING = " \t\r\n\ufeff\u00a0<>()[]\"'`.,;!?"


def short_name(digest: bytes) -> str:
    """128 bits as a room id or a code: letters and digits only, so no punctuation can be theirs."""
    return base64.b32encode(digest[:16]).decode().rstrip("=").lower()


def relay_url(text: str, kind: str = "relay") -> str:
    """The HTTP address of a relay, or another kind of service, without a final slash."""
    url = text.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and is_authority(parts.netloc) and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.isprintable() or re.search(r"[\s?#]", url):
        raise Invalid(
            f"{text[:200]!r} is not a {kind}'s address. It looks like https://{kind}.example.com",
            reason="bad_link",
        )
    return parts.scheme + url[len(parts.scheme) :]


def is_safe_for_browsers(relay: str) -> bool:
    """Whether a page from this relay cannot be altered on its way: it is HTTPS, or on loopback."""
    return urlsplit(relay).scheme == "https" or is_loopback_url(relay)


@dataclass(frozen=True)
class Link:
    """A room's link: its relay, its id and an invite code."""

    relay: str
    room: str
    code: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.relay}/r/{self.room}#{self.code}"

    def for_terminal(self) -> str:
        """The same link in a form that only `moothall join` opens.

        The relay's address is in base32, since cameras and chat programs would find an address
        in it otherwise, whatever the scheme, and offer it to a browser.
        """
        relay = base64.b32encode(self.relay.encode()).decode().rstrip("=").lower()
        return f"{_TERMINAL_SCHEME}{relay}/r/{self.room}#{self.code}"

    @classmethod
    def parse(cls, text: str) -> "Link":
        address, _, code = text.strip(WRAPPING).partition("#")
        relay, found, room = address.rstrip("/").rpartition("/r/")
        if re.search(r"/t/\w+/*$", address):
            raise Invalid(
                "This is a team's link, not a room's. Use `moothall team join LINK`.",
                reason="bad_link",
            )
        if not found:
            raise _damaged(
                "This is not a Moothall link, which looks like https://RELAY/r/ROOM#CODE"
            )
        if not SHORT_NAME.fullmatch(room.lower()):
            raise _damaged("The link's room id is cut short or altered")
        if not code:
            raise _damaged("The link has lost its invite code, the part after #")
        if not SHORT_NAME.fullmatch(code.lower()):
            raise _damaged("The link's invite code, the part after #, is cut short or altered")
        if relay.lower().startswith(_TERMINAL_SCHEME):
            relay = _decoded_relay(relay[len(_TERMINAL_SCHEME) :])
        return cls(relay_url(relay), room.lower(), code.lower())


def _decoded_relay(text: str) -> str:
    try:
        return base64.b32decode(text + "=" * (-len(text) % 8), casefold=True).decode()
    except ValueError:
        raise _damaged("The link's start is cut short or altered") from None


def _damaged(problem: str) -> Invalid:
    return Invalid(f"{problem}. Ask the host for the whole link.", reason="bad_link")


def link_warnings(link: str, open_admission: bool = False) -> list[str]:
    warnings = []
    if is_loopback_url(link):
        warnings.append(
            "The link works on this machine only. For others, use --lan, --public-url or --relay."
        )
    if open_admission:
        warnings.append("Admission is open: anyone who holds the link gets in.")
    return warnings
