"""Who gets in, and who is put out."""

from collections.abc import Callable

from moothall.errors import Conflict, Denied, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.room_pb2 import DecideJoinRequest
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.room.members import invites
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.people import teammate_of
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import runs
from moothall_hostd.room.types import DEVICE, HOST, PARTICIPANT, VIEWER, timestamp

KNOCK_SECONDS = 120
MAX_KNOCKS = 5
MAX_MEMBERS = 1000
TYPED = "~"
"""In a team, it starts each name that nobody has vouched for. No account's name can hold it."""


def seat_of(state: RoomState, key: bytes) -> ev.MemberJoined | None:
    return next((each for each in state.people.members.values() if key and each.key == key), None)


def knock_of(state: RoomState, key: bytes) -> ev.JoinRequested | None:
    return next((each for each in state.cards.of(ev.JoinRequested) if each.key == key), None)


def withdraw_knocks(
    state: RoomState, which: Callable[[ev.JoinRequested], object], by: str
) -> list[ev.Event]:
    return state.cards.withdraw(
        lambda x: isinstance(x.body, ev.JoinRequested) and which(x.body), by
    )


def no_seat(state: RoomState, key: bytes) -> Denied:
    left = state.people.former.get(key, ev.MemberLeft())
    if key in state.people.banned:
        return Denied("The host has banned you from the room. Ask them why.", reason="banned")
    if left.kicked:
        return Denied("The host removed you from the room. Ask them why.", reason="kicked")
    if left.expired:
        return Denied("This device's pairing has ended. Pair it again.", reason="pairing_ended")
    if left.off_team:
        return off_team()
    return Denied("You have no seat in this room. Join with its link.", reason="no_seat")


def off_team() -> Denied:
    return Denied(
        "You are not in this room's team, or the room is no longer shared with it.",
        reason="not_a_member",
    )


def bad_code() -> Denied:
    return Denied(
        "The link is wrong, used up or replaced. Ask the host for a current one.", reason="bad_code"
    )


def knock(state: RoomState, key: bytes, name: str, invite_id: str, now: float) -> list[ev.Event]:
    """For someone who has shown the room's code, or that of the one-time invite named."""
    if key in state.people.banned:
        raise no_seat(state, key)
    invite = state.people.invites[invite_id] if invite_id else ev.InviteCreated(role=PARTICIPANT)
    if held := seat_of(state, key):
        return _use_up(state, held, invite, now) if invite_id else []
    waiting = knock_of(state, key)
    if waiting and invite_id in ("", waiting.invite_id):
        return []
    if invite_id and any(each.invite_id == invite_id for each in state.cards.of(ev.JoinRequested)):
        raise bad_code()
    check_space(state, MAX_MEMBERS)
    name = (TYPED if state.options.team else "") + name.strip()
    earlier = []
    if waiting:
        # The new invite takes the place of the link that they knocked with.
        earlier = [
            *withdraw_knocks(state, lambda each: each.key == key, by=""),
            *invites.end(state, waiting.invite_id, by=""),
        ]
    if state.options.admission == "open" or invite.without_knock:
        seated = seat(state, key, name, invite.role, by="")
        if invite.seat_seconds:
            seated.member_joined.expires_at.CopyFrom(timestamp(now + invite.seat_seconds))
        seated.member_joined.terminal_only = invite.terminal_only
        return [*earlier, *invites.end(state, invite_id, by=""), seated]
    request = ev.JoinRequested(name=name, key=key, invite_id=invite_id, role=invite.role)
    return [*earlier, *wait(state, request, now)]


def _use_up(
    state: RoomState, held: ev.MemberJoined, invite: ev.InviteCreated, now: float
) -> list[ev.Event]:
    """A one-time link that a seated member opens must not stay open for someone else."""
    if held.role != invite.role:
        raise Conflict(
            f"You have a seat as a {held.role}. Join under another name to use this link."
        )
    events = invites.end(state, invite.invite_id, by="")
    if held.role == DEVICE:
        until = timestamp(now + invite.seat_seconds)
        renewed = ev.PairingRenewed(member_id=held.member_id, expires_at=until)
        events.append(ev.Event(only_for=[HOST], pairing_renewed=renewed))
    return events


def check_space(state: RoomState, limit: int) -> None:
    if len(state.people.members) + len(state.cards.of(ev.JoinRequested)) >= limit:
        raise Restricted("The room is full. Ask the host to free a seat.", reason="room_full")


def wait(state: RoomState, request: ev.JoinRequested, now: float) -> list[ev.Event]:
    # Teammates and link guests queue apart, so that neither can keep the other out.
    are_teammates = [each.HasField("teammate") for each in state.cards.of(ev.JoinRequested)]
    if are_teammates.count(request.HasField("teammate")) >= MAX_KNOCKS:
        raise Restricted(
            f"{MAX_KNOCKS} people are already waiting. Try again in two minutes.",
            reason="door_busy",
        )
    request.request_id = state.next_id("k", ev.JoinRequested)
    request.expires_at.CopyFrom(timestamp(now + KNOCK_SECONDS))
    return [ev.Event(only_for=[HOST], join_requested=request)]


def decide(
    state: RoomState, card: Card[ev.JoinRequested], request: DecideJoinRequest, by: str
) -> list[ev.Event]:
    knock, role = card.body, request.role or card.body.role
    events = [*invites.end(state, knock.invite_id, by), card.answer(by, allow=request.allow)]
    if request.allow:
        events.append(seat(state, knock.key, knock.name, role, by, teammate_of(knock)))
    return events


def replace_link(state: RoomState) -> list[ev.Event]:
    return [
        *withdraw_knocks(state, lambda each: not teammate_of(each), by=HOST),
        *(event for each in state.people.invites for event in invites.end(state, each, by=HOST)),
        ev.Event(actor=HOST, only_for=[HOST], invite_replaced=ev.InviteReplaced()),
    ]


def revoke_invite(state: RoomState, invite_id: str) -> list[ev.Event]:
    if invite_id not in state.people.invites:
        raise NotFound(f"No invite is open as {invite_id!r}. door.describe lists them.")
    withdrawn = withdraw_knocks(state, lambda each: each.invite_id == invite_id, by=HOST)
    return [*withdrawn, *invites.end(state, invite_id, by=HOST)]


def kick(state: RoomState, member_id: str, *, ban: bool) -> list[ev.Event]:
    guest = state.people.guest(member_id)
    # With nobody at the door, the old link would let them straight back in.
    came_by_link = guest.role in (PARTICIPANT, VIEWER)
    new_link = replace_link(state) if state.options.admission == "open" and came_by_link else []
    left = ev.MemberLeft(member_id=member_id, kicked=True, banned=ban)
    return [*unseat(state, left, by=HOST), *new_link]


def lift_ban(state: RoomState, member_id: str) -> list[ev.Event]:
    if all(each.member_id != member_id for each in state.people.banned.values()):
        raise NotFound(f"{member_id!r} is not banned. door.describe lists those who are.")
    return [ev.Event(actor=HOST, only_for=[HOST], ban_lifted=ev.BanLifted(member_id=member_id))]


def leave(state: RoomState, member_id: str) -> list[ev.Event]:
    state.people.member(member_id, PARTICIPANT, VIEWER, DEVICE)
    return unseat(state, ev.MemberLeft(member_id=member_id), by=member_id)


def expire(state: RoomState, member_id: str) -> list[ev.Event]:
    return unseat(state, ev.MemberLeft(member_id=member_id, expired=True), by="")


def unseat(state: RoomState, left: ev.MemberLeft, by: str) -> list[ev.Event]:
    return [*runs.end_all_of(state, left.member_id, by), ev.Event(actor=by, member_left=left)]


def seat(
    state: RoomState, key: bytes, name: str, role: str, by: str, teammate: Teammate | None = None
) -> ev.Event:
    taken = {member.name.casefold() for member in state.people.members.values()} | {HOST}
    unique, copies = name, 1
    while unique.casefold() in taken:
        copies += 1
        # "ada-2" could be another teammate's own name.
        unique = f"{name}{'#' if teammate else '-'}{copies}"
    joined = ev.MemberJoined(
        member_id=state.next_id("m", ev.MemberJoined),
        name=unique,
        role=role,
        key=key,
        teammate=teammate,
    )
    return ev.Event(actor=by, member_joined=joined)
