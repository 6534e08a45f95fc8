"""Finds what a copy holds now, without asking the copy's own git."""

import os
import re
import stat
import time
from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moothall.errors import Restricted
from moothall_hostd.copies import disk
from moothall_hostd.copies.ignore_rules import IgnoreRules, ignored_by_workspace, is_generated
from moothall_hostd.copies.store import CopyError, ObjectStore
from moothall_hostd.policy.protected import folded
from moothall_hostd.sandbox.copy.kinds import is_cache_name
from moothall_hostd.workspace.git_objects import Change, side_of
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.replace import FileChanged

MAX_FILE_BYTES = 10 << 20
"""Of a file that a thread has made or changed."""
MAX_NEW_FILES = 100_000
MAX_CHANGED_BYTES = 1 << 30
_MAX_PATH_BYTES = 1000
# A disk's clock is coarse, so a file that changed more recently may change again unseen.
_SETTLED_NANOSECONDS = 50_000_000
_ENTRY = re.compile(
    r"(\d{6} \w{40}) 0\t([^\0]+)\0  ctime: (\d+):(\d+)\n.*\n.*\tino: (\d+)\n.*\n  size: (\d+)"
)


@dataclass(frozen=True)
class Snapshot:
    """A copy at one moment, against the tree that it started from."""

    base: str
    tree: str
    changes: list[Change] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """What is in the copy and not in `tree`, and why. A folder's path ends with a slash."""


class Scanner:
    """Takes one copy's snapshots. It does not read a file again that it knows to be the base's."""

    def __init__(self, store: ObjectStore, workspace: Workspace, root: Path, index: Path) -> None:
        """`index` is the one that the copy was checked out with."""
        self._store, self._workspace, self._root, self._index = store, workspace, root, index
        self._stamps: Sequence[int] = ()

    def snapshot(self, base: str, foreign: Collection[str], most_new: int) -> Snapshot:
        """`foreign` is what hostd put there besides the base, which is not the thread's work."""
        settled, before = time.time_ns() - _SETTLED_NANOSECONDS, self._store.files(base)
        found, left_out = self._candidates(before, foreign)
        if (new := len(found.keys() - before.keys())) > most_new:
            raise Restricted(
                f"The thread has {new:,} new files, over the limit of {most_new:,}. Have it delete "
                "some, or name them in a .gitignore.",
                reason="too_large",
            )
        known = set(self._stamps or self._stamps_at_checkout())
        stamps = {
            path: _stamp(path, before[path], each.st_ino, each.st_size, each.st_ctime_ns)
            for path, each in found.items()
            if path in before
        }
        unchanged = {path for path, stamp in stamps.items() if stamp in known}
        sides = self._store_files([x for x in found if x not in unchanged], found, before, left_out)
        unchanged |= {
            x for x in sides if sides[x] == before.get(x) and found[x].st_ctime_ns < settled
        }
        self._stamps = array("q", (stamps[path] for path in unchanged))

        # What is in a folder that cannot be read has not been deleted.
        unread = {path for path, why in left_out.items() if why == "unreadable"}
        for path in before.keys() - found.keys():
            if unread.isdisjoint(folders_of(path)):
                sides[path] = ""
        changes = (Change(path, before.get(path, ""), side) for path, side in sides.items())
        tree = self._store.with_changes(base, [x for x in changes if x.before != x.after])
        return Snapshot(base, tree, self._store.changes(base, tree), left_out)

    def _stamps_at_checkout(self) -> Iterator[int]:
        """If a later git words this listing differently, the first snapshot only takes longer."""
        listing = "ls-files", "-z", "--stage", "--debug"
        listed = self._store.attempt(*listing, GIT_INDEX_FILE=str(self._index)).stdout
        for side, path, seconds, rest, inode, size in _ENTRY.findall(os.fsdecode(listed)):
            yield _stamp(path, side, int(inode), int(size), int(seconds) * 10**9 + int(rest))

    def _candidates(
        self, before: Collection[str], foreign: Collection[str]
    ) -> tuple[dict[str, os.stat_result], dict[str, str]]:
        """The files that a proposal could carry, and what is left out."""
        old_folders = {x for y in {z[: z.rfind("/") + 1] for z in before} for x in folders_of(y)}
        is_closed, rules = self._workspace.closed_paths(), IgnoreRules(self._root)
        files, left_out, folders = dict[str, os.stat_result](), dict[str, str](), [""]

        def objection(path: str) -> str:
            if folded(path.rstrip("/").rpartition("/")[2]) == ".git":
                return "git's own data"
            if len(os.fsencode(path)) > _MAX_PATH_BYTES:
                return "too long a path"
            if is_closed(path):
                return "protected"
            if rules.ignores(path):
                return "ignored"
            return "generated" if path.endswith("/") and is_generated(self._root, path) else ""

        while folders:
            folder = folders.pop()
            try:
                entries = disk.listing(self._root / folder)
            except (OSError, FileChanged):
                if not folder:
                    raise
                left_out[folder] = "unreadable"
                continue
            for name, found in entries.items():
                path = folder + name + "/" * stat.S_ISDIR(found.st_mode)
                is_new = path not in before and path not in old_folders
                if is_new and (folder + name in foreign or folder + name == ".git"):
                    continue
                if is_new and (reason := objection(path)):
                    # A test run leaves dozens of caches, which would bury the names that matter.
                    if not (reason in ("ignored", "generated") and is_cache_name(name)):
                        left_out[path] = reason
                elif path.endswith("/"):
                    folders.append(path)
                else:
                    files[path] = found
            if len(files) > len(before) + MAX_NEW_FILES:
                raise _too_much(f"{MAX_NEW_FILES:,} new files")
        for path in ignored_by_workspace(self._workspace, [x for x in files if x not in before]):
            left_out[path] = "ignored"
            del files[path]
        return files, left_out

    def _store_files(
        self,
        paths: list[str],
        found: dict[str, os.stat_result],
        before: dict[str, str],
        left_out: dict[str, str],
    ) -> dict[str, str]:
        """The side of each that can be stored. It adds the others to `left_out`."""
        sides, stored = {}, []

        def changed_files() -> Iterator[tuple[str, bytes]]:
            size = 0
            for path in paths:
                most = max(MAX_FILE_BYTES, disk.MAX_RECORDED_BYTES * (path in before))
                file = disk.read(self._root / path, most)
                if file and before.get(path) == side_of(*file):
                    sides[path] = before[path]
                elif found[path].st_size > MAX_FILE_BYTES:
                    left_out[path] = "too large"
                elif not file:
                    left_out[path] = "unreadable"
                elif (size := size + len(file[1])) > MAX_CHANGED_BYTES:
                    raise _too_much(f"{MAX_CHANGED_BYTES >> 30} GiB of changed files")
                else:
                    stored.append(path)
                    yield file

        added = self._store.add(changed_files())
        return sides | dict(zip(stored, added, strict=True))


def _stamp(path: str, side: str, inode: int, size: int, changed_ns: int) -> int:
    """No command can set the time of a change. Git keeps 32 bits of an inode's number."""
    return hash((path, side, inode & 0xFFFFFFFF, size, changed_ns))


def _too_much(what: str) -> CopyError:
    return CopyError(
        f"The thread has over {what}. Have it delete some, or name them in a .gitignore."
    )
