"""Who gets in, and who is put out."""

from moothall.errors import Denied, Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room import runs
from moothall_hostd.room.state import HOST, PARTICIPANT, RoomState, Rules, timestamp

KNOCK_SECONDS = 120
MAX_KNOCKS = 5
MAX_MEMBERS = 1000


def seat_of(state: RoomState, key: bytes) -> ev.MemberJoined | None:
    return next((each for each in state.members.values() if key and each.key == key), None)


def knock_of(state: RoomState, key: bytes) -> ev.JoinRequested | None:
    return next((each for each in state.knocks.values() if each.key == key), None)


def no_seat(state: RoomState, key: bytes) -> Denied:
    if key in state.kicked:
        return Denied("The host removed you from the room. Ask them why.", reason="kicked")
    return Denied("You have no seat in this room. Join with its link.", reason="no_seat")


def knock(state: RoomState, rules: Rules, key: bytes, name: str, now: float) -> list[ev.Event]:
    """For someone who has shown the invite code."""
    if seat_of(state, key) or knock_of(state, key):
        return []
    if len(state.members) + len(state.knocks) >= MAX_MEMBERS:
        raise Restricted("The room is full. Ask the host to free a seat.", reason="room_full")
    if rules.admission == "open":
        return [_seat(state, key, name, by="")]
    if len(state.knocks) >= MAX_KNOCKS:
        raise Restricted(
            f"{MAX_KNOCKS} people are already waiting. Try again in two minutes.",
            reason="door_busy",
        )
    request = ev.JoinRequested(
        request_id=state.next_id("k"),
        name=name.strip(),
        key=key,
        expires_at=timestamp(now + KNOCK_SECONDS),
    )
    return [ev.Event(only_for=[HOST], join_requested=request)]


def decide(state: RoomState, request_id: str, *, allow: bool) -> list[ev.Event]:
    request = state.knocks.get(request_id)
    if request is None:
        raise NotFound(f"Nobody is waiting as {request_id!r}. It may have lapsed or been answered.")
    if not allow:
        return [settle(request_id, ev.ANSWER_REFUSED, by=HOST)]
    seated = _seat(state, request.key, request.name, by=HOST)
    return [settle(request_id, ev.ANSWER_ALLOWED, by=HOST), seated]


def settle(request_id: str, answer: ev.Answer, by: str) -> ev.Event:
    decided = ev.JoinDecided(request_id=request_id, answer=answer)
    return ev.Event(actor=by, only_for=[HOST], join_decided=decided)


def replace_invite(state: RoomState) -> list[ev.Event]:
    withdrawn = [settle(each, ev.ANSWER_WITHDRAWN, by=HOST) for each in state.knocks]
    return [*withdrawn, ev.Event(actor=HOST, only_for=[HOST], invite_replaced=ev.InviteReplaced())]


def kick(state: RoomState, rules: Rules, member_id: str) -> list[ev.Event]:
    if member_id == HOST:
        raise Invalid("The host cannot be removed. Close the room instead.")
    if member_id not in state.members:
        raise NotFound(f"There is no member {member_id!r}. room.describe lists them.")
    # With nobody at the door, the old link would let them straight back in.
    new_link = replace_invite(state) if rules.admission == "open" else []
    return [*_unseat(state, member_id, by=HOST), *new_link]


def leave(state: RoomState, member_id: str) -> list[ev.Event]:
    return _unseat(state, state.member(member_id).member_id, by=member_id)


def _unseat(state: RoomState, member_id: str, by: str) -> list[ev.Event]:
    left = ev.MemberLeft(member_id=member_id, kicked=by == HOST)
    return [*runs.abort_all_of(state, member_id, by), ev.Event(actor=by, member_left=left)]


def _seat(state: RoomState, key: bytes, name: str, by: str) -> ev.Event:
    taken = {member.name.casefold() for member in state.members.values()} | {HOST}
    unique, copies = name.strip(), 1
    while unique.casefold() in taken:
        copies += 1
        unique = f"{name.strip()}-{copies}"
    joined = ev.MemberJoined(member_id=state.next_id("m"), name=unique, role=PARTICIPANT, key=key)
    return ev.Event(actor=by, member_joined=joined)
