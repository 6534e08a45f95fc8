"""What the lobby shows: the rooms that match the filter, and the chosen one in full."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

from rich.style import Style
from textual.strip import Strip

from moothall.v1.team_pb2 import Listing
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import (
    BLANK,
    BOLD,
    CYAN,
    DIM,
    GREEN,
    PLAIN,
    RED,
    YELLOW,
    Span,
)
from moothall_terminal.view import listings

_SHARES = (11, 17, 15, 0, 10, 21)
"""Of the width, for each column. The status has a width of its own."""
_STATUS_WIDTH = 7
_STATUS_STYLES = {"working": GREEN, "waiting": YELLOW, "idle": DIM}
_DETAIL_ROWS = 7
_MAX_FILTER = 200


class RoomList:
    """A team's rooms as a table with a filter, and the details of the chosen one."""

    def __init__(self, team: str, is_ours: Callable[[Listing], bool]) -> None:
        self.filter = ""
        self.problem = ""
        """Why the last room that was chosen is not on the screen."""
        self.away = ""
        """Why the list is not fresh."""
        self.page = 1
        self._team = team
        self._is_ours = is_ours
        self._all: list[tuple[Listing, str]] = []
        self._shown: list[Listing] = []
        self._place = self._top = 0
        self._read_at: float | None = None

    @property
    def chosen(self) -> Listing | None:
        return self._shown[self._place] if self._shown else None

    def update(self, found: Iterable[Listing], now: float) -> None:
        self._all = [(each, _searched(each)) for each in listings.ordered(found)]
        self._read_at, self.away = now, ""
        self._sift(fallback=self._place)

    def narrow(self, text: str) -> None:
        self.filter = text[:_MAX_FILTER]
        self._sift(fallback=0)

    def move(self, by: int) -> None:
        self._place = max(min(self._place + by, len(self._shown) - 1), 0)

    def _sift(self, fallback: int) -> None:
        """The choice stays on its room, wherever that now is in the list."""
        room, words = self.chosen and self.chosen.room, self.filter.casefold().split()
        self._shown = [each for each, text in self._all if all(word in text for word in words)]
        self._place = next((n for n, x in enumerate(self._shown) if x.room == room), fallback)
        self.move(0)

    def draw(self, width: int, height: int, now: float) -> list[Strip]:
        rule, widths = rows.row([("─" * width, DIM)], width), _widths(width)
        typed = [(self.filter, PLAIN), (" ", rows.REVERSE)]
        above = [
            rows.apart([(f" {self._team}", BOLD), (self._count(), DIM)], [self._age()], width),
            *self._troubles(width),
            rows.row([(" > ", CYAN), *typed, ("Type to filter" * (not self.filter), DIM)], width),
            _row("  ", [(each, DIM) for each in listings.HEADINGS], widths),
        ]
        size = min(_DETAIL_ROWS, height // 3)
        details = _details(self.chosen, width, size, now) if self.chosen else []
        below = [rule, *[*details, *[BLANK] * size][:size], rule, self._keys(width)]
        self.page = max(height - len(above) - len(below), 1)
        listed = self._rows(widths) or [rows.row([(f"  {self._nothing()}", DIM)], width)]
        return [*above, *listed, *[BLANK] * (self.page - len(listed)), *below]

    def _count(self) -> str:
        if self._read_at is None:
            return ""
        some = f"{len(self._shown):,} of " if self.filter else ""
        return f" · {some}{len(self._all):,} room{'s' * (len(self._all) != 1)}"

    def _age(self) -> Span:
        if self._read_at is None:
            return ("connecting ", YELLOW)
        as_of = f"as of {datetime.fromtimestamp(self._read_at).astimezone():%H:%M:%S} "
        return (as_of, YELLOW) if self.away else ("live ", GREEN)

    def _troubles(self, width: int) -> list[Strip]:
        away = self.away and f"{self.away} Trying again."
        return [
            row
            for text, look in ((away, YELLOW), (self.problem, RED))
            if text
            for row in rows.flow([(text[:600], look)], width, (" ! ", look), ("   ", PLAIN))[:3]
        ]

    def _nothing(self) -> str:
        if self._read_at is None:
            return ""
        return "No room matches. Esc clears the filter." if self._all else listings.NONE_OPEN

    def _rows(self, widths: Sequence[int]) -> list[Strip]:
        top = min(self._top, self._place, len(self._shown) - self.page)
        top = self._top = max(top, self._place - self.page + 1, 0)
        return [
            _row("> ", [(text, CYAN + BOLD) for text, _ in _cells(each, widths)], widths)
            if place == self._place
            else _row("  ", _cells(each, widths), widths)
            for place, each in enumerate(self._shown[top : top + self.page], top)
        ]

    def _keys(self, width: int) -> Strip:
        keys, chosen = f"Esc {'clears' if self.filter else 'quits'}", self.chosen
        if chosen is None:
            return rows.row([(f" {keys}", DIM)], width)
        act = "knocks" if chosen.knock else "joins as a viewer"
        act = "attaches to your room" if self._is_ours(chosen) else act
        place = f"{self._place + 1:,}/{len(self._shown):,} "
        return rows.apart([(f" ↑ ↓ choose · Enter {act} · {keys}", DIM)], [(place, DIM)], width)


def _searched(listing: Listing) -> str:
    about = (f"@{listing.owner}/{listing.room}", listing.repository, listing.workspace)
    paths = (each.path for each in listing.changes)
    return "\n".join([*about, listing.branch, listing.status, *listing.present, *paths]).casefold()


def _widths(width: int) -> list[int]:
    free = max(width - 2 - _STATUS_WIDTH - len(_SHARES), 2 * len(_SHARES))
    return [max(free * each // sum(_SHARES), 1) if each else _STATUS_WIDTH for each in _SHARES]


def _cells(listing: Listing, widths: Sequence[int]) -> list[Span]:
    def first(names: Sequence[str]) -> str:
        return f"{names[0]} +{len(names) - 1}" if len(names) > 1 else "".join(names)

    return [
        (listing.owner, BOLD),
        (_end(listings.place(listing), widths[1]), PLAIN),
        (_end(listing.branch, widths[2]), PLAIN),
        (listing.status, _STATUS_STYLES.get(listing.status, PLAIN)),
        (first(listing.present), PLAIN),
        (_end(first([each.path for each in listing.changes]), widths[5]), DIM),
    ]


def _end(path: str, width: int) -> str:
    """The last parts say the most, and the details have the rest."""
    while len(path) > width and (rest := path.partition("/")[2]):
        path = rest
    return path


def _row(mark: str, cells: Sequence[Span], widths: Sequence[int]) -> Strip:
    fitted = (
        rows.row([cell], width).adjust_cell_length(width + 1, PLAIN)
        for cell, width in zip(cells, widths, strict=True)
    )
    return Strip.join([rows.row([(mark, CYAN + BOLD)], 2), *fitted])


def _details(listing: Listing, width: int, height: int, now: float) -> list[Strip]:
    def fact(label: str, text: str, most: int, look: Style = PLAIN) -> list[Strip]:
        margin, rest = (f" {label:<8} ", DIM), (" " * 10, PLAIN)
        lines = rows.flow([(text, look)], width - 2, margin, rest) if text else []
        if len(lines) > most > 0:
            lines[most - 1] = Strip.join([lines[most - 1], rows.row([(" …", DIM)], 2)])
        return lines[: max(most, 0)]

    branch = listing.branch and f" on {listing.branch}"
    title = [
        (f" {listings.handle(listing)}", BOLD),
        (f"  {listings.place(listing)}{branch}", PLAIN),
    ]
    drawn = [
        rows.row(title, width),
        *fact("Note", listings.loopback_warning(listing), 2, YELLOW),
        *fact("Present", ", ".join(listing.present), 1),
    ]
    changes = ", ".join(f"{x.path} ({_ago(now - x.at.seconds)})" for x in listing.changes)
    return drawn + fact("Changed", changes or "Nothing in the past half hour.", height - len(drawn))


def _ago(seconds: float) -> str:
    minutes = int(seconds // 60)
    return "now" if minutes < 1 else f"{minutes} min" if minutes < 60 else "over an hour"
