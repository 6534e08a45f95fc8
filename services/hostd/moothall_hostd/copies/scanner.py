"""Finds what a copy holds now, without asking the copy's own git."""

import os
import stat
import time
from array import array
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from moothall_hostd.copies import disk
from moothall_hostd.copies.ignore_rules import IgnoreRules, ignored_by_workspace
from moothall_hostd.copies.store import CopyError, ObjectStore
from moothall_hostd.policy.protected import folded
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.replace import FileChanged
from moothall_hostd.workspace.undo.store import Change

MAX_FILE_BYTES = 10 << 20
"""Of a file that a thread has made or changed."""
MAX_NEW_FILES = 100_000
MAX_CHANGED_BYTES = 1 << 30
_MAX_PATH_BYTES = 1000
# A disk's clock is coarse, so a file that changed more recently may change again unseen.
_SETTLED_NANOSECONDS = 50_000_000


@dataclass(frozen=True)
class Snapshot:
    """A copy at one moment, against the tree that it started from."""

    base: str
    tree: str
    changes: list[Change] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """What is in the copy and not in `tree`, and why. A folder's path ends with a slash."""


class Scanner:
    """Takes one copy's snapshots. It reads a file again only if its stamp has changed."""

    def __init__(self, store: ObjectStore, workspace: Workspace, root: Path) -> None:
        self._store, self._workspace, self._root = store, workspace, root
        self.tree = ""
        """What the files with these stamps hold."""
        self._stamps = array("q")

    def note_checkout(self, tree: str) -> None:
        """The copy holds exactly this tree, and nothing else has touched it."""
        self.tree, self._stamps = tree, array("q")
        folders = [""]
        while folders:
            folder = folders.pop()
            with os.scandir(self._root / folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{folder}{entry.name}/")
                    else:
                        found = entry.stat(follow_symlinks=False)
                        self._stamps.append(_stamp(folder + entry.name, found))

    def snapshot(self, base: str, foreign: Collection[str]) -> Snapshot:
        """`foreign` is what hostd put there besides the base, which is not the thread's work."""
        begun, before = time.time_ns(), self._store.files(base)
        found, left_out = self._candidates(before, foreign)
        known = before if self.tree == base else self._store.files(self.tree) if self.tree else {}
        stamps, old_stamps = {path: _stamp(path, found[path]) for path in found}, set(self._stamps)
        now = {x: known[x] for x in found if stamps[x] in old_stamps and x in known}
        unchanged = set(now)
        now |= self._store_files([x for x in found if x not in now], found, before, left_out)
        self.tree, self._stamps = "", array("q")
        for path in now:
            if path in unchanged or found[path].st_ctime_ns < begun - _SETTLED_NANOSECONDS:
                self._stamps.append(stamps[path])
        # What cannot be read has not been deleted.
        unread = {path for path, why in left_out.items() if why in ("unreadable", "too large")}
        for path in before.keys() - now.keys():
            if path in unread or not unread.isdisjoint(folders_of(path)):
                now[path] = before[path]
        changes = [
            Change(path, before.get(path, ""), now.get(path, ""))
            for path in before.keys() | now.keys()
            if before.get(path) != now.get(path)
        ]
        self.tree = self._store.with_changes(base, changes)
        return Snapshot(base, self.tree, self._store.changes(base, self.tree), left_out)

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
            return "protected" if is_closed(path) else "ignored" if rules.ignores(path) else ""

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
                if file and before.get(path) == disk.side_of(*file):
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


def _stamp(path: str, found: os.stat_result) -> int:
    return hash((path, found.st_ino, found.st_size, found.st_ctime_ns, found.st_mode))


def _too_much(what: str) -> CopyError:
    return CopyError(
        f"The thread has over {what}. Have it delete some, or name them in a .gitignore."
    )
