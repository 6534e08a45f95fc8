"""Text as rows of a given width. All that the app draws passes through here, and is made visible.

Nothing is parsed as markup. Other people's text gets a margin on every row, so the first column
is always ours.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from moothall.cli.text import visible
from moothall_terminal.view import screen

Span = tuple[str, Style]

# The terminal's own colours, so that the app suits a light theme and a dark one.
PLAIN, BOLD, DIM, REVERSE = Style(), Style(bold=True), Style(dim=True), Style(reverse=True)
RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = (
    Style(color=name) for name in ("red", "green", "yellow", "blue", "magenta", "cyan")
)
MARKED = Style(bgcolor="black", reverse=True)
"""With a colour: black on that colour. It still shows where colours are turned off."""
NOTICE_STYLES = {
    "": PLAIN,
    screen.DIM: DIM,
    screen.RED: RED,
    screen.GREEN: GREEN,
    screen.YELLOW: YELLOW,
}
BLANK = Strip([], 0)
NO_MARGIN: Span = ("", PLAIN)
INDENT: Span = ("  ", PLAIN)
_WORDS = re.compile(r" +|[^ ]+")
_DIFF_STYLES = {"+": GREEN, "-": RED, "@": CYAN}


@lru_cache(4096)
def _widest(character: str) -> int:
    return max(screen.cells_of(character), 1)


def cells(text: str) -> int:
    """The most that a terminal may give it. They differ on marks, joiners and skin tones."""
    return len(text) if text.isascii() else sum(map(_widest, text))


def _chopped(text: str, room: int) -> list[str]:
    """A row that overflowed would lose its end, so each piece fits on any terminal."""
    if cells(text) <= room:
        return [text]
    if text.isascii():
        return [text[start : start + room] for start in range(0, len(text), room)]
    pieces, start, used = [], 0, 0
    for place, size in enumerate(map(_widest, text)):
        if used + size > room:
            pieces.append(text[start:place])
            start, used = place, 0
        used += size
    return [*pieces, text[start:]]


def _segments(spans: Iterable[Span]) -> list[Segment]:
    return [Segment(visible(text).replace("\t", "    "), style) for text, style in spans if text]


def row(spans: Iterable[Span], width: int) -> Strip:
    """One row, cut short if need be."""
    strip = Strip(_segments(spans))
    if strip.cell_length <= width:
        return strip
    return Strip([*strip.crop(0, max(width - 1, 0)), Segment("…", DIM)])


def apart(left: Iterable[Span], right: Iterable[Span], width: int, fill: Span = INDENT) -> Strip:
    """One row with something at each end. The left gives way."""
    end = row(right, width)
    start = row(left, width - end.cell_length - 1)
    gap = fill[0][0] * (width - start.cell_length - end.cell_length)
    return Strip([*start, Segment(gap, fill[1]), *end])


def flow(
    spans: Iterable[Span], width: int, margin: Span = NO_MARGIN, rest: Span | None = None
) -> list[Strip]:
    """One line, wrapped between words. `rest` is the margin after the first row."""
    room = max(width - cell_len(margin[0]), 2)
    segments = _segments(spans)
    if sum(cells(segment.text) for segment in segments) <= room:
        return [Strip([Segment(*margin), *segments])]
    rows: list[list[Segment]] = [[]]
    used = 0
    for word in _words(segments):
        size = sum(cells(part.text) for part in word)
        if used + size > room and word[0].text[0] == " ":
            used = room
            continue
        if used and used + size > room:
            rows.append([])
            used = 0
        for text, style, _ in word:
            for piece in _chopped(text, room):
                if used and used + cells(piece) > room:
                    rows.append([])
                    used = 0
                rows[-1].append(Segment(piece, style))
                used += cells(piece)
    return [each.simplify() for each in behind(margin, rows, rest)]


def _words(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    """Words and runs of spaces. A word's style may change within it."""
    parts = (Segment(part, style) for text, style, _ in segments for part in _WORDS.findall(text))
    return (list(word) for _, word in groupby(parts, lambda part: part.text[0] == " "))


def exact_pieces(line: str, room: int) -> list[str]:
    return _chopped(visible(line, exact=True).replace("\t", "    "), max(room, 2))


def exactly(line: str, style: Style, width: int, margin: Span, rest: Span) -> list[Strip]:
    """One line with every character accounted for. `rest` marks a row that continues it."""
    pieces = exact_pieces(line, width - cell_len(margin[0]))
    return behind(margin, [[Segment(piece, style)] for piece in pieces], rest)


def behind(
    margin: Span, rows: Iterable[Iterable[Segment]], rest: Span | None = None
) -> list[Strip]:
    return [
        Strip([Segment(*(rest if place and rest else margin)), *each])
        for place, each in enumerate(rows)
    ]


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")


def diff_style(line: str) -> Style:
    return _DIFF_STYLES.get(line[:1], PLAIN)


def changes_in(diff: str, path: str) -> list[str]:
    """A diff's lines, less the two that only name the file."""
    for old in (f"a/{path}", "/dev/null"):
        if diff.startswith(header := f"--- {old}\n+++ b/{path}\n"):
            return diff.removeprefix(header).removesuffix("\n").split("\n")
    return diff.removesuffix("\n").split("\n")
