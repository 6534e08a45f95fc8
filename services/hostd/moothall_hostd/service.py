"""The room's operations. The checkpoint has already settled who is calling and that they may."""

import asyncio
import hashlib
import hmac
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing

from google.protobuf.message import Message

from moothall.checkpoint.caller import Caller
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import DAY
from moothall.errors import Denied
from moothall.link import Link
from moothall.sealed.identity import RoomIdentity
from moothall.tasks import forever
from moothall.token_file import TokenFile
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.live import LiveRoom
from moothall_hostd.room import approvals, chat, door, runs
from moothall_hostd.room.state import HOST, Run
from moothall_hostd.turns import Turns
from moothall_hostd.uplink import Uplink
from moothall_hostd.watch import watch

_TURNED_AWAY = {
    ev.ANSWER_REFUSED: ("refused", "The host did not let you in. Talk to them before you retry."),
    ev.ANSWER_LAPSED: ("lapsed", "The host did not answer in two minutes. Tell them, and retry."),
    ev.ANSWER_WITHDRAWN: ("bad_code", "The host has replaced the link. Ask for the new one."),
}


class RoomService:
    def __init__(
        self,
        room: LiveRoom,
        identity: RoomIdentity,
        checkpoint: Checkpoint,
        host_token: TokenFile,
        uplink: Uplink,
    ) -> None:
        self.closing = asyncio.Event()
        self.whereabouts = ev.RoomReady()
        """What `room.ready` says of this process."""
        self._room = room
        self._state = room.state
        self._identity = identity
        self._checkpoint = checkpoint
        self._host_token = host_token
        self._uplink = uplink
        self._turns = Turns()

    def ready(self) -> ev.Event:
        ready = ev.RoomReady(
            link=str(self._link()),
            room=self._identity.room,
            open_admission=self._room.rules.admission == "open",
        )
        ready.MergeFrom(self.whereabouts)
        return ev.Event(only_for=[HOST], room_ready=ready)

    async def knock(
        self, caller: Caller, request: rpc.KnockRequest
    ) -> AsyncIterator[rpc.KnockResponse]:
        key = caller.origin.key
        if not key:
            raise Denied("Guests come in through the relay. Use `moothall join` with the link.")
        if not door.seat_of(self._state, key):
            if not hmac.compare_digest(request.code.encode(), self._link().code.encode()):
                raise Denied(
                    "The link is wrong or has been replaced. Ask the host for the current one.",
                    reason="bad_code",
                )
            now = self._room.clock.now()
            self._room.commit(door.knock(self._state, self._room.rules, key, request.name, now))
        if waiting := door.knock_of(self._state, key):
            yield rpc.KnockResponse()
            decided = await self._room.next_event(
                lambda event: event.join_decided.request_id == waiting.request_id
            )
            if refusal := _TURNED_AWAY.get(decided.join_decided.answer):
                raise Denied(refusal[1], reason=refusal[0])
        yield rpc.KnockResponse(seat=self._seat(key))

    async def decide_join(
        self, caller: Caller, request: rpc.DecideJoinRequest
    ) -> rpc.DecideJoinResponse:
        events = self._once(
            caller,
            request,
            lambda: door.decide(self._state, request.request_id, allow=request.allow),
        )
        return rpc.DecideJoinResponse(member_id=events[-1].member_joined.member_id)

    async def resume_seat(
        self, caller: Caller, request: rpc.ResumeSeatRequest
    ) -> rpc.ResumeSeatResponse:
        return rpc.ResumeSeatResponse(seat=self._seat(caller.origin.key))

    async def leave(self, caller: Caller, request: rpc.LeaveRequest) -> rpc.LeaveResponse:
        self._once(caller, request, lambda: door.leave(self._state, caller.id))
        await self._revoke(caller.id)
        return rpc.LeaveResponse()

    async def kick(self, caller: Caller, request: rpc.KickRequest) -> rpc.KickResponse:
        events = self._once(
            caller, request, lambda: door.kick(self._state, self._room.rules, request.member_id)
        )
        await self._revoke(request.member_id)
        if events[-1].HasField("invite_replaced"):
            self._room.tell([self.ready()])
        return rpc.KickResponse()

    async def show_invite(
        self, caller: Caller, request: rpc.ShowInviteRequest
    ) -> rpc.ShowInviteResponse:
        return rpc.ShowInviteResponse(link=str(self._link()))

    async def revoke_invite(
        self, caller: Caller, request: rpc.RevokeInviteRequest
    ) -> rpc.RevokeInviteResponse:
        self._once(caller, request, lambda: door.replace_invite(self._state))
        self._room.tell([self.ready()])
        return rpc.RevokeInviteResponse(link=str(self._link()))

    async def revoke_token(
        self, caller: Caller, request: rpc.RevokeTokenRequest
    ) -> rpc.RevokeTokenResponse:
        for token_id in self._host_token.replace():
            await self._revoke(token_id)
        return rpc.RevokeTokenResponse()

    async def submit_prompt(
        self, caller: Caller, request: rpc.SubmitPromptRequest
    ) -> rpc.SubmitPromptResponse:
        rules, now = self._room.rules, self._room.clock.now()
        (queued,) = self._once(
            caller, request, lambda: runs.submit(self._state, rules, request.text, caller.id, now)
        )
        return rpc.SubmitPromptResponse(run_id=queued.prompt_queued.run_id)

    async def decide_prompt(
        self, caller: Caller, request: rpc.DecidePromptRequest
    ) -> rpc.DecidePromptResponse:
        self._once(
            caller,
            request,
            lambda: runs.decide_held(self._state, request.run_id, allow=request.allow),
        )
        return rpc.DecidePromptResponse()

    async def abort_run(self, caller: Caller, request: rpc.AbortRunRequest) -> rpc.AbortRunResponse:
        self._once(caller, request, lambda: runs.abort(self._state, request.run_id, caller.id))
        return rpc.AbortRunResponse()

    async def decide_approval(
        self, caller: Caller, request: rpc.DecideApprovalRequest
    ) -> rpc.DecideApprovalResponse:
        card, choice, reason = request.approval_id, request.choice, request.reason
        self._once(caller, request, lambda: approvals.decide(self._state, card, choice, reason))
        return rpc.DecideApprovalResponse()

    async def trust_context(
        self, caller: Caller, request: rpc.TrustContextRequest
    ) -> rpc.TrustContextResponse:
        self._once(caller, request, lambda: runs.trust(self._state))
        return rpc.TrustContextResponse()

    async def clear_context(
        self, caller: Caller, request: rpc.ClearContextRequest
    ) -> rpc.ClearContextResponse:
        self._once(caller, request, lambda: runs.clear(self._state))
        return rpc.ClearContextResponse()

    async def post_chat(self, caller: Caller, request: rpc.PostChatRequest) -> rpc.PostChatResponse:
        self._once(
            caller, request, lambda: chat.post(self._state, request.text, request.to, caller.id)
        )
        return rpc.PostChatResponse()

    async def describe_room(
        self, caller: Caller, request: rpc.DescribeRoomRequest
    ) -> rpc.DescribeRoomResponse:
        state, described = self._state, rpc.DescribeRoomResponse

        def brief(run: Run) -> rpc.DescribeRoomResponse.Run:
            return described.Run(run_id=run.id, author=run.author, held=run.held_until is not None)

        return described(
            room=self._identity.room,
            model=state.model,
            members=[
                described.Member(member_id=each.member_id, name=each.name, role=each.role)
                for each in state.members.values()
            ],
            running=brief(state.run) if state.run else None,
            queue=map(brief, state.queue.values()),
            tainted=state.tainted,
        )

    async def list_history(
        self, caller: Caller, request: rpc.ListHistoryRequest
    ) -> rpc.ListHistoryResponse:
        await self._turns.take(caller.id)
        return self._room.page(caller.id, request.after_seq)

    async def watch_room(
        self, caller: Caller, request: rpc.WatchRoomRequest
    ) -> AsyncIterator[rpc.WatchRoomResponse]:
        me = self._state.member(caller.id)
        joined = ev.RoomJoined(
            member_id=me.member_id, role=me.role, name=me.name, room=self._identity.room
        )
        yield rpc.WatchRoomResponse(events=[self.ready(), ev.Event(room_joined=joined)])
        async with aclosing(watch(self._room, caller.id, request.after_seq)) as news:
            async for events in news:
                yield rpc.WatchRoomResponse(events=events)

    async def follow_room(
        self, caller: Caller, request: rpc.FollowRoomRequest
    ) -> AsyncIterator[rpc.FollowRoomResponse]:
        await self._turns.take(caller.id)
        page = self._room.page(caller.id, request.after_seq)
        response = rpc.FollowRoomResponse(events=page.events, last_seq=page.last_seq)
        if page.more:
            yield response
            return
        assert self._uplink.gate, "only a sealed connection gets here"
        with self._uplink.gate.following(caller):
            response.events.extend(self._room.draft_so_far())
            yield response
            await forever()

    async def close_room(
        self, caller: Caller, request: rpc.CloseRoomRequest
    ) -> rpc.CloseRoomResponse:
        self._room.stop(close=True)
        self.closing.set()
        return rpc.CloseRoomResponse()

    def _once(
        self, caller: Caller, request: Message, rule: Callable[[], list[ev.Event]]
    ) -> list[ev.Event]:
        """The same caller, request and retry id make the same call, across restarts too."""
        if not caller.origin.retry_id:
            return self._room.once(None, rule)
        call = f"{caller.id} {request.DESCRIPTOR.name} {caller.origin.retry_id!r} ".encode()
        return self._room.once(hashlib.sha256(call + request.SerializeToString()).digest(), rule)

    def _link(self) -> Link:
        code = self._identity.invite_code(self._state.invite)
        return Link(self._uplink.public_url, self._identity.room, code)

    def _seat(self, key: bytes) -> rpc.Seat:
        member = door.seat_of(self._state, key)
        if member is None:
            raise door.no_seat(self._state, key)
        token = self._checkpoint.tokens.issue(member.member_id, member.role, key=key)
        return rpc.Seat(member_id=member.member_id, role=member.role, name=member.name, token=token)

    async def _revoke(self, name: str) -> None:
        await self._checkpoint.revoke(name, until=self._room.clock.now() + DAY)
