"""Who is in a room, who is invited, and who is shut out."""

from copy import copy
from dataclasses import dataclass, field
from typing import Any

from moothall.errors import Denied, Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.room.types import HOST, PARTICIPANT, seconds


@dataclass
class People:
    """A room's members, its open invites, and those who have lost their seats."""

    invite: int = 0
    """How often the link has been replaced."""
    members: dict[str, ev.MemberJoined] = field(default_factory=dict)
    former: dict[bytes, ev.MemberLeft] = field(default_factory=dict)
    """By Noise key, those who were put out, so that they can be told why when they return."""
    accepted: set[str] = field(default_factory=set)
    """The teammates' devices that the host has said yes to."""
    banned: dict[bytes, ev.MemberJoined] = field(default_factory=dict)
    invites: dict[str, ev.InviteCreated] = field(default_factory=dict)
    access_refused_at: dict[bytes, float] = field(default_factory=dict)
    """By Noise key, so that leaving and returning does not end the pause."""
    seat_ends: dict[str, float] = field(default_factory=dict)
    """For paired devices and passes."""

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

    def apply(self, body: object, at: float, settled: Any) -> None:
        """`settled` is the event that opened the card that this one settles."""
        match body:
            case ev.RoomOpened():
                self.members[HOST] = ev.MemberJoined(member_id=HOST, name=body.host_name, role=HOST)
            case ev.InviteReplaced():
                self.invite += 1
            case ev.InviteCreated():
                self.invites[body.invite_id] = body
            case ev.InviteEnded():
                del self.invites[body.invite_id]
            case ev.JoinDecided() | ev.BriefingDecided() if body.answer == ev.ANSWER_ALLOWED:
                self._accept(settled.teammate)
            case ev.MemberJoined():
                # A copy, since a change of role must not reach into the event.
                self.members[body.member_id] = copy(body)
                self.former.pop(body.key, None)
                if body.HasField("expires_at"):
                    self.seat_ends[body.member_id] = seconds(body.expires_at)
            case ev.PairingRenewed():
                self.members[body.member_id].expires_at.CopyFrom(body.expires_at)
                self.seat_ends[body.member_id] = seconds(body.expires_at)
            case ev.MemberLeft():
                self.seat_ends.pop(body.member_id, None)
                member = self.members.pop(body.member_id)
                if body.kicked or body.expired or body.off_team:
                    self.former[member.key] = body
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
            case ev.AccessDecided(answer=ev.ANSWER_REFUSED):
                self.access_refused_at[self.members[settled.member_id].key] = at

    def _accept(self, teammate: Teammate) -> None:
        if teammate.device:
            self.accepted.add(teammate.device)


def teammate_of(who: ev.MemberJoined | ev.JoinRequested) -> Teammate | None:
    return who.teammate if who.HasField("teammate") else None
