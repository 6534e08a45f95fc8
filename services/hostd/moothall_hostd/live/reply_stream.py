"""The message that the model is writing. It is told as it grows, and logged when it ends."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from moothall.v1.events_pb2 import Event, TextDelta
from moothall_hostd.redaction.redactor import Redactor, Stream
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.storage.reply_file import ReplyFile

_GATHER_SECONDS = 0.002


@dataclass
class ReplyStream:
    """One run's reply while the model writes it: redacted, told in deltas and copied to disk."""

    _context: RunContext
    _redactor: Redactor
    _tell: Callable[[Sequence[Event]], None]
    _file: ReplyFile
    id: int = 0
    _stream: Stream | None = None
    _unread: list[str] = field(default_factory=list)
    _told: list[str] = field(default_factory=list)
    _read_at: float = -math.inf

    def write(self, text: str) -> None:
        """What comes close behind a delta is gathered, and is redacted and told as one."""
        if not self._unread:
            loop = asyncio.get_running_loop()
            loop.call_later(max(self._read_at + _GATHER_SECONDS - loop.time(), 0), self.flush)
        self._unread.append(text)

    def flush(self) -> None:
        if self._unread:
            self._read_at = asyncio.get_running_loop().time()
            self._pass_on(Stream.feed)

    def finish(self) -> None:
        """Tell the rest, with what was held back in case it began a secret."""
        self._pass_on(Stream.finish)

    def told(self) -> str:
        """The text that has gone out. What is held back may be half of a secret, and stays so."""
        self.flush()
        return "".join(self._told)

    def restore(self, reply_id: int, text: str) -> None:
        self.id, self._told = reply_id, [text]

    def so_far(self) -> list[Event]:
        return [self._delta("".join(self._told), so_far=True)] if self._told else []

    def close_file(self) -> None:
        self._file.close()

    def discard(self) -> None:
        self._file.remove()
        self.id, self._unread, self._told = 0, [], []
        self._stream = None

    def _pass_on(self, redact: Callable[[Stream, str], str]) -> None:
        run = self._context.run
        masker = self._redactor.for_run(run.tainted or bool(run.thread_id))
        self._stream = self._stream or masker.stream()
        unread, self._unread = self._unread, []
        if text := redact(self._stream, "".join(unread)):
            if not self.id:
                self.id = self._context.state.seq
                self._file.start(self.id)
            self._file.append(text)
            self._told.append(text)
            self._tell([self._delta(text)])

    def _delta(self, text: str, *, so_far: bool = False) -> Event:
        run = self._context.run
        delta = TextDelta(text=text, draft=self.id, so_far=so_far, run_id=run.id)
        return Event(text_delta=delta, thread_id=run.thread_id)
