"""Keeps paired browsers off plain HTTP.

A browser runs the page that it is served. Over plain HTTP anyone on the network can replace that
page, and so take a pairing link's code or a paired browser's key, and approve commands.
"""

from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.members import door, invites
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import DEVICE


def needs_https() -> Denied:
    return Denied(
        "A browser is paired only over HTTPS. Run /pair on the host's machine again, and open "
        "the link just as it is given.",
        reason="needs_https",
    )


def end_exposed(state: RoomState, key: bytes, invite_id: str) -> list[ev.Event]:
    """End the pairing link and the device's seat that a page on plain HTTP has shown, if any."""
    events = []
    if invite_id and state.people.invites[invite_id].role == DEVICE:
        events += invites.end(state, invite_id, by="")
    if (held := door.seat_of(state, key)) and held.role == DEVICE:
        events += door.expire(state, held.member_id)
    return events


def end_all_in_browsers(state: RoomState) -> list[ev.Event]:
    """End every pairing link that a browser can open, and every seat taken with such a link."""
    events = []
    for invite in state.people.invites.values():
        if invite.role == DEVICE and not invite.terminal_only:
            events += invites.end(state, invite.invite_id, by="")
    for member in state.people.members.values():
        if member.role == DEVICE and not member.terminal_only:
            events += door.expire(state, member.member_id)
    return events
