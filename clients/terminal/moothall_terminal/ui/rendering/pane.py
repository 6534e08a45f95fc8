"""A widget that shows the rows that it is given."""

from collections.abc import Sequence

from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from moothall_terminal.ui.rendering.rows import BLANK, PLAIN, REVERSE


class Pane(Widget):
    """A widget that shows the rows that it is given, and lets the mouse select them."""

    def __init__(self, name: str, *, grows: bool = True) -> None:
        """One that `grows` is as high as its rows."""
        super().__init__(id=name)
        self._grows = grows
        self._rows: Sequence[Strip] = ()

    def show(self, rows: Sequence[Strip]) -> None:
        if self._grows and len(rows) != len(self._rows):
            self.styles.height = len(rows)
        if rows != self._rows:
            self._rows = rows
            self.refresh()

    def render_line(self, y: int) -> Strip:
        row = self._rows[y] if y < len(self._rows) else BLANK
        row = row.adjust_cell_length(self.size.width, PLAIN)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            places = (span[0], len(row.text) if span[1] < 0 else span[1])
            start, end = (row.index_to_cell_position(each) for each in places)
            chosen = row.crop(start, end).apply_style(REVERSE)
            row = Strip.join([row.crop(0, start), chosen, row.crop(end)])
        return row.apply_style(self.rich_style).apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        lines = [row.text.rstrip() for row in self._rows]
        spans = ((line, selection.get_span(y)) for y, line in enumerate(lines))
        chosen = (line[span[0] : None if span[1] < 0 else span[1]] for line, span in spans if span)
        return "\n".join(chosen), "\n"
