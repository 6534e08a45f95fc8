"""The door, for those whose membership of the host's team has been proved."""

from collections.abc import Callable

from moothall.errors import Conflict, Denied
from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.room.members import door
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, OUTSIDERS, VIEWER

MAX_SEATS = door.MAX_MEMBERS - 100
"""The rest are for link guests, whom a directory must not be able to crowd out."""


def is_same_person(one: Teammate, other: Teammate) -> bool:
    return (one.team, one.name.lower()) == (other.team, other.name.lower())


def check_welcome(state: RoomState, who: Teammate) -> None:
    """A ban is by name, since a member can enrol any number of devices."""
    if any(is_same_person(who, each.teammate) for each in state.people.banned.values()):
        raise Denied("The host has removed you from the room. Ask them why.", reason="banned")


def knock(state: RoomState, key: bytes, who: Teammate, now: float) -> list[ev.Event]:
    check_welcome(state, who)
    places: list[ev.MemberJoined | ev.JoinRequested] = [
        *state.people.members.values(),
        *state.cards.of(ev.JoinRequested),
    ]
    for each in places:
        if (each.key, each.teammate) == (key, who):
            return []
        if each.key == key or each.teammate.device == who.device:
            raise Conflict("This device or this key already has another place in the room.")
    door.check_space(state, MAX_SEATS)
    if state.options.team_viewers == "open":
        return [door.seat(state, key, who.name, VIEWER, "", who)]
    return door.wait(
        state, ev.JoinRequested(name=who.name, key=key, role=VIEWER, teammate=who), now
    )


def kick(state: RoomState, member_id: str) -> list[ev.Event]:
    """Their certificate would let them straight back in, so it is a ban."""
    who = state.people.guest(member_id).teammate

    def left(each: str) -> ev.MemberLeft:
        return ev.MemberLeft(member_id=each, kicked=True, banned=each == member_id)

    return _put_out(state, lambda each: is_same_person(who, each), left, by=HOST)


def keep_only(state: RoomState, is_member: Callable[[Teammate], bool]) -> list[ev.Event]:
    def left(each: str) -> ev.MemberLeft:
        return ev.MemberLeft(member_id=each, off_team=True)

    return _put_out(state, lambda each: not is_member(each), left, by="")


def at_start(state: RoomState) -> list[ev.Event]:
    """The room may have gone private, or its host have left a team or joined one."""
    events = keep_only(
        state, lambda each: each.team == state.options.team and not state.options.private
    )

    def could_pass(who: ev.MemberJoined | ev.JoinRequested) -> bool:
        is_typed = who.role not in (HOST, *OUTSIDERS) and not who.HasField("teammate")
        return bool(state.options.team) and is_typed and not who.name.startswith(door.TYPED)

    events += door.withdraw_knocks(state, could_pass, by="")
    for guest in filter(could_pass, state.people.members.values()):
        events += door.unseat(state, ev.MemberLeft(member_id=guest.member_id), by="")
    return events


def _put_out(
    state: RoomState,
    goes: Callable[[Teammate], bool],
    left: Callable[[str], ev.MemberLeft],
    by: str,
) -> list[ev.Event]:
    events = door.withdraw_knocks(state, lambda x: x.HasField("teammate") and goes(x.teammate), by)
    for each in state.people.members.values():
        if each.HasField("teammate") and goes(each.teammate):
            events += door.unseat(state, left(each.member_id), by)
    return events
