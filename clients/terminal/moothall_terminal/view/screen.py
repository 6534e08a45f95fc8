"""Prints lines so that the first column is always ours.

Other people's text sits behind a margin, and is wrapped here and not by the terminal, so no part
of it can start a row and pass for a card or a notice.
"""

import os
import re
import sys
from functools import lru_cache
from typing import TextIO

from rich.cells import cell_len

from moothall.cli.text import visible

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
MARGIN = "  | "
_WORDS = re.compile(r" *[^ ]+| +")


@lru_cache(4096)
def cells_of(character: str) -> int:
    """Rich counts on a flag's letters and a skin tone being joined, which a terminal may not do."""
    is_flag = "\U0001f1e6" <= character <= "\U0001f1ff"
    is_tone = "\U0001f3fb" <= character <= "\U0001f3ff"
    return 2 if is_flag or is_tone else cell_len(character)


def _cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(cells_of, text))


class Screen:
    """Writes wrapped, coloured lines to a terminal, or plain ones to a pipe."""

    def __init__(self, out: TextIO = sys.stdout) -> None:
        self._out = out
        self._terminal = out.isatty()
        self._colour = self._terminal and not os.environ.get("NO_COLOR")
        self._colour &= os.environ.get("TERM") != "dumb"
        self._column = 0
        self._held = ("", "")
        """The margin and the start of a streamed word, kept until it is known whether it fits."""

    def line(self, mark: str, text: str, style: str = "") -> None:
        """Our own sentence, which may quote a name."""
        self.end_row()
        self._put(mark + " ", style)
        self._flow(visible(text), " " * (len(mark) + 1), style, words=True)
        self.end_row()

    def block(self, margin: str, text: str, style: str = "", *, exact: bool = False) -> None:
        """Someone else's lines. With `exact`, every character is accounted for."""
        self.end_row()
        for line in text.split("\n"):
            self._put(margin, DIM)
            shown = visible(line if exact else line.removesuffix("\r"), exact=exact)
            # A row that only continues the one above must not read as a new line of a diff.
            wrapped = margin.replace("|", ":") if exact else margin
            self._flow(shown, wrapped, style, words=not exact)
            self.end_row()

    def stream(self, margin: str, text: str) -> None:
        """More of a text that is still being written."""
        if margin != self._held[0]:
            self.end_row()
        text, self._held = self._held[1] + text, ("", "")
        unfinished = re.search(r" [^ \n]{0,30}\Z", text[-31:]) if self._terminal else None
        self._stream(margin, text.removesuffix(unfinished[0]) if unfinished else text)
        self._held = (margin, unfinished[0] if unfinished else "")

    def _stream(self, margin: str, text: str) -> None:
        for piece in re.split(r"(\n)", text.replace("\r\n", "\n")):
            if piece and not self._column:
                self._put(margin, DIM)
            if piece == "\n":
                self.end_row()
            else:
                self._flow(visible(piece), margin, "", words=True)
        self._out.flush()

    def end_row(self) -> None:
        (margin, word), self._held = self._held, ("", "")
        if word:
            self._stream(margin, word)
        if self._column:
            self._out.write("\n")
            self._column = 0
        self._out.flush()

    def typed(self) -> None:
        """The user pressed Enter, so the terminal's cursor is at the start of a row."""
        if self._terminal:
            self._column = 0

    def retype(self, typed: str, instead: str) -> None:
        """Replace the terminal's echo of the line that was just entered."""
        if self._terminal and os.isatty(0) and os.environ.get("TERM") != "dumb":
            rows = -(-_cells(typed) // (os.get_terminal_size(self._out.fileno()).columns or 80))
            self._out.write(f"\x1b[{rows}F\x1b[J{visible(instead)}\n")
            self._out.flush()

    def whole(self, text: str) -> None:
        """Text that must stay in one piece to be copied, such as the link."""
        self.end_row()
        self._put(f"  {visible(text)}", BOLD)
        self.end_row()

    def _flow(self, text: str, margin: str, style: str, *, words: bool) -> None:
        if not self._terminal:
            self._put(text, style)
            return
        width = max(os.get_terminal_size(self._out.fileno()).columns or 80, 20)
        text = text.replace("\t", "    ")
        for word in _WORDS.findall(text) if words else [text]:
            cells = _cells(word)
            if words and self._column + cells > width and len(margin) + cells <= width:
                self._new_row(margin)
                word = word.lstrip(" ")
            start, column = 0, self._column
            for index, character in enumerate(word):
                column += _cells(character)
                if column > width:
                    self._put(word[start:index], style)
                    self._new_row(margin)
                    start, column = index, self._column + _cells(character)
            self._put(word[start:], style)

    def _new_row(self, margin: str) -> None:
        self._out.write("\n")
        self._column = 0
        self._put(margin, DIM)

    def _put(self, text: str, style: str) -> None:
        self._out.write(f"\x1b[{style}m{text}\x1b[0m" if self._colour and style and text else text)
        self._column += _cells(text)
