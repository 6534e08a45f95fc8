"""A proposal as rows of a given width, each of which knows its file and its line."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.style import Style

from moothall.v1.proposal_pb2 import ProposalOpened, ShowProposalResponse
from moothall.v1.thread_pb2 import DiffFile
from moothall.v1.undo_pb2 import CHANGE_KIND_DELETED
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import BOLD, DIM, MAGENTA, PLAIN, RED
from moothall_terminal.view import proposals
from moothall_terminal.view.entries import Notice
from moothall_terminal.view.room_view import RoomView

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,\d+)? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_NAMING_THE_FILE = ("diff --git ", "index ", "--- ", "+++ ")
_CHECK_LINES = 30
_BOX = "[ ] "

Comment = ShowProposalResponse.Comment


class Row(NamedTuple):
    """One row of a review. Its margin is ours, and its text has been made visible."""

    margin: str = ""
    text: str = ""
    style: Style = PLAIN
    path: str = ""
    """With no margin, the row is the gap above that file's diff."""
    line: int = 0
    has_box: bool = False
    """It names its file, and shows in place of the margin whether the file is chosen."""


def overview(
    opened: ProposalOpened, comments: Sequence[Comment], view: RoomView, width: int
) -> Iterator[Row]:
    """The summary comes after the files, where a long one cannot bury a mark or a warning."""
    for fact in proposals.facts(opened, view):
        yield from _notice(fact, width)
    for warning in opened.warnings:
        yield from _prose("! ", warning, RED + BOLD, width)
    yield Row()
    for file in opened.files:
        yield from _file(file, PLAIN, width)
    for left in proposals.left_out(opened.left_out):
        yield from _notice(left, width)
    if opened.summary:
        yield from _quoted("The agent's summary:", rows.lines_of(opened.summary), PLAIN, width)
    if opened.check.output and not opened.check.passed:
        printed = rows.lines_of(opened.check.output.rstrip())[-_CHECK_LINES:]
        yield from _quoted("The check's last lines:", printed, DIM, width)
    yield from _comments(comments, view, width)


def diff(
    file: DiffFile, patch: str, comments: Sequence[Comment], view: RoomView, width: int
) -> Iterator[Row]:
    """A comment follows its line. Those on no line that is shown come first."""
    lines = list(_numbered(patch, is_deleted=file.kind == CHANGE_KIND_DELETED))
    commented = {each.comment.line for each in comments}
    last_of = {line.number: line for line in lines if line.number and line.number in commented}
    yield Row(path=file.path)
    yield from _file(file, BOLD, width)
    yield from _comments([x for x in comments if x.comment.line not in last_of], view, width)
    for line in lines:
        style = rows.diff_style(line.text)
        for place, piece in enumerate(rows.exact_pieces(line.text, width - 8)):
            margin = f"{'':>5} : " if place else f"{line.label:>5} │ "
            yield Row(margin, piece, style, file.path, line.number)
        if last_of.get(line.number) is line:
            yield from _comments(
                [x for x in comments if x.comment.line == line.number], view, width
            )


class _Line(NamedTuple):
    text: str
    number: int = 0
    """Where a comment on it goes. A removed line takes the number of what stands in its place."""
    label: str = ""


def _numbered(patch: str, *, is_deleted: bool) -> Iterator[_Line]:
    number = last = 0
    in_hunk = False
    for text in patch.removesuffix("\n").split("\n") if patch else ():
        if hunk := _HUNK.match(text):
            in_hunk, number = True, int(hunk[1] if is_deleted else hunk[2])
            last = number + int(hunk[3] or 1) - 1
            yield _Line(text)
        elif in_hunk and text.startswith("-") and not is_deleted:
            yield _Line(text, max(min(number, last), 0))
        elif in_hunk and text.startswith((" ", "+", "-")):
            yield _Line(text, number, str(number)[-5:])
            number += 1
        else:
            in_hunk &= text.startswith("\\")
            if not text.startswith(_NAMING_THE_FILE):
                yield _Line(text)


def _file(file: DiffFile, style: Style, width: int) -> Iterator[Row]:
    told = proposals.file_line(file)
    style += rows.NOTICE_STYLES[told.style]
    for place, piece in enumerate(rows.exact_pieces(told.text, width - len(_BOX))):
        yield Row("  : " if place else _BOX, piece, style, file.path, has_box=not place)


def _comments(comments: Iterable[Comment], view: RoomView, width: int) -> Iterator[Row]:
    for each in comments:
        said, indent = each.comment, " " * 6 * bool(each.comment.path)
        heading = f"{view.who(each.member_id)}{f', on line {said.line}' * bool(said.line)}:"
        drawn = [*_prose(f"{indent}# ", heading, MAGENTA + BOLD, width)]
        for line in rows.lines_of(said.text):
            drawn += _prose(f"{indent}| ", line, MAGENTA, width, f"{indent}| ")
        yield from (row._replace(path=said.path, line=said.line) for row in drawn)


def _quoted(heading: str, lines: Iterable[str], style: Style, width: int) -> Iterator[Row]:
    yield from (Row(), Row("", heading, BOLD))
    for line in lines:
        yield from _prose("│ ", line, style, width, "│ ")


def _notice(notice: Notice, width: int) -> Iterator[Row]:
    return _prose("* ", notice.text, rows.NOTICE_STYLES[notice.style], width)


def _prose(margin: str, text: str, style: Style, width: int, rest: str = "") -> Iterator[Row]:
    for place, strip in enumerate(rows.flow([(text, style)], width - len(margin))):
        yield Row(rest.ljust(len(margin)) if place else margin, strip.text, style)
