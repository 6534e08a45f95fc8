"""The link that a host sends: `RELAY/r/ROOM#CODE`."""

import base64
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from moothall.address import is_authority
from moothall.errors import Invalid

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


@dataclass(frozen=True)
class Link:
    relay: str
    room: str
    code: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.relay}/r/{self.room}#{self.code}"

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
        return cls(relay_url(relay), room.lower(), code.lower())


def _damaged(problem: str) -> Invalid:
    return Invalid(f"{problem}. Ask the host for the whole link.", reason="bad_link")
