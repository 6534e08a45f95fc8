"""The model's Markdown as rows. HTML stays text, and a link shows where it leads."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String, is_token_subtype
from pygments.util import ClassNotFound
from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from moothall_terminal.app import rows
from moothall_terminal.app.rows import BLANK, BOLD, CYAN, DIM, INDENT, PLAIN, Span

# A reference's definition is drawn nowhere, so it could hide text.
_PARSER = MarkdownIt("js-default").disable("reference")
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
# Some lexers take time in the square of a line's length.
_MAX_HIGHLIGHTED, _MAX_HIGHLIGHTED_LINE = 30_000, 400
_NARROWEST = 12


class Prose:
    """A text that may grow. Blocks that later text cannot change are drawn once."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._settled = ""
        self._rows: list[Strip] = []

    def draw(self, text: str) -> list[Strip]:
        # The parser would take a lone carriage return for a line's end.
        text = text.replace("\r\n", "\n").replace("\r", "<U+000D>")
        try:
            return self._draw(text)
        except RecursionError:
            # Emphasis can be nested without end.
            lines = ([(line, PLAIN)] for line in text.split("\n"))
            return [each for line in lines for each in rows.flow(line, self._width)]

    def _draw(self, text: str) -> list[Strip]:
        if not text.startswith(self._settled):
            self._settled, self._rows = "", []
        rest = text[len(self._settled) :]
        blocks = Node(_PARSER.parse(rest)).children
        if len(blocks) > 2 and (place := blocks[-2].map):
            self._rows += [*_blocks(blocks[:-2], self._width), BLANK]
            self._settled += "".join(f"{line}\n" for line in rest.split("\n")[: place[0]])
        return self._rows + _blocks(blocks[-2:], self._width)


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
        max(each.cell_length for node in column for each in cell(node, width))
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
    is_small = len(code) <= _MAX_HIGHLIGHTED and max(map(cell_len, plain)) <= _MAX_HIGHLIGHTED_LINE
    lexer = _lexer(info.strip().partition(" ")[0].lower()[:40]) if is_small else None
    if lexer is None:
        return [[(line, PLAIN)] for line in plain]
    lines: list[list[Span]] = [[]]
    for kind, text in lexer.get_tokens(f"{code}\n"):
        style = next((look for of, look in _CODE_STYLES if is_token_subtype(kind, of)), PLAIN)
        first, *more = text.split("\n")
        lines[-1].append((first, style))
        lines += [[(each, style)] for each in more]
    return lines[: len(plain)]


@lru_cache(64)
def _lexer(name: str) -> Lexer | None:
    try:
        return get_lexer_by_name(name, stripnl=False) if name else None
    except ClassNotFound:
        return None
