"""Who is in a room, who waits at its door or is shut out, and who sees which event."""

from copy import copy
from dataclasses import dataclass, field

from moothall.errors import Denied, Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.room.types import DEVICE, HOST, PARTICIPANT, seconds

_PRIVATE_CARDS = (
    *("join_requested", "join_decided", "access_requested", "access_decided"),
    *("briefing_requested", "briefing_decided", "import_offered", "import_decided"),
)


@dataclass
class People:
    """A part of `RoomState`."""

    invite: int = 0
    """How often the link has been replaced."""
    members: dict[str, ev.MemberJoined] = field(default_factory=dict)
    kicked: set[bytes] = field(default_factory=set)
    """Noise keys, so that those who return can be told why they have no seat."""
    expired: set[bytes] = field(default_factory=set)
    off_team: set[bytes] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)
    """The teammates' devices that the host has said yes to."""
    banned: dict[bytes, ev.MemberJoined] = field(default_factory=dict)
    invites: dict[str, ev.InviteCreated] = field(default_factory=dict)
    access_requests: dict[str, ev.AccessRequested] = field(default_factory=dict)
    access_refused_at: dict[bytes, float] = field(default_factory=dict)
    """By Noise key, so that leaving and returning does not end the pause."""
    seat_ends: dict[str, float] = field(default_factory=dict)
    """For paired devices and passes."""
    knocks: dict[str, ev.JoinRequested] = field(default_factory=dict)

    def role_of(self, member_id: str) -> str | None:
        return self.members[member_id].role if member_id in self.members else None

    def member(self, member_id: str, *roles: str) -> ev.MemberJoined:
        """The member who gives a command, which may be for some roles only."""
        if member_id not in self.members:
            raise Denied("You no longer have a seat in this room.", reason="no_seat")
        member = self.members[member_id]
        if roles and member.role not in roles:
            raise Denied(f"A {member.role} may not do that.")
        return member

    def guest(self, member_id: str) -> ev.MemberJoined:
        """The member whom the host's command is about."""
        if member_id == HOST:
            raise Invalid("That is the host, whose seat stays as it is. Name a guest.")
        if member_id not in self.members:
            raise NotFound(f"There is no member {member_id!r}. room.describe lists them.")
        return self.members[member_id]

    def _apply_to_people(self, body: object, at: float) -> None:
        match body:
            case ev.InviteReplaced():
                self.invite += 1
            case ev.InviteCreated():
                self.invites[body.invite_id] = body
            case ev.InviteEnded():
                del self.invites[body.invite_id]
            case ev.JoinRequested():
                self.knocks[body.request_id] = body
            case ev.JoinDecided():
                knock = self.knocks.pop(body.request_id)
                if body.answer == ev.ANSWER_ALLOWED:
                    self._accept(knock.teammate)
            case ev.MemberJoined():
                # A copy, since a change of role must not reach into the event.
                self.members[body.member_id] = copy(body)
                self.kicked.discard(body.key)
                self.expired.discard(body.key)
                self.off_team.discard(body.key)
                if body.HasField("expires_at"):
                    self.seat_ends[body.member_id] = seconds(body.expires_at)
            case ev.PairingRenewed():
                self.members[body.member_id].expires_at.CopyFrom(body.expires_at)
                self.seat_ends[body.member_id] = seconds(body.expires_at)
            case ev.MemberLeft():
                self.seat_ends.pop(body.member_id, None)
                member = self.members.pop(body.member_id)
                if body.kicked:
                    self.kicked.add(member.key)
                if body.expired:
                    self.expired.add(member.key)
                if body.off_team:
                    self.off_team.add(member.key)
                if body.kicked or body.off_team:
                    self.accepted.discard(member.teammate.device)
                if body.banned:
                    self.banned[member.key] = member
            case ev.BanLifted():
                self.banned = {
                    k: m for k, m in self.banned.items() if m.member_id != body.member_id
                }
            case ev.RoleChanged():
                self.members[body.member_id].role = body.role
                if body.role == PARTICIPANT:
                    self._accept(self.members[body.member_id].teammate)
            case ev.AccessRequested():
                self.access_requests[body.request_id] = body
            case ev.AccessDecided():
                asker = self.members[self.access_requests.pop(body.request_id).member_id]
                if body.answer == ev.ANSWER_REFUSED:
                    self.access_refused_at[asker.key] = at

    def _accept(self, teammate: Teammate) -> None:
        if teammate.device:
            self.accepted.add(teammate.device)


def may_see(member: ev.MemberJoined, event: ev.Event) -> bool:
    if not event.only_for or member.member_id in event.only_for:
        return True
    return member.role == DEVICE and event.WhichOneof("body") in _PRIVATE_CARDS


def teammate_of(who: ev.MemberJoined | ev.JoinRequested) -> Teammate | None:
    return who.teammate if who.HasField("teammate") else None
