"""Reads a file that may hold secrets as overlapping windows of text, in bounded memory.

A regular expression holds the interpreter for as long as it runs, so one that ran over a whole
large file would stall the event loop even from another thread.
"""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from moothall_hostd.utf16 import utf16_codec

WINDOW = 128 << 10
_OVERLAP = 16 << 10
"""A value of several lines that is no longer than this is whole in some window."""


def windows_of(path: Path, *, skip_binary: bool = False) -> Iterator[str]:
    """With LF for line ends. A file that cannot be read has none, and a binary one at most one."""

    def without_waiting(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NONBLOCK | os.O_NOCTTY)

    with suppress(OSError, ValueError):
        # Merely to open a FIFO or a device can disturb what is at its other end.
        if not path.is_file():
            return
        with open(path, "rb", opener=without_waiting) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                return
            head = file.peek()
            is_utf16 = utf16_codec(head) is not None
            text = io.TextIOWrapper(file, "utf-16" if is_utf16 else "utf-8-sig", errors="replace")
            if is_utf16 or b"\0" not in head:
                yield from (each.replace("\0", "\n") for each in _overlapping(text))
            elif not skip_binary:
                yield text.read(WINDOW).replace("\0", "\n")


def _overlapping(file: io.TextIOBase) -> Iterator[str]:
    text = file.read(WINDOW)
    while more := file.read(WINDOW):
        yield text[: text.rfind("\n", -_OVERLAP) + 1 or None]
        # From the middle of a certificate on, its lines would look like bare keys.
        starts = (text.rfind(x, -2 * _OVERLAP, -_OVERLAP) for x in ("-----BEGIN ", "\n"))
        text = text[next((x for x in starts if x >= 0), -_OVERLAP) :] + more
    yield text
