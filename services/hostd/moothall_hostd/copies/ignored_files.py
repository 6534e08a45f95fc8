"""Brings the ignored files that a copy may have into it, and takes them out again."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from moothall_hostd.copies import disk
from moothall_hostd.copies.store import CopyError
from moothall_hostd.workspace.git_objects import EXECUTABLE, LINK, PLAIN
from moothall_hostd.workspace.host_paths import names_below
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.replace import FileChanged, open_folder
from moothall_hostd.workspace.secret_scan import SecretScan
from moothall_hostd.workspace.walk import files_in, hard_links

MAX_BYTES = 2 << 30
MAX_FILES = 100_000


def wanted(
    workspace: Workspace, scan: SecretScan, links: Collection[str], opened: Collection[str]
) -> dict[str, str]:
    """The stamp of each link, and of each private file that lies in what has been `opened`."""
    root, by_rule = workspace.root, scan.private_files.by_rule
    tops = {x for x in by_rule if is_within(x, opened)} | {
        x for x in opened if is_within(x, by_rule)
    }
    is_closed = workspace.closed_paths()
    linked = set(names_below(root, hard_links(root, scan.latest.protected)))
    stamps, size = dict[str, str](), 0
    for path in (*links, *_files_in(root, tops)):
        found = disk.status(root / path)
        if not found or is_closed(path) or path in linked:
            continue
        if stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
            stamps[path] = _stamp(found)
            size += found.st_size
        if size > MAX_BYTES or len(stamps) > MAX_FILES:
            raise CopyError(
                f"The ignored files for this thread are over {MAX_BYTES >> 30} GiB or "
                f"{MAX_FILES:,} files, too much to copy. The host can share fewer."
            )
    for top in tops:
        scan.learn_if_private(root / top)
    return stamps


def bring(workspace: Path, copy: Path, path: str) -> None:
    """It passes over a file that has gone, or whose place the thread has taken for another use."""
    source = workspace / path
    gone = FileChanged, FileNotFoundError, IsADirectoryError, PermissionError
    with suppress(*gone), open_folder(source.parent) as folder:
        found = os.lstat(source.name, dir_fd=folder)
        if stat.S_ISLNK(found.st_mode):
            target = os.fsencode(os.readlink(source.name, dir_fd=folder))
            disk.write(copy, path, LINK, BytesIO(target), found.st_mtime_ns)
            return
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(source.name, flags, dir_fd=folder), "rb") as file:
            mode = EXECUTABLE if found.st_mode & stat.S_IXUSR else PLAIN
            disk.write(copy, path, mode, file, found.st_mtime_ns)


def untouched(copy: Path, brought: Mapping[str, str]) -> set[str]:
    """Those that are still as they were brought."""
    now = {path: disk.status(copy / path) for path in brought}
    return {path for path, found in now.items() if found and _stamp(found) == brought[path]}


def _stamp(found: os.stat_result) -> str:
    return f"{found.st_size}:{found.st_mtime_ns}"


def _files_in(root: Path, tops: Collection[str]) -> Iterator[str]:
    for top in tops:
        yield top
        if (found := disk.status(root / top)) and stat.S_ISDIR(found.st_mode):
            yield from (str(file.relative_to(root)) for file in files_in(root / top, [".git"]))
