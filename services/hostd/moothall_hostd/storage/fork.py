"""Makes a new room out of an old one's log."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from moothall.errors import Conflict
from moothall.v1 import events_pb2 as ev
from moothall_hostd.flags import RoomFlags
from moothall_hostd.room import fold, forking
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import timestamp
from moothall_hostd.storage.fork_copies import fork_copies
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.reply_file import UnfinishedReply, unfinished_replies
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.storage.verify import LogReader, Snapshot

_BATCH_BYTES = 1 << 20


def fork_room(home: Path, room: str, now: float) -> str:
    """The new room's id. The old room is only read, so it may be open."""
    source = RoomFolder.open(home, room)
    replies = unfinished_replies(source.log)
    with closing(Snapshot(source.log, source.identity.room)) as history:
        return fork_history(home, history, source.flags, now, replies, source.path)


def fork_history(
    home: Path,
    history: LogReader,
    flags: RoomFlags,
    now: float,
    replies: Sequence[UnfinishedReply] = (),
    old_folder: Path | None = None,
) -> str:
    """The threads' copies come from `old_folder`. Without it, they start from the workspace."""
    if not history.head.seq:
        raise Conflict("That room has never been open, so there is nothing to fork.")
    with (
        RoomFolder.building(home, flags, history.room) as fork,
        closing(Log(fork.log, fork.identity)) as log,
    ):
        _append_all(log, _events(history, now, replies))
        if old_folder:
            fork_copies(old_folder, fork.path)
    return fork.identity.room


def _events(
    history: LogReader, now: float, replies: Sequence[UnfinishedReply]
) -> Iterator[ev.Event]:
    state = RoomState()
    for record in history.records():
        replies = [reply for reply in replies if not reply.is_ended_by(record.event)]
        if event := forking.carried(record.event):
            event.seq = state.seq + 1
            if event.HasField("status"):
                # A client keeps the status with the highest seq, and the old log's are too high.
                event.status.seq = event.seq
            fold.apply(state, event)
            yield event
    forked = ev.RoomForked(source=history.room, head=str(history.head))
    for event in forking.wind_down(state, forked, {x.thread_id: x.text for x in replies}):
        event.at.CopyFrom(timestamp(now))
        yield event


def _append_all(log: Log, events: Iterator[ev.Event]) -> None:
    batch, size = [], 0
    for event in events:
        batch.append(event)
        if (size := size + event.ByteSize()) >= _BATCH_BYTES:
            log.append(batch)
            batch, size = [], 0
    log.append(batch)
