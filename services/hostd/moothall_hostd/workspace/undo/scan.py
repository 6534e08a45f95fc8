"""Decides which files a snapshot stores, and notes enough of the rest to see them change."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from moothall_hostd.policy.protected import folded
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.build_output import is_build_output
from moothall_hostd.workspace.walk import entries_under

MAX_FILE_BYTES = 10 << 20
MAX_PRIVATE_FILES = 100_000
_WATCHED_PER_FOLDER, _WATCHED = 200, 1000

LeftOut = dict[str, tuple[str, str]]
"""Why each path is not stored, and its stamp. A folder's path ends with a slash."""


class Scanner:
    """Sorts a workspace's files into those that a snapshot stores and those it leaves out."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._secret_stamps: set[str] = set()
        """By these a protected file is known after it is renamed."""

    def sort(
        self, files: Iterable[str], ignored: frozenset[str]
    ) -> tuple[dict[str, os.stat_result], LeftOut]:
        """Into the files to store and the paths to leave out. One that is gone is in neither."""
        root, is_closed, budget = self._workspace.root, closed_paths(self._workspace), _WATCHED
        stored: dict[str, os.stat_result] = {}
        left_out: LeftOut = {}

        @cache
        def is_plain_folder(folder: str) -> bool:
            return not (root / folder).is_symlink()

        for path in (*sorted(ignored), *files):
            found = lstat(root, path)
            # Git still lists a tracked file when a link has taken the place of its folder.
            if found is None or not all(map(is_plain_folder, folders_of(path.rstrip("/")))):
                continue
            if stat.S_ISDIR(found.st_mode) and path not in ignored:
                continue
            stamp = _stamp(found)
            if is_closed(path) or stamp in self._secret_stamps:
                reason = "protected"
                self._secret_stamps.add(stamp)
            elif not (reason := "ignored" if path in ignored else _obstacle(root, path, found)):
                stored[path] = found
                continue
            if path.endswith("/") and budget > 0:
                inside = _stamps_of(islice(entries_under(root / path), _WATCHED_PER_FOLDER))
                stamp, budget = f"{stamp} {hash(inside)}", budget - len(inside)
            left_out[path] = reason, stamp
        return stored, left_out


def private_inodes(root: Path, left_out: LeftOut) -> frozenset[int] | None:
    """Of the files whose lines no diff may show, to trace a move. None if there are too many."""

    def inodes() -> Iterator[int]:
        for path, (reason, stamp) in left_out.items():
            if reason == "protected" or (
                reason == "ignored" and not is_build_output(str(root), path)
            ):
                yield int(stamp.partition(":")[0])
                if path.endswith("/"):
                    yield from (entry.inode() for entry in entries_under(root / path))

    found = list(islice(inodes(), MAX_PRIVATE_FILES + 1))
    return frozenset(found) if len(found) <= MAX_PRIVATE_FILES else None


def closed_paths(workspace: Workspace) -> Callable[[str], bool]:
    """Tells whether a path is protected or git's own, or is in a folder that is."""

    @cache
    def is_closed(path: str) -> bool:
        folder, slash, name = path.rstrip("/").rpartition("/")
        return (
            (bool(slash) and is_closed(f"{folder}/"))
            or folded(name) == ".git"
            or workspace.is_protected(workspace.root / path, is_folder=path.endswith("/"))
        )

    return is_closed


def lstat(root: Path, path: str) -> os.stat_result | None:
    try:
        return os.lstat(f"{root}/{path.rstrip('/')}")
    except OSError:
        return None


def stamp_of(root: Path, path: str) -> str:
    """It changes when the file does, and not when it is moved. Empty if there is no file."""
    found = lstat(root, path)
    return _stamp(found) if found else ""


def _stamp(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}"


def _obstacle(root: Path, path: str, found: os.stat_result) -> str:
    if found.st_size > MAX_FILE_BYTES:
        return "too large"
    is_readable = stat.S_ISREG(found.st_mode) and os.access(f"{root}/{path}", os.R_OK)
    return "" if is_readable or stat.S_ISLNK(found.st_mode) else "unreadable"


def _stamps_of(entries: Iterable[os.DirEntry[str]]) -> frozenset[tuple[int, int, int]]:
    """Numbers, since those hash alike after a restart."""
    stamps = set()
    for entry in entries:
        with suppress(OSError):
            found = entry.stat(follow_symlinks=False)
            stamps.add((found.st_ino, found.st_size, found.st_mtime_ns))
    return frozenset(stamps)
