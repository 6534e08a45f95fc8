"""A copy on disk of the reply that is being streamed, so that a crash does not lose it."""

import asyncio
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from moothall.v1 import events_pb2 as ev

_MARK = "moothall-draft-1"
_SYNC_SECONDS = 1.0


class UnfinishedReply(NamedTuple):
    """What had been streamed of a reply when hostd stopped."""

    id: int
    text: str
    thread_id: str

    def is_ended_by(self, event: ev.Event) -> bool:
        """If so, the log has the reply already, or a retry replaced it."""
        ending = ("message_finished", "run_retrying", "run_started")
        is_later = event.seq > self.id and event.thread_id == self.thread_id
        return is_later and event.WhichOneof("body") in ending


class ReplyFile:
    """The file that holds a thread's streamed reply: a line with its id, then its redacted text.

    A failed write is ignored: the text is still in memory, and the log reports a full disk.
    """

    def __init__(self, log: Path, thread_id: str = "") -> None:
        self._path = log.with_name(f"draft-{thread_id}" if thread_id else "draft")
        self._thread_id = thread_id
        self._file: FileIO | None = None
        self._sync_timer: asyncio.TimerHandle | None = None

    def start(self, reply_id: int) -> None:
        with suppress(OSError):
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
            self._file = FileIO(os.open(self._path, flags, 0o600), "w")
        self.append(f"{_MARK} {reply_id}\n")

    def append(self, text: str) -> None:
        if self._file is None:
            return
        try:
            self._file.write(text.encode())
        except OSError:
            # Writing on would leave a gap in the text.
            self.close()
            return
        loop = asyncio.get_running_loop()
        self._sync_timer = self._sync_timer or loop.call_later(_SYNC_SECONDS, self._sync)

    def read(self) -> UnfinishedReply | None:
        """What another process left."""
        with suppress(OSError, ValueError):
            # A crash can cut the last character in half.
            header, _, text = self._path.read_bytes().decode(errors="ignore").partition("\n")
            mark, reply_id = header.split()
            if mark == _MARK and text:
                return UnfinishedReply(int(reply_id), text, self._thread_id)
        return None

    def close(self) -> None:
        if self._sync_timer:
            self._sync_timer.cancel()
        if self._file:
            self._file.close()
        self._file = self._sync_timer = None

    def remove(self) -> None:
        self.close()
        with suppress(OSError):
            self._path.unlink()

    def _sync(self) -> None:
        assert self._file
        self._sync_timer = None
        with suppress(OSError):
            os.fsync(self._file.fileno())


def unfinished_replies(log: Path) -> list[UnfinishedReply]:
    """Those of all threads."""
    threads = (path.name.partition("-")[2] for path in log.parent.glob("draft*"))
    return [reply for thread_id in threads if (reply := ReplyFile(log, thread_id).read())]
