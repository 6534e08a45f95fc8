"""Following the room, and closing it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field

from moothall.cancellation import forever
from moothall.checkpoint.caller import Caller
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.api.links import Links
from moothall_hostd.api.relay.uplink import Uplink
from moothall_hostd.api.roles import ROLES
from moothall_hostd.api.watch import watch
from moothall_hostd.live.fair_queue import FairQueue
from moothall_hostd.room import status
from moothall_hostd.room.state.people import teammate_of
from moothall_hostd.room.state.run import Run, RunState
from moothall_hostd.room.threads import leave
from moothall_hostd.room.types import HOST
from moothall_hostd.team.team_connection import TeamConnection


@dataclass
class WatchHandlers(Handlers):
    """The operations that describe the room, send its events, and close it."""

    _links: Links
    _uplink: Uplink
    _team: TeamConnection | None
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    _readers: FairQueue = field(default_factory=FairQueue)

    async def describe_room(
        self, caller: Caller, request: rpc.DescribeRoomRequest
    ) -> rpc.DescribeRoomResponse:
        state, described = self._state, rpc.DescribeRoomResponse

        def brief(run: Run) -> rpc.DescribeRoomResponse.Run:
            return described.Run(run_id=run.id, author=run.author, held=run.state is RunState.HELD)

        return described(
            room=self._room.identity.room,
            model=state.settings.model,
            members=[
                described.Member(
                    member_id=each.member_id,
                    name=each.name,
                    role=each.role,
                    here=each.member_id in self._room.here,
                    teammate=teammate_of(each),
                    leave=leave.of_member(state, each.member_id),
                )
                for each in state.people.members.values()
            ],
            running=brief(state.main.run) if state.main.run else None,
            queue=map(brief, state.main.waiting()),
            tainted=state.main.taint.is_set,
            status=status.current(state, caller.id),
            mode=state.settings.mode,
            operations=sorted(ROLES[state.people.member(caller.id).role]),
        )

    async def list_history(
        self, caller: Caller, request: rpc.ListHistoryRequest
    ) -> rpc.ListHistoryResponse:
        await self._readers.take(caller.id)
        return self._room.page(self._state.people.member(caller.id), request.after_seq)

    async def watch_room(
        self, caller: Caller, request: rpc.WatchRoomRequest
    ) -> AsyncIterator[rpc.WatchRoomResponse]:
        me = self._state.people.member(caller.id)
        joined = ev.RoomJoined(
            member_id=me.member_id, role=me.role, name=me.name, room=self._room.identity.room
        )
        first = [self._links.ready(), ev.Event(room_joined=joined), *self._listing()]

        def missed() -> list[ev.Event]:
            return [each for each in self._listing() if each not in first]

        with self._room.attending(caller.id):
            yield rpc.WatchRoomResponse(events=first)
            async with aclosing(watch(self._room, me, request, missed)) as news:
                async for events in news:
                    yield rpc.WatchRoomResponse(events=events)

    def _listing(self) -> list[ev.Event]:
        team = self._team
        return [ev.Event(only_for=[HOST], listing_changed=team.lister.status)] if team else []

    async def follow_room(
        self, caller: Caller, request: rpc.FollowRoomRequest
    ) -> AsyncIterator[rpc.FollowRoomResponse]:
        await self._readers.take(caller.id)
        page = self._room.page(self._state.people.member(caller.id), request.after_seq)
        # The two have the same fields, and this is five times as fast as copying the events.
        response = rpc.FollowRoomResponse.FromString(page.SerializeToString())
        if page.more:
            yield response
            return
        assert self._uplink.sessions, "only a sealed connection gets here"
        with self._room.attending(caller.id), self._uplink.sessions.following(caller):
            response.events.extend(self._room.replies_so_far())
            yield response
            await forever()

    async def close_room(self, caller: Caller, request: rpc.CloseRoomRequest) -> None:
        self._room.stop(close=True)
        self.closing.set()
