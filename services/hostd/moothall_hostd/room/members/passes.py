"""Seats that the host makes for outside agents and chat services."""

from moothall.errors import Conflict, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.members import door
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, OUTSIDERS

MAX_PASSES = 50


def holders(state: RoomState) -> list[ev.MemberJoined]:
    return [each for each in state.people.members.values() if each.role in OUTSIDERS]


def create(state: RoomState, seat: ev.MemberJoined) -> list[ev.Event]:
    if seat.name.casefold() in {
        HOST,
        *(each.name.casefold() for each in state.people.members.values()),
    }:
        raise Conflict(f"Someone in the room is called {seat.name}. Choose another name.")
    if len(holders(state)) >= MAX_PASSES:
        raise Restricted(f"A room has at most {MAX_PASSES} passes. Revoke one.", reason="too_many")
    door.check_space(state, door.MAX_MEMBERS)
    return [ev.Event(actor=HOST, member_joined=seat)]


def revoke(state: RoomState, pass_id: str) -> list[ev.Event]:
    if state.people.role_of(pass_id) not in OUTSIDERS:
        raise NotFound(f"There is no pass {pass_id!r}. pass.list has those that hold.")
    return door.unseat(state, ev.MemberLeft(member_id=pass_id, kicked=True), by=HOST)
