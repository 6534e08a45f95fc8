"""Which files a search looks at, and which of them a glob names."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import re2
from pathspec import GitIgnoreSpec

from moothall_hostd.errors import ToolError
from moothall_hostd.workspace.paths import Workspace

_MAX_ALTERNATIVES = 64
_BRACES = re.compile(r"(?<!\\)\{([^{},]*,[^{}]*)\}")


def check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError


def files_under(
    workspace: Workspace,
    start: Path,
    deadline: float,
    on_unreadable: Callable[[str], None] = lambda _folder: None,
) -> Iterator[tuple[str, Path]]:
    """The name and real target of each file under a folder that is neither ignored nor closed.

    If the folder is itself ignored, it was asked for by name, and so is listed whole.
    """
    is_ignored = workspace.ignore_test(start)

    def hidden(path: Path, suffix: str = "") -> bool:
        return (
            path.name == ".git"
            or is_ignored(path, bool(suffix))
            or workspace.is_protected(path, is_folder=bool(suffix))
            or workspace.is_private(path)
        )

    def report(error: OSError) -> None:
        if not isinstance(error, NotADirectoryError | FileNotFoundError):
            on_unreadable(f"{workspace.show(Path(error.filename))}/")

    for top, folders, files in os.walk(start, onerror=report):
        here = Path(top)
        folders[:] = sorted(name for name in folders if not hidden(here / name, "/"))
        check_time(deadline)
        for path in (here / name for name in sorted(files)):
            check_time(deadline)
            with suppress(ToolError):
                if not hidden(path):
                    real = workspace.resolve(str(path)) if path.is_symlink() else path
                    if real.is_file():
                        yield workspace.show(path), real


def glob_matcher(pattern: str) -> Callable[[str], bool]:
    """As a shell has it, except that a pattern with no slash matches at any depth."""
    waiting = [pattern]
    matchers: list[Callable[[str], bool]] = []
    while waiting:
        if len(waiting) + len(matchers) > _MAX_ALTERNATIVES:
            raise ToolError(f"The pattern has over {_MAX_ALTERNATIVES} alternatives. Use fewer.")
        if found := _BRACES.search(each := waiting.pop()):
            waiting += [
                each[: found.start()] + x + each[found.end() :] for x in found[1].split(",")
            ]
        else:
            matchers.append(_matcher(each + "**" * each.endswith("/")))
    return lambda name: any(matches(name) for matches in matchers)


def _matcher(pattern: str) -> Callable[[str], bool]:
    try:
        whole, last = _spec([pattern]), _spec(["/" + pattern.rpartition("/")[2]])
    except (ValueError, re.error, re2.error) as error:
        raise ToolError(f"The pattern is not a glob: {error}") from None
    depth = 0 if "**" in pattern else pattern.count("/")
    # In a .gitignore, a pattern that names a folder would take in all that is under it.
    return lambda name: (
        whole.match_file(name)
        and last.match_file(name.rpartition("/")[2])
        and depth in (0, name.count("/"))
    )


def _spec(lines: list[str]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(lines, backend="re2")
