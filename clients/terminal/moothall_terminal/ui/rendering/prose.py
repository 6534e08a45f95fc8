"""The model's Markdown as rows. HTML stays text, and a link shows where it leads."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String, is_token_subtype
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BLANK, BOLD, CYAN, DIM, INDENT, PLAIN, Span

_DEEPEST = 20
# A reference's definition is drawn nowhere, so it could hide text.
_PARSER = MarkdownIt("js-default", {"maxNesting": _DEEPEST}).disable("reference")
_EMPHASIS = {"strong": BOLD, "em": Style(italic=True), "s": Style(strike=True)}
_UNDERLINE = Style(underline=True)
_CODE_STYLES = (
    (Comment, DIM),
    (Keyword, rows.MAGENTA),
    (String, rows.GREEN),
    (Number, rows.YELLOW),
    (Name.Function, rows.BLUE),
    (Name.Class, rows.BLUE),
    (Name.Tag, rows.BLUE),
    (Name.Builtin, CYAN),
    (Name.Decorator, CYAN),
    (Generic.Inserted, rows.GREEN),
    (Generic.Deleted, rows.RED),
)
# Each lexer takes a moment to load, and some of the rare ones take for ever on odd input.
_LANGUAGES = frozenset(
    """bash c c# c++ console cpp cs csharp css dart diff docker dockerfile elixir go golang graphql
    haskell hcl html ini java javascript js json jsx kotlin lua make makefile markdown md nix perl
    php powershell proto protobuf py python python3 r rb rs ruby rust scala scss sh shell sql swift
    terraform toml ts tsx typescript xml yaml zig zsh""".split()  # noqa: SIM905
)
_MAX_HIGHLIGHTED_LINE = 400
_NARROWEST = 12
_PART = 4000
"""The most characters that are parsed at once."""
_MAX_CELLS, _MAX_REOPENING = 2000, 500


class Prose:
    """Draws Markdown that may still grow: a part at a time, and a settled part only once."""

    def __init__(self, width: int, seconds: float = 0.05) -> None:
        self.is_behind = False
        """The last `draw` used up its seconds. The next goes on from there."""
        self._width = width
        self._seconds = seconds
        self._settled = ""
        self._rows: list[Strip] = []
        self._reopening = ""
        """What opens the code block or table that the settled text ends within."""

    def draw(self, text: str) -> list[Strip]:
        # The parser would take a lone carriage return for a line's end.
        text = text.replace("\r\n", "\n").replace("\r", "<U+000D>")
        if not text.startswith(self._settled):
            self._settled, self._rows, self._reopening = "", [], ""
        deadline = time.monotonic() + self._seconds
        while True:
            start = len(self._settled)
            self.is_behind = len(text) - start > _PART
            part = _cut(text[start : start + _PART]) if self.is_behind else text[start:]
            unsettled = self._draw(part)
            if not self.is_behind or time.monotonic() >= deadline:
                return self._rows + unsettled

    def _draw(self, part: str) -> list[Strip]:
        source = self._reopening + part
        lines = source.split("\n")
        blocks = _parsed(source)
        if blocks and len(blocks) > 2 and (place := blocks[-2].map):
            before = "".join(f"{line}\n" for line in lines[: place[0]])
            self._rows += [*_blocks(blocks[:-2], self._width), BLANK]
            self._settled += before.removeprefix(self._reopening)
            self._reopening = ""
            return [] if self.is_behind else _blocks(blocks[-2:], self._width)
        if blocks is None:
            plain = ([(line, PLAIN)] for line in part.removesuffix("\n").split("\n"))
            drawn = [each for line in plain for each in rows.flow(line, self._width)]
        else:
            drawn = _blocks(blocks, self._width)
        if not self.is_behind:
            return drawn
        self._rows += drawn
        self._settled += part
        self._reopening = _reopening(blocks[-1], lines) if blocks else ""
        return []


def _cut(text: str) -> str:
    """After its last whole line, or else word."""
    return text[: text.rfind("\n") + 1 or text.rfind(" ") + 1 or None]


def _parsed(source: str) -> list[Node] | None:
    """None for what must be shown as it was written."""
    lines = source.split("\n")
    # The parser fills out a table's short rows, so a little text can make a great many cells.
    rules = (line for line in lines if not line.strip("|-: >\t"))
    if max((rule.count("|") for rule in rules), default=0) * len(lines) > _MAX_CELLS:
        return None
    tokens = _PARSER.parse(source)
    # It drops blocks below its deepest level, and lets emphasis nest without end.
    if any(x.level >= _DEEPEST - 1 for token in tokens for x in (token, *(token.children or ()))):
        return None
    return Node(tokens).children


def _reopening(last: Node, lines: Sequence[str]) -> str:
    first, end = last.map or (0, 0)
    opening = ""
    if last.type == "fence" and len(last.content.removesuffix("\n").split("\n")) >= end - first - 1:
        opening = f"{lines[first]}\n"
    elif last.type == "table" and end >= len(lines) - 1:
        opening = f"{lines[first]}\n{lines[first + 1]}\n"
    return opening if len(opening) <= _MAX_REOPENING else ""


def _blocks(nodes: Sequence[Node], width: int, *, tight: bool = False) -> list[Strip]:
    drawn: list[Strip] = []
    for node in nodes:
        if drawn and not tight:
            drawn.append(BLANK)
        drawn += _block(node, width)
    return drawn


def _block(node: Node, width: int) -> list[Strip]:
    match node.type:
        case "fence" | "code_block":
            lines = _highlighted(node.content.removesuffix("\n"), node.info)
            return [each for line in lines for each in rows.flow(line, width, INDENT, ("↪ ", DIM))]
        case "bullet_list" | "ordered_list":
            drawn = []
            for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                drawn += _nested(item, f"{number}. " if node.tag == "ol" else "- ", width)
            return drawn
        case "blockquote":
            return _nested(node, "> ", width)
        case "table":
            return _table(node, width)
        case "hr":
            return [rows.row([("* * *", DIM)], width)]
    return _paragraph(node, BOLD if node.type == "heading" else PLAIN, width)


def _nested(node: Node, mark: str, width: int) -> list[Strip]:
    is_item = node.type == "list_item"
    if width - len(mark) < _NARROWEST:
        return _blocks(node.children, width, tight=is_item)
    inner = _blocks(node.children, width - len(mark), tight=is_item) or [BLANK]
    return rows.behind((mark, DIM), inner, (" " * len(mark), PLAIN) if is_item else None)


def _paragraph(node: Node, style: Style, width: int) -> list[Strip]:
    lines: list[list[Span]] = [[]]
    for span in _inline(node, style):
        if span[0] == "\n":
            lines.append([])
        else:
            lines[-1].append(span)
    return [each for line in lines for each in rows.flow(line, width)]


def _inline(parent: Node, style: Style) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "text" | "text_special":
                yield node.content, style
            case "code_inline":
                yield node.content, style + CYAN
            case "softbreak" | "hardbreak":
                yield "\n", style
            case "link" | "image":
                target = str(node.attrs.get("href") or node.attrs.get("src") or "")
                label = list(_inline(node, style))
                if "".join(text for text, _ in label) in ("", target):
                    yield target, style + _UNDERLINE
                else:
                    yield from (*label, (" (", style), (target, style + _UNDERLINE), (")", style))
            case kind:
                yield from _inline(node, style + _EMPHASIS.get(kind, PLAIN))


def _table(table: Node, width: int) -> list[Strip]:
    lines = [line.children for part in table.children for line in part.children]

    def cell(node: Node, cells: int) -> list[Strip]:
        return _paragraph(node, BOLD if node.type == "th" else PLAIN, cells)

    widths = [
        max(rows.cells(each.text) for node in column for each in cell(node, width))
        for column in zip(*lines, strict=False)
    ]
    if 8 * len(widths) > width:
        return [each for line in lines for node in line for each in cell(node, width)]
    while sum(widths) + 2 * (len(widths) - 1) > width:
        widths[widths.index(max(widths))] -= 1
    gap = Strip([Segment("  ", PLAIN)])
    drawn = []
    for line in lines:
        for parts in zip_longest(*map(cell, line, widths), fillvalue=BLANK):
            padded = (
                part.extend_cell_length(n, PLAIN) for part, n in zip(parts, widths, strict=True)
            )
            drawn.append(Strip.join([each for part in padded for each in (gap, part)][1:]))
        if line is lines[0]:
            drawn.append(rows.row([("  ".join("-" * n for n in widths), DIM)], width))
    return drawn


def _highlighted(code: str, info: str) -> list[list[Span]]:
    plain = code.split("\n")
    # Some lexers take time in the square of a line's length.
    is_small = max(map(len, plain)) <= _MAX_HIGHLIGHTED_LINE
    lexer = _lexer(info.strip().partition(" ")[0].lower()) if is_small else None
    if lexer is None:
        return [[(line, PLAIN)] for line in plain]
    lines: list[list[Span]] = [[]]
    for kind, text in lexer.get_tokens(f"{code}\n"):
        style = next((look for of, look in _CODE_STYLES if is_token_subtype(kind, of)), PLAIN)
        first, *more = text.split("\n")
        lines[-1].append((first, style))
        lines += [[(each, style)] for each in more]
    return lines[: len(plain)]


@lru_cache(128)
def _lexer(name: str) -> Lexer | None:
    return get_lexer_by_name(name, stripnl=False) if name in _LANGUAGES else None
