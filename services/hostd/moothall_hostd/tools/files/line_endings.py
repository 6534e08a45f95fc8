"""Keeps a file's line endings, CRLF or LF, in text that the model wrote with LF."""

from collections import defaultdict, deque
from io import BytesIO


def with_lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def ending_at(text: bytes, place: int) -> bytes:
    """How the line at this place ends, or else the line before it."""
    line_end = text.find(b"\n", place)
    if line_end < 0:
        line_end = text.rfind(b"\n")
    return b"\r\n" if text[max(line_end - 1, 0) : line_end + 1] == b"\r\n" else b"\n"


def with_endings(new: bytes, replaced: bytes, ending: bytes) -> bytes:
    """A line that stays keeps its own ending, and a new one takes this one."""
    staying: defaultdict[bytes, deque[bytes]] = defaultdict(deque)
    for line in BytesIO(replaced):
        staying[with_lf(line)].append(line)
    return b"".join(
        staying[line].popleft() if staying[line] else line.replace(b"\n", ending)
        for line in BytesIO(with_lf(new))
    )
