"""How each entry of the conversation looks, folded and unfolded."""

import difflib
import math
from collections.abc import Callable, Sequence

from rich.cells import chop_cells
from rich.style import Style
from textual.strip import Strip

from moothall.v1 import events_pb2 as ev
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BOLD, CYAN, DIM, INDENT, PLAIN, Span
from moothall_terminal.view import notices
from moothall_terminal.view.changes import counted
from moothall_terminal.view.entries import (
    Chat,
    Diff,
    Entry,
    Link,
    Notice,
    Prompt,
    Quotation,
    Table,
    ToolUse,
)
from moothall_terminal.view.thread_fold import texts_in

_SPEECH_ROWS, _DIFF_ROWS, _OUTPUT_ROWS = 20, 14, 5
_UNFOLDED_ROWS = 3000
_MAX_COMPARED_LINES = 300
_MARGIN: Span = ("  │ ", DIM)
_CONTINUED: Span = ("  : ", DIM)
_OUTCOME_STYLES: dict[int, Style] = {
    ev.TOOL_OUTCOME_UNSPECIFIED: rows.YELLOW,
    ev.TOOL_OUTCOME_SUCCEEDED: rows.GREEN,
}
_FAILURES: dict[int, str] = {
    ev.TOOL_OUTCOME_FAILED: "failed",
    ev.TOOL_OUTCOME_INTERRUPTED: "interrupted",
}


def draw(entry: Entry, width: int, unfolded: bool) -> list[Strip]:
    match entry:
        case Notice():
            return _notice(entry.with_hint, rows.NOTICE_STYLES[entry.style], width)
        case Table(table):
            return _table(table, width)
        case Link():
            return _link(entry, width)
        case Chat(author, to, text):
            byline = _byline("# ", author, notices.saying(to), rows.MAGENTA, width)
            return [*byline, *_said(text, rows.MAGENTA, width, unfolded)]
        case Prompt(run_id, author=author, text=text, origin=origin):
            about = f"{run_id} · {origin.text}" if origin else run_id
            return [*_byline("> ", author, about, CYAN, width), *_said(text, CYAN, width, unfolded)]
        case Quotation(heading, text, is_whole):
            title = _notice(f"{heading.text}:", BOLD, width)
            return [*title, *_said(text, DIM, width, unfolded or is_whole)]
        case Diff():
            return _diff(entry, width)
        case ToolUse():
            return _tool_use(entry, width, unfolded)
    return []


def _notice(text: str, look: Style, width: int) -> list[Strip]:
    return rows.flow([(text, look)], width, ("* ", look), INDENT) if text else []


def _link(entry: Link, width: int) -> list[Strip]:
    link = entry.link
    look = Style(bold=True, link=link if link.isprintable() and "://" in link else None)
    pieces = [rows.row([(piece, look)], width) for piece in chop_cells(link, width)]
    warnings = [row for each in entry.warnings for row in _notice(each, rows.YELLOW, width)]
    return [*_notice(entry.about, PLAIN, width), *pieces, *warnings]


def _table(table: Sequence[tuple[str, str]], width: int) -> list[Strip]:
    column = min(max(len(term) for term, _ in table) + 4, width // 2)
    drawn = []
    for term, meaning in table:
        start, rest = (f"  {term} ".ljust(column), CYAN), (" " * column, PLAIN)
        drawn += rows.flow([(meaning, PLAIN)], width, start, rest)
    return drawn


def _diff(diff: Diff, width: int) -> list[Strip]:
    def change(line: str) -> list[Strip]:
        style = BOLD if line.startswith("diff ") else rows.diff_style(line)
        return rows.exactly(line, style, width, _MARGIN, _CONTINUED)

    title = _notice(f"{diff.heading}:", BOLD, width)
    return [*title, *_folded(diff.text.removesuffix("\n").split("\n"), change, None, width)]


def _byline(mark: str, author: str, about: str, colour: Style, width: int) -> list[Strip]:
    spans = [(author, colour + BOLD), (f" {about}", DIM)]
    return rows.flow(spans, width, (mark, colour + BOLD), INDENT)


def _said(text: str, colour: Style, width: int, unfolded: bool) -> list[Strip]:
    return _folded(
        rows.lines_of(text),
        lambda line: rows.flow([(line, PLAIN)], width, ("  │ ", colour)),
        None if unfolded else _SPEECH_ROWS,
        width,
    )


def _tool_use(use: ToolUse, width: int, unfolded: bool) -> list[Strip]:
    given, subject = texts_in(use.arguments), use.subject
    if pattern := given.get("pattern"):
        subject = f"{pattern} in {given.get('path', '.')}"
    if use.tool == "ask_agent":
        subject = f"{given.get('agent', '')}: {given.get('message', '')}"
    colour = _OUTCOME_STYLES.get(use.outcome, rows.RED)
    output = rows.lines_of(use.output.rstrip("\r\n")) if use.output.strip() else []
    succeeded = use.outcome == ev.TOOL_OUTCOME_SUCCEEDED
    changes = _changes(use, given) if succeeded or unfolded else []
    remarks = [use.verdict, _FAILURES.get(use.outcome, "")]
    if succeeded and changes:
        output = []
    elif succeeded and use.tool in ("read", "grep", "glob", "skill_read") and not unfolded:
        remarks.append(counted(len(output), "line"))
        output = []

    title = [("▾ " if unfolded else "▸ ", colour), (f"{use.tool[:40]} ", BOLD)]
    first = subject.partition("\n")[0][: 2 * width]
    shown = [*title, (first, PLAIN), ("" if first == subject else " …", DIM)]
    remark = rows.row([(f" · {each}", DIM) for each in remarks if each], width // 2)
    heading = rows.row(shown, width - remark.cell_length)
    drawn = [Strip.join([heading, remark])]
    if unfolded and heading.text.endswith("…"):
        for line in subject.split("\n"):
            drawn += rows.exactly(line, BOLD, width, _MARGIN, _CONTINUED)

    def change(line: str) -> list[Strip]:
        line = line.removesuffix("\r")
        return rows.exactly(line, rows.diff_style(line), width, _MARGIN, _CONTINUED)

    def printed(line: str) -> list[Strip]:
        return rows.flow([(line, DIM)], width, _MARGIN)

    drawn += _folded(changes, change, None if unfolded else _DIFF_ROWS, width)
    return drawn + _folded(output, printed, None if unfolded else -_OUTPUT_ROWS, width)


def _folded(
    lines: Sequence[str], draw_line: Callable[[str], list[Strip]], most: int | None, width: int
) -> list[Strip]:
    """The first `most` rows, or the last ones if it is negative, and a sign for the rest."""
    if most is None:
        most, where = _UNFOLDED_ROWS, "too many to show"
    else:
        where = "Ctrl+O"
    # No more is drawn than can be shown, however many and long the lines are.
    step, enough = (1 if most > 0 else -1), abs(most) + 2
    drawn: list[Strip] = []
    undrawn = len(lines)
    for line in lines[::step]:
        if len(drawn) >= enough:
            break
        kept = line[::step][: enough * width][::step]
        drawn += draw_line(kept)[::step]
        undrawn += math.ceil((len(line) - len(kept)) / width) - 1
    if len(drawn) < enough and not undrawn:
        return drawn[::step]
    shown = drawn[: abs(most)]
    hidden = counted(len(drawn) - len(shown) + undrawn, "more line")
    return [*shown, rows.row([(f"  … {hidden} ({where})", DIM)], width)][::step]


def _changes(use: ToolUse, given: dict[str, str]) -> list[str]:
    """A new file or an edit that needed no card has no diff in the log: its arguments stand in."""
    if use.diff:
        return rows.changes_in(use.diff, use.subject)
    if use.tool not in ("edit", "write"):
        return []
    old, new = (
        rows.lines_of(text.removesuffix("\n")) if text else []
        for text in (given.get("old"), given.get("new") or given.get("content"))
    )
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        return [*(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    return list(difflib.unified_diff(old, new, n=_MAX_COMPARED_LINES, lineterm=""))[3:]
