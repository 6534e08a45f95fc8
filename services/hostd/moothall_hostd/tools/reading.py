"""`read`, `grep` and `glob`. Each works off the event loop, in bounded time and memory."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import re2
from pathspec import GitIgnoreSpec

from moothall.errors import storable
from moothall_hostd.room.policy import Act
from moothall_hostd.secrecy.finding import LONGEST
from moothall_hostd.secrecy.redactor import Redactor
from moothall_hostd.tools.plan import MAX_OUTPUT_CHARACTERS, Plan, Result, ToolError
from moothall_hostd.tools.workspace import Workspace, open_file

_SECONDS = 10
_LINE_CHARACTERS = 2000
_SEARCHED_LINE_BYTES = 1 << 20
_MAX_RESULTS = 500


def read(workspace: Workspace, redactor: Redactor, path: str, offset: int, limit: int) -> Plan:
    real = workspace.resolve(path)

    def page(deadline: float) -> Iterator[str]:
        size = 0
        with open_file(real) as file:
            lines = _lines(file, 4 * _LINE_CHARACTERS + LONGEST, deadline)
            for number, (line, unread) in enumerate(lines, 1):
                if number < offset:
                    continue
                if len(line) > _LINE_CHARACTERS:
                    # Before the cut, which could leave half of a secret.
                    line = redactor.redact(line)
                    unread += len(line[_LINE_CHARACTERS:].encode())
                    line = line[:_LINE_CHARACTERS]
                if unread:
                    line += f" [{unread:,} more bytes on this line]"
                size += len(line) + 1
                if number >= offset + limit or size > MAX_OUTPUT_CHARACTERS:
                    yield f"[More follows. Read on with offset {number}.]"
                    return
                yield line

    return _plan(workspace.show(real), page, "[There are no lines here.]")


def grep(workspace: Workspace, redactor: Redactor, pattern: str, path: str) -> Plan:
    start = workspace.resolve(path)
    search = _compile(pattern).search

    def matches_in(real: Path, name: str, deadline: float) -> Iterator[str]:
        with open_file(real) as file:
            for number, (raw, _) in enumerate(_lines(file, _SEARCHED_LINE_BYTES, deadline), 1):
                # Twice, or what matches would spell a secret out a letter at a time.
                if search(raw) and search(line := redactor.redact(raw)):
                    yield f"{name}:{number}: {line[:300]}"

    def matches(deadline: float) -> Iterator[str]:
        if not start.is_dir():
            yield from matches_in(start, workspace.show(start), deadline)
        for name, real in _files(workspace, start, deadline):
            try:
                yield from matches_in(real, name, deadline)
            except TimeoutError:
                raise
            except (ToolError, OSError):
                continue

    return _plan(pattern, lambda deadline: _first(matches(deadline)), "[Nothing matches.]")


def glob(workspace: Workspace, pattern: str, path: str) -> Plan:
    start = workspace.resolve(path)
    wanted = pattern.removeprefix(f"{start}/").removeprefix("./")
    if wanted.startswith("/") or ".." in wanted.split("/"):
        raise ToolError("The pattern reaches outside its folder. Make it relative to `path`.")
    try:
        matches = _spec([wanted]).match_file
    except (ValueError, re2.error) as error:
        raise ToolError(f"The pattern is not a glob: {error}") from None

    def names(deadline: float) -> Iterator[str]:
        base = "" if start == workspace.root else workspace.show(start).rstrip("/") + "/"
        found = (name for name, _ in _files(workspace, start, deadline))
        return _first(name for name in found if matches(name.removeprefix(base)))

    return _plan(pattern, names, "[No file matches.]")


def _compile(pattern: str) -> Any:
    """With RE2, whose time and memory are bounded whatever pattern a guest talks the model into."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise ToolError(f"The pattern is not an RE2 regular expression: {error}") from None


def _spec(lines: list[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(lines, backend="re2")


def _plan(subject: str, lines: Callable[[float], Iterator[str]], nothing: str) -> Plan:
    def gather() -> Result:
        found: list[str] = []
        try:
            found.extend(lines(time.monotonic() + _SECONDS))
        except TimeoutError:
            found.append("[Stopped, as this was taking too long. Narrow it down.]")
        return Result("\n".join(found) if found else nothing)

    return Plan(Act("read", subject), lambda _: asyncio.to_thread(gather))


def _first(results: Iterator[str]) -> Iterator[str]:
    size = 0
    for count, result in enumerate(results, 1):
        size += len(result) + 1
        if count > _MAX_RESULTS or size > MAX_OUTPUT_CHARACTERS:
            yield "[There are more. Narrow it down.]"
            return
        yield result


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError


def _lines(file: BinaryIO, longest: int, deadline: float) -> Iterator[tuple[str, int]]:
    """The start of each line, and how many bytes of it were passed over."""
    while line := file.readline(longest):
        rest, cut = line, 0
        while rest and not rest.endswith(b"\n"):
            _check(deadline)
            rest = file.readline(1 << 20)
            cut += len(rest.rstrip(b"\r\n"))
        _check(deadline)
        yield line.rstrip(b"\r\n").decode("utf-8-sig", errors="replace"), cut


def _files(workspace: Workspace, start: Path, deadline: float) -> Iterator[tuple[str, Path]]:
    """The name and real target of each file under a folder that is neither ignored nor shut."""
    ignores = {
        folder: _ignores(folder)
        for folder in start.parents
        if folder.is_relative_to(workspace.root)
    }

    def hidden(path: Path, suffix: str = "") -> bool:
        if path.name == ".git" or workspace.is_protected(path, is_folder=bool(suffix)):
            return True
        # The nearest .gitignore that has a view decides.
        for folder in path.parents:
            if spec := ignores.get(folder):
                verdict = spec.check_file(storable(f"{path.relative_to(folder)}{suffix}")).include
                if verdict is not None:
                    return verdict
        return False

    for top, folders, files in os.walk(start):
        here = Path(top)
        ignores[here] = _ignores(here)
        folders[:] = sorted(name for name in folders if not hidden(here / name, "/"))
        _check(deadline)
        for path in (here / name for name in sorted(files)):
            _check(deadline)
            with suppress(ToolError):
                if not hidden(path):
                    real = workspace.resolve(str(path)) if path.is_symlink() else path
                    if real.is_file():
                        yield workspace.show(path), real


def _ignores(folder: Path) -> GitIgnoreSpec | None:
    try:
        with open_file(folder / ".gitignore") as file:
            lines = file.read(1 << 20).decode("utf-8-sig", errors="replace").splitlines()
        return _spec(lines)
    except (OSError, ToolError, ValueError, re2.error):
        return None
