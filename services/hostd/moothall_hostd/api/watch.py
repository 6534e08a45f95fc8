"""The room's events for a client that is connected to hostd itself."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence

from moothall.errors import Restricted
from moothall.v1.events_pb2 import Event, MemberJoined
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.cards.kinds import may_see

# With the largest event on top, this stays under gRPC's 4 MiB for one message.
_BACKLOG_BYTES = 2 << 20


class _Backlog:
    def __init__(self, room: LiveRoom, member: MemberJoined) -> None:
        self._room = room
        self._member = member
        self._events: list[Event] = []
        self._size = 0
        self._overflowed = False
        self._filled = asyncio.Event()

    def add(self, events: Sequence[Event]) -> None:
        for event in events:
            if self._size > _BACKLOG_BYTES:
                self._overflowed = True
            elif may_see(self._member, event):
                self._events.append(self._room.as_shown_to(self._member, event))
                self._size += event.ByteSize()
                self._filled.set()

    async def take(self) -> list[Event]:
        await self._filled.wait()
        if self._overflowed:
            raise Restricted(
                "This reader fell too far behind. Watch again from the last seq that you have.",
                reason="too_slow",
            )
        events, self._events, self._size = self._events, [], 0
        self._filled.clear()
        return events


async def watch(
    room: LiveRoom, member: MemberJoined, after_seq: int, missed: Callable[[], list[Event]]
) -> AsyncGenerator[list[Event], None]:
    """`missed` gives what was told, and not logged, while the history was being sent."""
    while (page := room.page(member, after_seq)).more:
        yield list(page.events)
        after_seq = page.last_seq
    backlog = _Backlog(room, member)
    with room.listening(backlog.add):
        if caught_up := [*page.events, *room.replies_so_far(), *missed()]:
            yield caught_up
        while True:
            events = await backlog.take()
            yield events
            if events[-1].HasField("room_closed") and room.ended:
                raise room.ended
