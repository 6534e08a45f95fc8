"""What a command prints: redacted, capped as it is read, and passed on while it runs."""

import asyncio
import codecs
from collections.abc import Callable
from dataclasses import dataclass

from moothall_hostd.redaction.redactor import Stream
from moothall_hostd.tools.plan import MAX_OUTPUT_CHARACTERS

_KEPT_BYTES = MAX_OUTPUT_CHARACTERS // 2
_LIVE_SECONDS = 0.1
_LIVE_CHARACTERS_AT_ONCE = 4000
_LIVE_CHARACTERS = 100_000


class Output(asyncio.Protocol):
    """The start and end of a command's output, redacted first so that no cut halves a secret."""

    def __init__(self, stream: Stream, on_output: Callable[[str], None]) -> None:
        self.ended = asyncio.Event()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._stream = stream
        self.live = _Throttle(on_output)
        self._start = self._end = b""
        self._total = 0

    def data_received(self, data: bytes) -> None:
        self._keep(self._stream.feed(self._decoder.decode(data)))

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set()

    def finish(self) -> str:
        self._keep(self._stream.finish(self._decoder.decode(b"", final=True)))
        self.live.send()
        dropped = self._total - len(self._start) - len(self._end)
        gap = f"\n[{dropped:,} bytes left out]\n".encode() if dropped else b""
        return (self._start + gap + self._end).decode(errors="replace")

    def _keep(self, text: str) -> None:
        text = text.replace("\0", "\ufffd")
        self.live.add(text)
        data = text.encode()
        self._total += len(data)
        room = _KEPT_BYTES - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-_KEPT_BYTES:]


@dataclass
class _Throttle:
    """Passes text on a few times a second, and only so much of it."""

    _on_output: Callable[[str], None]
    _waiting: str = ""
    _left: int = _LIVE_CHARACTERS
    _timer: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        if self._left <= 0 or not text:
            return
        self._waiting += text
        if len(self._waiting) > _LIVE_CHARACTERS_AT_ONCE:
            self._waiting = "\n[...]\n" + self._waiting[-_LIVE_CHARACTERS_AT_ONCE:]
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LIVE_SECONDS, self.send)

    def send(self) -> None:
        if self._timer:
            self._timer.cancel()
        text, self._waiting, self._timer = self._waiting, "", None
        self._left -= len(text)
        if text:
            self._on_output(text if self._left > 0 else f"{text}\n[The rest is not shown live.]\n")

    def stop(self) -> None:
        self._waiting, self._left = "", 0
        self.send()
