"""Lays out what a command lists."""

from collections.abc import Sequence

from moothall.cli.text import visible
from moothall_terminal.view.screen import cells_of


def clipped(line: str, columns: int) -> str:
    """Text that wrapped could start a row, and pass for one of ours."""
    used = 0
    for place, character in enumerate(line):
        # A variation selector can widen what it follows, and marks can be piled up without end.
        used += max(cells_of(character), 1)
        if used > columns - 4:
            return f"{line[:place]}..."
    return line


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    """A line for each row of cells."""
    shown = [[visible(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
