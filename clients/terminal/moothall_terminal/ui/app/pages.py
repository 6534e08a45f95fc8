"""What covers the whole screen for a moment: a link with its QR code, and hostd's questions."""

import asyncio
from collections.abc import Sequence

import segno
from rich.cells import chop_cells
from rich.style import Style
from textual.strip import Strip

from moothall.cli.text import visible
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BLANK, BOLD, CYAN, DIM, PLAIN, REVERSE, YELLOW, Span
from moothall_terminal.view.entries import Link

# A camera wants dark on light, whatever the terminal's theme.
_INK = Style(color="#000000", bgcolor="#ffffff")
_HALVES = " ▄▀█"
_QUIET_ZONE = 2
_TEXT_WIDTH = (24, 60)


class LinkPage:
    """A page that shows a link or a token to copy, with its QR code."""

    def __init__(self, entry: Link) -> None:
        self.link = visible(entry.link)
        self.is_copied = False
        self._entry = entry
        self._code = _qr_code(entry.link)

    def draw(self, width: int, height: int) -> list[Strip]:
        link = [rows.row([(piece, BOLD)], width) for piece in chop_cells(self.link, width)]
        beside = width - len(self._code[0]) - 3
        fits = len(link) + len(self._code) <= height and beside >= _TEXT_WIDTH[0]
        how = f"Ctrl+Y copies the {'link' if '://' in self.link else 'token'}."
        copy = "Copied, if your terminal allows it." if self.is_copied else how
        paragraphs: list[Span] = [
            (self._entry.about, PLAIN),
            *((warning, YELLOW) for warning in self._entry.warnings),
            (f"{copy} You can also select it.", DIM),
            *([] if fits else [("A larger window has room for its QR code.", DIM)]),
            ("Press Enter, or start typing.", CYAN),
        ]
        text_width = min(beside if fits else width, _TEXT_WIDTH[1])
        text = [x for each in paragraphs for x in (BLANK, *rows.flow([each], text_width))]
        if not fits:
            return link + text
        gap = [BLANK] * (len(link) + len(self._code) < height)
        code = [rows.row([(line, _INK), ("  ", PLAIN)], width) for line in self._code]
        code += [Strip.blank(code[0].cell_length, PLAIN)] * (len(text) - len(code))
        text += [BLANK] * (len(code) - len(text))
        return [*link, *gap, *map(Strip.join, zip(code, text, strict=True))]


def _qr_code(text: str) -> list[str]:
    """Two rows of modules to a row of text."""
    code = segno.make_qr(text, error="l")
    modules = [list(each) for each in code.matrix_iter(border=_QUIET_ZONE)]
    modules.append([0] * len(modules))
    return [
        "".join(_HALVES[2 * above + below] for above, below in zip(upper, lower, strict=True))
        for upper, lower in zip(modules[::2], modules[1::2], strict=True)
    ]


class QuestionPage:
    """A page that asks for one of some options, or else for a secret, which no widget holds."""

    def __init__(self, question: str, options: Sequence[str] = (), remark: str = "") -> None:
        self.answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._question = question
        self._options = options
        self._remark = remark
        self._place = 0
        self._typed = ""
        self._was_empty = False

    def paste(self, text: str) -> None:
        if not self._options:
            self._typed += next(iter(text.strip().splitlines()), "")

    def press(self, key: str, character: str) -> None:
        if self.answer.done():
            return
        if self._options:
            self._choose(key, character)
        elif key == "enter" and (self._typed.strip() or self._was_empty):
            self.answer.set_result(self._typed.strip())
        elif key == "enter":
            self._was_empty, self._remark = True, "Nothing is typed. Enter again goes on without."
        elif key in ("backspace", "ctrl+u"):
            self._typed = self._typed[:-1] if key == "backspace" else ""
        else:
            self._typed += character

    def _choose(self, key: str, character: str) -> None:
        if key == "enter":
            self.answer.set_result(self._options[self._place])
        elif key in ("up", "down", "tab"):
            self._place = (self._place + (-1 if key == "up" else 1)) % len(self._options)
        elif character and not self._typed:
            # Only by the first letter, so that a word, or a key pasted twice, cannot wander.
            self._typed = character.lower()
            starts = [each[0].lower() for each in self._options]
            self._place = starts.index(self._typed) if self._typed in starts else self._place

    def draw(self, width: int, height: int) -> list[Strip]:
        def text(*spans: Span) -> list[Strip]:
            return rows.flow(spans, min(width - 2, 78), rows.INDENT)

        drawn = [BLANK, *text(("Moothall", BOLD)), BLANK]
        if self.answer.done():
            return [*drawn, *text(("Opening the room…", DIM))]
        drawn += [*text((self._question, PLAIN)), BLANK]
        for place, option in enumerate(self._options):
            drawn += text(
                (f"> {option}", CYAN + BOLD) if place == self._place else (f"  {option}", PLAIN)
            )
        if not self._options:
            drawn += text(("> ", CYAN), ("•" * min(len(self._typed), 40), PLAIN), (" ", REVERSE))
        keys = f"{'↑ ↓ choose · ' * bool(self._options)}Enter goes on · Ctrl+C quits"
        return [*drawn, BLANK, *text((self._remark, DIM)), BLANK, *text((keys, DIM))]
