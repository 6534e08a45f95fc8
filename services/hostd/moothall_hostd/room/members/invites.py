"""Links that work once: for one person, or for one of the host's own devices."""

from moothall.errors import Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import DEVICE, HOST, timestamp

INVITE_SECONDS = 60 * 60
PAIRING_SECONDS = 10 * 60
DEVICE_HOURS = 12
MAX_INVITES = 50


def for_guest(state: RoomState, role: str, now: float, *, without_knock: bool) -> list[ev.Event]:
    until = timestamp(now + INVITE_SECONDS)
    return _create(
        state, ev.InviteCreated(role=role, expires_at=until, without_knock=without_knock)
    )


def for_device(
    state: RoomState, hours: int, now: float, *, terminal_only: bool = False
) -> list[ev.Event]:
    invite = ev.InviteCreated(
        role=DEVICE,
        expires_at=timestamp(now + PAIRING_SECONDS),
        without_knock=True,
        seat_seconds=(hours or DEVICE_HOURS) * 60 * 60,
        terminal_only=terminal_only,
    )
    return _create(state, invite)


def end(state: RoomState, invite_id: str, by: str) -> list[ev.Event]:
    """Nothing, if it has ended already: a knock can outlast the invite that it came with."""
    ended = ev.Event(actor=by, only_for=[HOST], invite_ended=ev.InviteEnded(invite_id=invite_id))
    return [ended] if invite_id in state.people.invites else []


def _create(state: RoomState, invite: ev.InviteCreated) -> list[ev.Event]:
    if len(state.people.invites) >= MAX_INVITES:
        raise Restricted(f"{MAX_INVITES} invites are open. Revoke some.", reason="too_many_invites")
    invite.invite_id = state.next_id("i", ev.InviteCreated)
    return [ev.Event(actor=HOST, only_for=[HOST], invite_created=invite)]
