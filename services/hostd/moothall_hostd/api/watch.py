"""The room's events for a client that is connected to hostd itself."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence

from moothall.client.cursor import is_live_in_other_thread
from moothall.errors import Restricted
from moothall.v1.events_pb2 import Event, MemberJoined
from moothall.v1.room_pb2 import WatchRoomRequest
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.room.cards.kinds import may_see

# With the largest event on top, this stays under gRPC's 4 MiB for one message.
_BACKLOG_BYTES = 2 << 20


async def watch(
    room: LiveRoom,
    member: MemberJoined,
    request: WatchRoomRequest,
    missed: Callable[[], list[Event]],
) -> AsyncGenerator[list[Event], None]:
    """`missed` gives what was told, and not logged, while the history was being sent."""
    backlog, size, overflowed, filled = list[Event](), 0, False, asyncio.Event()
    after_seq = request.after_seq

    def is_wanted(event: Event) -> bool:
        return request.all_threads or not is_live_in_other_thread(event)

    def add(events: Sequence[Event]) -> None:
        nonlocal size, overflowed
        for event in events:
            if size > _BACKLOG_BYTES:
                overflowed = True
            elif may_see(member, event) and is_wanted(event):
                backlog.append(room.as_shown_to(member, event))
                size += event.ByteSize()
                filled.set()

    while (page := room.page(member, after_seq)).more:
        yield list(page.events)
        after_seq = page.last_seq
    with room.listening(add):
        if caught_up := [*page.events, *filter(is_wanted, room.replies_so_far()), *missed()]:
            yield caught_up
        while await filled.wait() and not overflowed:
            events, backlog, size = backlog, [], 0
            filled.clear()
            yield events
            if events[-1].HasField("room_closed") and room.ended:
                raise room.ended
    raise Restricted(
        "This reader fell too far behind. Watch again from the last seq that you have.",
        reason="too_slow",
    )
