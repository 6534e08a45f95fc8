"""How a team's rooms are ordered, named and described. All that a listing says is a stranger's."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from moothall.address import Address
from moothall.errors import Conflict, Invalid, NotFound
from moothall.link import WRAPPING
from moothall.team.device import Device
from moothall.team.trust import NAME
from moothall.v1.team_pb2 import Listing

HEADINGS = ("OWNER", "REPOSITORY", "BRANCH", "STATUS", "PRESENT", "CHANGED")
NONE_OPEN = "Nobody in the team has a room open. `moothall host` opens one."
OUT_OF_TEAM = ("not_a_member", "certificate_expired")
"""Why a directory refuses a device that only a password can bring back."""


def ordered(listings: Iterable[Listing]) -> list[Listing]:
    """By what does not change while a room is open, so that a live list holds still."""
    return sorted(listings, key=lambda each: (each.owner.lower(), each.workspace, each.room))


def handle(listing: Listing) -> str:
    """What `moothall join` takes."""
    return f"@{listing.owner}/{listing.room[:6]}"


def place(listing: Listing) -> str:
    return listing.repository or listing.workspace


def loopback_warning(listing: Listing) -> str:
    try:
        host = urlsplit(listing.relay).hostname or ""
    except ValueError:
        return ""
    if not Address(host, 0).is_loopback:
        return ""
    return (
        f"Its relay is on loopback, so it can be joined on {listing.owner}'s machine only. "
        "They can host with --lan or --relay."
    )


async def find(device: Device, wanted: str) -> Listing:
    """`wanted` is @NAME or @NAME/ROOM, with as little of the room's id as tells it apart."""
    owner, _, start = wanted.strip(WRAPPING).removeprefix("@").partition("/")
    if not NAME.fullmatch(owner):
        raise Invalid("Name a teammate's room as @NAME or @NAME/ROOM. `moothall rooms` lists them.")
    found = [
        each
        for each in ordered(await device.listings(owner))
        if each.owner.lower() == owner.lower() and each.room.startswith(start.lower())
    ]
    if not found:
        which = f"whose id starts with {start[:26]!r}" if start else "open to the team"
        raise NotFound(f"{owner} has no room {which}. See `moothall rooms`.", reason="no_room")
    if len(found) > 1:
        choices = ", ".join(f"{handle(each)} ({each.workspace[:30]})" for each in found[:5])
        raise Conflict(f"{owner} has {len(found)} rooms open. Name one: {choices}.")
    return found[0]
