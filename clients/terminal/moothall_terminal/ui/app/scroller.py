"""A window on the conversation that draws only the entries in view.

Its place is an entry and a row within it, never a row of the whole, so no history is measured.
"""

from collections import OrderedDict
from dataclasses import dataclass

from textual.strip import Strip

from moothall_terminal.ui.app import entry_rows
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.prose import Prose
from moothall_terminal.view.entries import Entry, Link, Notice, Reply, ToolUse

_KEPT_ENTRIES = 400


@dataclass
class _Drawn:
    prose: Prose
    state: tuple[int, bool]
    rows: list[Strip]


class Scroller:
    """The part of the conversation that is in view, and which entries are unfolded."""

    def __init__(self, entries: list[Entry]) -> None:
        self.is_behind = False
        """A long reply needs another frame."""
        self._entries = entries
        self._top: tuple[int, int] | None = None
        """None while it follows the end."""
        self._width = self._height = 1
        self._unfolded = False
        self._toggled: set[int] = set()
        self._drawn: OrderedDict[int, _Drawn] = OrderedDict()
        self._owners: list[int] = []
        self._advanced: set[int] = set()

    @property
    def place(self) -> float | None:
        """How far through the conversation it is, unless it follows the end."""
        return None if self._top is None else self._top[0] / len(self._entries)

    def draw(self, width: int, height: int) -> list[Strip]:
        if width != self._width:
            self._drawn.clear()
        self._width, self._height, self.is_behind = width, height, False
        self._advanced.clear()
        shown: list[Strip] = []
        self._owners = []
        index, skipped = self._top or self._end()
        while len(shown) < height and index < len(self._entries):
            whole = self._rows(index)
            start = min(skipped, max(len(whole) - 1, 0))
            part = whole[start : start + height - len(shown)]
            shown += part
            self._owners += [index] * len(part)
            index, skipped = index + 1, 0
        if self._top and len(shown) < height and not self.is_behind:
            self._top = None
            return self.draw(width, height)
        return shown

    def scroll(self, by: int) -> None:
        top = self._moved(self._top or self._end(), by)
        self._top = None if top >= self._end() else top

    def page(self, by: int) -> None:
        self.scroll(by * max(self._height - 2, 1))

    def to_start(self) -> None:
        self._top = (0, 0)
        self.scroll(0)

    def to_end(self) -> None:
        self._top = None

    def fold_all(self) -> None:
        self._unfolded = not self._unfolded
        self._toggled.clear()

    def fold_at(self, y: int) -> None:
        """The entry keeps its first row in view."""
        if 0 <= y < len(self._owners):
            index = self._owners[y]
            top = self._top or self._end()
            before = len(self._rows(index))
            self._toggled ^= {index}
            self._top = top if len(self._rows(index)) == before else min(top, (index, 0))
            self.scroll(0)

    def _end(self) -> tuple[int, int]:
        return self._moved((len(self._entries), 0), -self._height)

    def _moved(self, start: tuple[int, int], by: int) -> tuple[int, int]:
        index, offset = start[0], start[1] + by
        while offset < 0 < index:
            index -= 1
            offset += len(self._rows(index))
        while index < len(self._entries) and offset >= len(self._rows(index)):
            offset -= len(self._rows(index))
            index += 1
        return index, max(offset, 0)

    def _rows(self, index: int) -> list[Strip]:
        entry = self._entries[index]
        state = (entry.version, self._unfolded != (index in self._toggled))
        if index not in self._drawn:
            self._drawn[index] = _Drawn(Prose(self._width - 2), (-1, False), [])
            if len(self._drawn) > _KEPT_ENTRIES:
                self._drawn.popitem(last=False)
        self._drawn.move_to_end(index)
        drawn = self._drawn[index]
        if drawn.state != state or (drawn.prose.is_behind and index not in self._advanced):
            self._advanced.add(index)
            if isinstance(entry, Reply):
                own = rows.behind(("● ", rows.PLAIN), drawn.prose.draw(entry.text), rows.INDENT)
            else:
                own = entry_rows.draw(entry, self._width, state[1])
            gap = (
                [rows.BLANK]
                if own and index and _stands_apart(self._entries[index - 1], entry)
                else []
            )
            drawn.state, drawn.rows = state, gap + own
        self.is_behind |= drawn.prose.is_behind
        return drawn.rows


def _stands_apart(before: Entry, entry: Entry) -> bool:
    if isinstance(entry, ToolUse):
        return not isinstance(before, Reply | ToolUse)
    return not (isinstance(before, Notice | Link) and isinstance(entry, Notice | Link))
