"""Makes a new room out of an old one's log."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from moothall.errors import Conflict, Internal
from moothall.v1 import events_pb2 as ev
from moothall_hostd.folder import RoomFolder
from moothall_hostd.log import Log
from moothall_hostd.room import forking
from moothall_hostd.room.basics import timestamp
from moothall_hostd.room.state import RoomState
from moothall_hostd.verify import Snapshot

_BATCH_BYTES = 1 << 20


def fork_room(home: Path, room: str, now: float) -> str:
    """The new room's id. The old room is only read, so it may be open."""
    source = RoomFolder.open(home, room)
    with (
        closing(Snapshot(source.log, source.identity.room)) as history,
        # Built aside, since half a fork could be opened with its guests still seated.
        tempfile.TemporaryDirectory(prefix="forking-", dir=home) as aside,
    ):
        if not history.signed.head.seq:
            raise Conflict("That room has never been open, so there is nothing to fork.")
        try:
            fork = RoomFolder.create(Path(aside))
            with closing(Log(fork.log, fork.identity)) as log:
                _append_all(log, _events(history, now))
        except sqlite3.Error as error:
            raise Internal(f"The fork cannot be written ({error}). Free space in {home}.") from None
        fork.settings = source.settings | {"forked_from": source.identity.room}
        fork.settings.pop("relay_port", None)
        fork.save()
        _sync(fork.path)
        fork.path.rename(source.path.with_name(fork.identity.room))
        _sync(source.path.parent)
    return fork.identity.room


def _events(history: Snapshot, now: float) -> Iterator[ev.Event]:
    state = RoomState()
    for record in history.records():
        if event := forking.carried(record.event):
            state.apply(event)
            yield event
    forked = ev.RoomForked(source=history.room, head=str(history.signed.head))
    for event in forking.wind_down(state, forked):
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


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
