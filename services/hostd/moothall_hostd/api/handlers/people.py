"""Who is in the room, and as what."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import DAY
from moothall.errors import Denied
from moothall.state.token_file import TokenFile
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.team_pb2 import Teammate
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.api.links import Links
from moothall_hostd.room.members import access, chat, door, invites, pairing, teammates
from moothall_hostd.room.state.people import teammate_of
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import PARTICIPANT
from moothall_hostd.team.team_connection import TeamConnection, not_shared

_TURNED_AWAY = {
    ev.ANSWER_REFUSED: ("refused", "The host did not let you in. Talk to them before you retry."),
    ev.ANSWER_LAPSED: ("lapsed", "The host did not answer in two minutes. Tell them, and retry."),
    ev.ANSWER_WITHDRAWN: ("bad_code", "The host has replaced the link. Ask for the new one."),
}
_PAIRING_WARNING = (
    "Whoever opens this link first can approve commands on your machine. A browser runs code that "
    "the relay serves, so pair one only if you trust the relay. `moothall join` does not need to."
)
_TERMINAL_PAIRING_WARNING = (
    "Whoever opens this link first can approve commands on your machine. Only `moothall join` "
    "opens it, because the room's link is plain HTTP. To pair a browser, use HTTPS: host with "
    "--public-url behind a tunnel, with --lan --tls-cert --tls-key, or on an HTTPS relay."
)


@dataclass
class PeopleHandlers(Handlers):
    """The operations on knocks, seats, roles, invites and chat."""

    _links: Links
    _checkpoint: Checkpoint
    _host_token: TokenFile
    _team: TeamConnection | None

    async def knock(
        self, caller: Caller, request: rpc.KnockRequest
    ) -> AsyncIterator[rpc.KnockResponse]:
        key = caller.origin.key
        if not key:
            raise Denied("Guests come in through the relay. Use `moothall join` with the link.")
        who = await self._teammate(caller, request, "join.knock")
        if request.insecure_page:
            self._refuse_device(key, request.code)
        self._room.once(None, lambda: self._answer_knock(key, who, request))
        if waiting := door.knock_of(self._state, key):
            yield rpc.KnockResponse()
            decided = await self._room.next_event(
                lambda event: event.join_decided.request_id == waiting.request_id
            )
            if who and decided.join_decided.answer == ev.ANSWER_WITHDRAWN:
                raise door.off_team()
            if refusal := _TURNED_AWAY.get(decided.join_decided.answer):
                raise Denied(refusal[1], reason=refusal[0])
        yield rpc.KnockResponse(seat=self._seat(caller, who))

    async def resume_seat(
        self, caller: Caller, request: rpc.ResumeSeatRequest
    ) -> rpc.ResumeSeatResponse:
        who = await self._teammate(caller, request, "seat.resume")
        # Timers stand still while a laptop sleeps, so a pairing or a pass may be overdue.
        if not self._room.ended:
            self._room.lapse()
        if request.insecure_page:
            self._refuse_device(caller.origin.key, "")
        return rpc.ResumeSeatResponse(seat=self._seat(caller, who))

    async def leave(self, caller: Caller, request: rpc.LeaveRequest) -> None:
        self._once(caller, request, door.leave, caller.id)
        await self._revoke(caller.id)

    async def kick(self, caller: Caller, request: rpc.KickRequest) -> None:
        guest = request.member_id

        def rule(state: RoomState) -> list[ev.Event]:
            if teammate_of(state.people.guest(guest)):
                return teammates.kick(state, guest)
            return door.kick(state, guest, ban=request.ban)

        events = self._once(caller, request, rule)
        await self._revoke(guest)
        if events[-1].HasField("invite_replaced"):
            self._room.tell([self._links.ready()])

    async def lift_ban(self, caller: Caller, request: rpc.LiftBanRequest) -> None:
        self._once(caller, request, door.lift_ban, request.member_id)

    async def set_role(self, caller: Caller, request: rpc.SetRoleRequest) -> None:
        self._once(caller, request, access.set_role, request.member_id, request.role)

    async def request_access(
        self, caller: Caller, request: rpc.RequestAccessRequest
    ) -> rpc.RequestAccessResponse:
        note, now = request.note, self._now()
        (asked,) = self._once(caller, request, access.request, note, caller.id, now)
        return rpc.RequestAccessResponse(request_id=asked.access_requested.request_id)

    async def describe_door(
        self, caller: Caller, request: rpc.DescribeDoorRequest
    ) -> rpc.DescribeDoorResponse:
        return rpc.DescribeDoorResponse(
            invites=self._state.people.invites.values(), banned=self._state.people.banned.values()
        )

    async def show_invite(
        self, caller: Caller, request: rpc.ShowInviteRequest
    ) -> rpc.ShowInviteResponse:
        return rpc.ShowInviteResponse(link=self._links.link())

    async def create_invite(
        self, caller: Caller, request: rpc.CreateInviteRequest
    ) -> rpc.CreateInviteResponse:
        role, direct, now = request.role or PARTICIPANT, request.without_knock, self._now()
        (made,) = self._once(caller, request, invites.for_guest, role, now, without_knock=direct)
        invite = made.invite_created
        return rpc.CreateInviteResponse(link=self._links.link(invite.invite_id), invite=invite)

    async def pair_device(
        self, caller: Caller, request: rpc.PairDeviceRequest
    ) -> rpc.PairDeviceResponse:
        now, unsafe = self._now(), not self._links.are_safe_for_browsers
        (made,) = self._once(
            caller, request, invites.for_device, request.hours, now, terminal_only=unsafe
        )
        invite = made.invite_created
        return rpc.PairDeviceResponse(
            link=self._links.link(invite.invite_id, terminal_only=invite.terminal_only),
            invite=invite,
            warning=_TERMINAL_PAIRING_WARNING if invite.terminal_only else _PAIRING_WARNING,
        )

    async def revoke_invite(
        self, caller: Caller, request: rpc.RevokeInviteRequest
    ) -> rpc.RevokeInviteResponse:
        if request.invite_id:
            self._once(caller, request, door.revoke_invite, request.invite_id)
        else:
            self._once(caller, request, door.replace_link)
            self._room.tell([self._links.ready()])
        return rpc.RevokeInviteResponse(link=self._links.link())

    async def revoke_token(self, caller: Caller, request: rpc.RevokeTokenRequest) -> None:
        for token_id in self._host_token.replace():
            await self._revoke(token_id)

    async def post_chat(self, caller: Caller, request: rpc.PostChatRequest) -> None:
        self._once(caller, request, chat.post, request.text, request.to, caller.id)

    async def _teammate(
        self, caller: Caller, request: rpc.KnockRequest | rpc.ResumeSeatRequest, op: str
    ) -> Teammate | None:
        if not request.HasField("proof"):
            return None
        if self._team is None:
            raise not_shared()
        return await self._team.identify(request.proof, op, caller.origin)

    def _refuse_device(self, key: bytes, code: str) -> None:
        """Refuse a page on plain HTTP if it holds a pairing link's code or a device's key."""
        invite_id = self._links.invite_with(code) or ""
        if ended := pairing.end_exposed(self._state, key, invite_id):
            self._room.commit(ended)
            raise pairing.needs_https()

    def _answer_knock(
        self, key: bytes, who: Teammate | None, request: rpc.KnockRequest
    ) -> list[ev.Event]:
        if who:
            return teammates.knock(self._state, key, who, self._now())
        state, invite_id = self._state, self._links.invite_with(request.code)
        if invite_id is not None:
            return door.knock(state, key, request.name, invite_id, self._now())
        # A seat, or a place at the door, outlasts the link that led to it.
        if door.seat_of(state, key) or door.knock_of(state, key):
            return []
        raise door.bad_code()

    def _seat(self, caller: Caller, who: Teammate | None) -> rpc.Seat:
        key = caller.origin.key
        member = door.seat_of(self._state, key)
        if member is None:
            raise door.no_seat(self._state, key)
        if teammate_of(member) != who:
            raise Denied(
                "This seat needs the proof of the device that took it.", reason="bad_proof"
            )
        # A teammate's token ends with its connection, so that the next one meets the roster again.
        handshake = caller.origin.handshake if who else b""
        tokens = self._checkpoint.tokens
        token = tokens.issue(member.member_id, member.role, key=key, handshake=handshake)
        return rpc.Seat(member_id=member.member_id, role=member.role, name=member.name, token=token)

    async def _revoke(self, name: str) -> None:
        await self._checkpoint.revoke(name, until=self._now() + DAY)
