"""Lists a whole tree quickly, and finds the other names of hidden files in it."""

import os
import stat
import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

# Package managers and git link these files to their caches. They are not the host's secrets.
_SHARED_ON_PURPOSE = frozenset({".git", "node_modules", "site-packages"})
SETTLED_NANOSECONDS = 2 * 10**9
"""A disk's clock is coarse, so a folder that changed more recently may change again unseen."""


def walk(root: Path, skipped: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    """Every entry, at any depth. No link is followed."""
    ahead = [str(root)]
    while ahead:
        with suppress(OSError):
            entries = _entries(ahead.pop())
            yield from entries
            below = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
            ahead += (entry.path for entry in below if entry.name not in skipped)


def entries_under(top: Path | str, skipped: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    """Shallow ones first, and lazily. Unlike `walk`, it leaves a closed folder closed."""
    folders = deque([top])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False) and entry.name not in skipped:
                    folders.append(entry.path)


def files_in(top: Path, skipped: Collection[str] = ()) -> Iterator[Path]:
    """Those entries that are not folders. A link to a folder is among them."""
    return (Path(x) for x in entries_under(top, skipped) if not x.is_dir(follow_symlinks=False))


def find(root: Path, names: frozenset[str]) -> Iterator[tuple[str, frozenset[str]]]:
    """Each folder that holds any of these lower-case names, in any case, with those it holds.

    A folder that has not changed since an earlier search is not read again.
    """
    ahead = [str(root)]
    while ahead:
        folder = ahead.pop()
        with suppress(OSError):
            status = os.stat(folder)  # noqa: PTH116 (making a Path would take longer)
            is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NANOSECONDS
            read = _listing if is_settled else _listing.__wrapped__
            below, found = read(folder, names, (status.st_ino, status.st_ctime_ns))
            ahead += below
            if found:
                yield folder, found


@lru_cache(maxsize=100_000)
def _listing(
    folder: str, names: frozenset[str], _version: tuple[int, int]
) -> tuple[list[str], frozenset[str]]:
    """Its subfolders, and which of the names it holds."""
    entries = _entries(folder)
    below = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    return below, names.intersection(entry.name.lower() for entry in entries)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    # A command could hide a repository in a folder that can be entered and not listed.
    if not os.access(folder, os.R_OK) and os.access(folder, os.X_OK):
        Path(folder).chmod(Path(folder).stat().st_mode | stat.S_IRUSR)
    with os.scandir(folder) as entries:
        return list(entries)


def hard_links(workspace: Path, hidden: Collection[Path]) -> list[Path]:
    """Every name in the workspace of the hidden files that have more than one."""
    below = (entry for path in hidden for entry in walk(path, _SHARED_ON_PURPOSE))
    devices = {}
    for file in (*hidden, *below):
        with suppress(OSError):
            found = os.lstat(file)
            if stat.S_ISREG(found.st_mode) and found.st_nlink > 1:
                devices[found.st_ino] = found.st_dev
    if not devices:
        return []
    alike = (Path(x) for x in walk(workspace, _SHARED_ON_PURPOSE) if x.inode() in devices)
    return [path for path in alike if path.lstat().st_dev in devices.values()]
