"""`read`, `grep` and `glob`. Each works off the event loop, in bounded time and memory."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import re2

from moothall_hostd.errors import ToolError
from moothall_hostd.policy.actions import Read
from moothall_hostd.redaction.redacted_file import redacted
from moothall_hostd.redaction.redactor import Masker
from moothall_hostd.tools.files.listing import check_time, files_under, glob_matcher
from moothall_hostd.tools.files.spelling import as_typed, find_path
from moothall_hostd.tools.files.text_file import (
    MAX_FILE_BYTES,
    BinaryFile,
    as_utf8,
    is_valid_text,
    open_file,
)
from moothall_hostd.tools.plan import MAX_OUTPUT_CHARACTERS, Plan, Result, first_few
from moothall_hostd.tools.seen import PageRead, Version
from moothall_hostd.workspace.paths import Workspace

_SECONDS = 10
_LINE_BYTES = 2000
_SHOWN_CHARACTERS = 300
_SEARCHED_LINE_BYTES = 1 << 20
_MAX_RESULTS = 500
_TOO_SLOW = "[Stopped, as this was taking too long. Narrow it down.]"
_NOT_UTF8 = "[This file is not UTF-8. Each \ufffd stands for bytes that cannot be shown.]"


class _Line(NamedTuple):
    text: str
    unread: int
    """How many bytes were cut from its end."""
    is_utf8: bool


class _Search:
    """One run of `grep` or `glob`: when it must stop, and what it could not cover."""

    def __init__(self) -> None:
        self.deadline = time.monotonic() + _SECONDS
        self.gaps: defaultdict[str, set[str]] = defaultdict(set)
        """The names of files and folders, by the reason."""

    def add_gap(self, name: str, why: str = "Could not be read") -> None:
        self.gaps[why].add(name)


def page_of(real: Path, name: str, masker: Masker, offset: int, limit: int = 2000) -> Plan:
    """The caller has checked that the file may be opened."""

    def read_page() -> Result:
        with open_file(real) as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                return _page(file, None, masker, offset, limit)
            # Read once, so that the version is that of the very bytes that are shown.
            content = file.read(MAX_FILE_BYTES + 1)
        return _page(BytesIO(content), Version.of(name, content), masker, offset, limit)

    return Plan(Read(name), lambda _: asyncio.to_thread(read_page))


def _page(
    file: BinaryIO, version: Version | None, masker: Masker, offset: int, limit: int
) -> Result:
    shown: list[str] = []
    size, is_cut, is_utf8, more = 0, False, True, ""
    lines = _lines(file, masker, _LINE_BYTES, time.monotonic() + _SECONDS)
    try:
        for number, line in enumerate(lines, 1):
            if number < offset:
                continue
            text = line.text
            if line.unread:
                text += f" [{line.unread:,} more bytes on this line]"
            size += len(text) + 1
            if number >= offset + limit or size > MAX_OUTPUT_CHARACTERS:
                more = f"[More follows. Read on with offset {number}.]"
                break
            shown.append(text)
            is_cut, is_utf8 = is_cut or bool(line.unread), is_utf8 and line.is_utf8
    except TimeoutError:
        more = _TOO_SLOW
    if not shown:
        return Result(more or "[There are no lines here.]")
    notes = filter(None, ["" if is_utf8 else _NOT_UTF8, more])
    output = "\n".join([*shown, *notes])
    # The room redacts a result once more, and the model gets only what that leaves.
    if not version or is_cut or masker.redact(output) != output:
        return Result(output)
    return Result(output, sighting=PageRead(version, range(offset, offset + len(shown)), not more))


def grep(
    workspace: Workspace, masker_for: Callable[[Path], Masker], pattern: str, start: Path
) -> Plan:
    regex = _compile(pattern)

    def matches_in(real: Path, name: str, search: _Search) -> Iterator[str]:
        with open_file(real) as file:
            lines = _lines(file, masker_for(real), _SEARCHED_LINE_BYTES, search.deadline)
            for number, line in enumerate(lines, 1):
                if found := regex.search(line.text):
                    first = found.start() - 100 if found.end() > _SHOWN_CHARACTERS else 0
                    shown = line.text[max(first, 0) :][:_SHOWN_CHARACTERS]
                    yield f"{name}:{number}: {'...' if first > 0 else ''}{shown}"
                elif line.unread:
                    search.add_gap(name, "Only the first MiB of a long line was searched")
                elif not line.is_utf8 and not pattern.isascii():
                    search.add_gap(name, "Not UTF-8, so only ASCII text can match")

    def matches(search: _Search) -> Iterator[str]:
        if not start.is_dir():
            yield from matches_in(start, workspace.show(start), search)
        for name, real in files_under(workspace, start, search.deadline, search.add_gap):
            try:
                yield from matches_in(real, name, search)
            except TimeoutError:
                raise
            except BinaryFile:
                search.add_gap(name, "Not searched, as binary or UTF-16 with no BOM")
            except (ToolError, OSError):
                search.add_gap(name)

    return _search_plan(pattern, matches, "[Nothing matches.]")


def glob(workspace: Workspace, pattern: str, path: str) -> Plan:
    start = find_path(workspace, path)
    wanted = as_typed(pattern).removeprefix(as_typed(f"{start}/")).removeprefix("./")
    if wanted.startswith("/") or ".." in wanted.split("/"):
        raise ToolError("The pattern reaches outside its folder. Make it relative to `path`.")
    if not start.is_dir():
        raise ToolError(f"{path} is not a folder.")
    matches = glob_matcher(wanted)

    def names(search: _Search) -> Iterator[str]:
        base = "" if start == workspace.root else workspace.show(start).rstrip("/") + "/"
        found = files_under(workspace, start, search.deadline, search.add_gap)
        return (name for name, _ in found if matches(as_typed(name.removeprefix(base))))

    return _search_plan(pattern, names, "[No file matches.]")


def _compile(pattern: str) -> Any:
    """With RE2, whose time and memory are bounded whatever pattern a guest talks the model into."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ToolError(f"The pattern is not an RE2 regular expression: {error}") from None


def _search_plan(pattern: str, results: Callable[[_Search], Iterator[str]], nothing: str) -> Plan:
    def gather() -> Result:
        search = _Search()
        found = _first(results(search))
        notes = [f"[{why}: {first_few(names)}.]" for why, names in search.gaps.items()]
        if not found:
            found = ["[No match in what could be searched.]" if notes else nothing]
        return Result("\n".join([*found, *notes]))

    return Plan(Read(pattern), lambda _: asyncio.to_thread(gather))


def _first(results: Iterator[str]) -> list[str]:
    """As many results as there is room and time for."""
    found, size = list[str](), 0
    try:
        for result in results:
            size += len(result) + 1
            if len(found) == _MAX_RESULTS or size > MAX_OUTPUT_CHARACTERS:
                return [*found, "[There are more. Narrow it down.]"]
            found.append(result)
    except TimeoutError:
        return [*found, _TOO_SLOW]
    return found


def _lines(file: BinaryIO, masker: Masker, longest: int, deadline: float) -> Iterator[_Line]:
    """The start of each line, with its secrets masked."""
    kept, size = b"", 0

    def finished() -> _Line:
        text, unread = kept.rstrip(b"\r").decode("utf-8-sig", errors="replace"), size - len(kept)
        # A cut can fall inside a character, which says nothing of the file's encoding.
        return _Line(text, unread, "\ufffd" not in text or bool(unread) or is_valid_text(kept))

    for piece in redacted(as_utf8(file), masker):
        check_time(deadline)
        for place, part in enumerate(piece.split(b"\n")):
            if place:
                yield finished()
                kept, size = b"", 0
            kept += part[: longest - len(kept)]
            size += len(part)
    if size:
        yield finished()
