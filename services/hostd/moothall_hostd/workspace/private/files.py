"""Which of a workspace's files are private. Everything here blocks."""

import os
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.private.build_output import is_build_output
from moothall_hostd.workspace.private.project import ProjectFile
from moothall_hostd.workspace.walk import entries_under

_MAX_STAMPED = 10_000


class PrivateFiles:
    """Keeps track of a workspace's private files, and of which the host has shared.

    Paths are relative to the workspace, with no slash at the end. A folder covers all in it.
    """

    def __init__(self, root: Path, home: Path) -> None:
        self.project = ProjectFile(home, root)
        self.by_rule: set[str] = set()
        """Those that git ignored at the latest `find`, shared or not."""
        self._root = str(root)
        self._before_call: frozenset[str] = frozenset()
        self._shared_before_call: set[str] = set()
        self._made: dict[str, int] = {}
        """What tainted calls have made, such as a test's log, with its stamp at the time."""

    def find(self, ignored: set[str]) -> set[str]:
        """The private files that the host has not shared. `ignored` is as `Ignored.paths`."""
        output = {path for path in ignored if is_build_output(self._root, path)}
        # A folder that git lists only because all in it is ignored is judged by its contents.
        parents = {x for path in ignored for x in folders_of(path.rstrip("/"))}
        self.by_rule = {
            path.rstrip("/")
            for path in ignored - output - parents
            # A link is judged by where it leads.
            if output.isdisjoint(folders_of(path)) and not Path(self._root, path).is_symlink()
        }
        project = self.project.read()
        return self.without(self.by_rule | self._existing(project.kept_private), project.shared)

    def without(self, private: Iterable[str], opened: Collection[str]) -> set[str]:
        """A private folder that holds an opened path gives way to the rest of what it holds."""
        above_opened = {folder[:-1] for path in opened for folder in folders_of(path)}
        left, waiting = set(), list(private)
        while waiting:
            if is_within(path := waiting.pop(), opened):
                continue
            if path in above_opened and (folder := Path(self._root, path)).is_dir():
                inside = (each for each in folder.iterdir() if not each.is_symlink())
                waiting += (f"{path}/{each.name}" for each in inside)
            else:
                left.add(path)
        return left

    def share(self, paths: Iterable[str]) -> None:
        with self.project.changing() as project:
            project.shared.update(paths)

    def unshare(self, path: str) -> bool:
        """Whether it was shared."""
        with self.project.changing() as project:
            was_shared = path in project.shared
            project.shared.discard(path)
        return was_shared

    def made_by_tainted_calls(self) -> set[str]:
        """As long as nobody else has changed them."""
        return {path for path, stamp in self._made.items() if self._stamp(path) == stamp}

    def before_tainted_call(self, private: Iterable[str]) -> None:
        """The call may edit a `.gitignore`. The list is saved now, in case hostd is killed."""
        self._before_call = frozenset(private) - self.made_by_tainted_calls()
        self._shared_before_call = self.project.read().shared
        if self._before_call:
            with self.project.changing() as project:
                project.kept_private |= self._before_call

    def after_tainted_call(self, private: frozenset[str]) -> None:
        """`private` is from a scan after the call."""
        before, self._before_call = self._before_call, frozenset()
        if before:
            with self.project.changing() as project:
                kept = self._existing(project.kept_private | before)
                project.kept_private = {path for path in kept if not is_within(path, self.by_rule)}
        old = before | self._shared_before_call
        holders = {folder[:-1] for path in old for folder in folders_of(path)}
        made = (path for path in private - holders if not is_within(path, old))
        self._made = {path: stamp for path in made if (stamp := self._stamp(path)) is not None}

    def _existing(self, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if os.path.lexists(f"{self._root}/{path}")}

    def _stamp(self, path: str) -> int | None:
        """It changes when the file does, or anything in the folder. None if that cannot be told."""
        top = f"{self._root}/{path}"
        try:
            found = [os.lstat(top), *map(os.lstat, islice(entries_under(top), _MAX_STAMPED))]
        except OSError:
            return None
        facts = frozenset((each.st_ino, each.st_size, each.st_ctime_ns) for each in found)
        return hash(facts) if len(found) < _MAX_STAMPED else None


def is_within(path: str, others: Collection[str]) -> bool:
    """Whether it is one of the others, or lies in one."""
    return any(folder[:-1] in others for folder in folders_of(f"{path}/"))
