"""How a room recognises a task that has already passed through it."""

from moothall.link import short_name
from moothall.sealed.identity import RoomIdentity


def mark_of(identity: RoomIdentity) -> str:
    """What a room adds to `via`. It tells nothing of the room's id."""
    return short_name(identity.derive("mark"))
