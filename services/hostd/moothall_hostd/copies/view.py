"""A copy as a thread's file tools see it."""

import os
import stat
from collections.abc import Callable, Collection, Iterable
from copy import copy
from pathlib import Path, PurePath

from moothall_hostd.copies import disk
from moothall_hostd.copies.ignore_rules import IgnoreRules
from moothall_hostd.errors import ToolError
from moothall_hostd.sandbox.copy.dependencies import store_of
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.host_paths import real as real_path
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.paths import Private, Workspace, check_spelling
from moothall_hostd.workspace.private.files import is_within

_MAX_LINKS = 16


class CopyView(Workspace):
    """Its root is the copy, and a path into the host's workspace means the same path in the copy.

    Dependency folders can be read wherever they are. Nothing outside the copy can be written.
    """

    def __init__(
        self, host: Workspace, layout: CopyLayout, recorded: Callable[[], Collection[str]]
    ) -> None:
        """`recorded` gives the files of the copy's base."""
        vars(self).update(vars(host))
        self.root = self._opened = layout.files
        self.git_folders = frozenset()
        self._host, self._recorded = host, recorded
        self._layout, self._dependencies = layout, frozenset(layout.dependencies)
        self._overlays: dict[Path, PurePath] = {}
        """The dependency folder that each overlay stands for, of those that a path has led to."""

    def with_open(self, folder: Path) -> "CopyView":
        widened = copy(self)
        widened._host = self._host.with_open(folder)
        return widened

    def for_tainted_run(self, private: Iterable[str]) -> "CopyView":
        narrowed = copy(self)
        narrowed.tainted, narrowed._host = True, self._host.for_tainted_run(private)
        return narrowed

    def is_private(self, path: Path) -> bool:
        """Never in the copy: whatever is there was shared, or is the thread's own."""
        return not path.is_relative_to(self.root) and self._host.is_private(path)

    def is_protected(self, path: Path, *, is_folder: bool = False) -> bool:
        if any(map(path.is_relative_to, (self.root, *self._overlays))):
            return self._host.is_protected(self._in_workspace(path), is_folder=is_folder)
        # Otherwise a search of a folder above the workspace would show the host's later edits.
        if path.is_relative_to(self.origin) and not self._is_dependency(path):
            return True
        return self._host.is_protected(path, is_folder=is_folder)

    def check_root(self) -> None:
        if real_path(self.root) != self.root or not self.root.is_dir():
            raise ToolError("A command has removed this thread's copy. Start a new thread.")

    def resolve(self, given: str, *, writing: bool = False) -> Path:
        self.check_root()
        check_spelling(given)
        named, real = self._locate(given)
        if writing and self._is_dependency(real):
            raise ToolError(f"{given} is in a dependency or build folder. Change it by a command.")
        if any(map(real.is_relative_to, self._overlays)):
            if self._host.closed_paths()(str(self._below_root(real))):
                raise ToolError(f"{given} is protected, as it may hold secrets. Work without it.")
            return real
        if not real.is_relative_to(self.root):
            if writing:
                raise ToolError(f"{given} is outside this thread's copy, so it cannot be changed.")
            return self._host.check(given, real if named.is_relative_to(self.root) else named)
        self.check(given, named, writing=writing)
        is_withheld = self._host.is_private(self._in_workspace(real)) and not os.path.lexists(real)
        if is_withheld and not writing:
            raise Private(given, real)
        return real

    def ignore_test(self, start: Path) -> Callable[[Path, bool], bool]:
        if not start.is_relative_to(self.root):
            return lambda _path, _is_folder: False
        rules, files = IgnoreRules(self.root), self._recorded()
        folders = {x for y in {z[: z.rfind("/") + 1] for z in files} for x in folders_of(y)}

        def is_ignored(path: Path, is_folder: bool) -> bool:
            name = str(path)[len(str(self.root)) + 1 :] + "/" * is_folder
            if name in files or name in folders:
                return False
            return name.rstrip("/") in self._dependencies or rules.ignores(name)

        was_asked_for = start != self.root and is_ignored(start, True)
        return (lambda _path, _is_folder: False) if was_asked_for else is_ignored

    def _locate(self, given: str) -> tuple[Path, Path]:
        """The path as it is named, and where it leads. Either may be in the workspace, or not."""
        path = Path(given).expanduser() if f"{given}/".startswith("~/") else Path(given)
        # What is beside the copy on disk is not what the model means by "..".
        if not Path(os.path.normpath(self.root / path)).is_relative_to(self.root):
            path = Path(os.path.normpath(self.origin / path))
        named = self.root / self._below_root(path)
        for _ in range(_MAX_LINKS):
            real = real_path(named)
            if self._is_dependency(real):
                if not real.is_relative_to(self.root) or _has_content(real):
                    return named, real
                if changed := self._changed_by_command(real):
                    return changed, changed
                named = self._in_workspace(real)
            elif real.is_relative_to(self.origin):
                named = self.root / self._below_root(real)
            else:
                return named, real
        raise ToolError(f"{given} goes through a loop of links. Use a plain path.")

    def _changed_by_command(self, path: Path) -> Path | None:
        """Where an overlay keeps the thread's own version of a dependency's file, or new folder."""
        relative = self._below_root(path)
        name = next(x for x in (relative, *relative.parents) if str(x) in self._dependencies)
        upper = store_of(self._layout, str(name)) / "upper"
        if not (found := disk.status(changed := upper / relative.relative_to(name))):
            return None
        if stat.S_ISCHR(found.st_mode):
            raise ToolError(f"A command has deleted {relative} in this thread.")
        is_new_folder = stat.S_ISDIR(found.st_mode) and not (self.origin / relative).exists()
        if not (stat.S_ISREG(found.st_mode) or is_new_folder):
            return None
        self._overlays[upper] = name
        return changed

    def _in_workspace(self, path: Path) -> Path:
        return self.origin / self._below_root(path)

    def _is_dependency(self, path: Path) -> bool:
        return is_within(str(self._below_root(path)), self._dependencies)

    def _below_root(self, path: PurePath) -> PurePath:
        for upper, name in self._overlays.items():
            if path.is_relative_to(upper):
                return name / path.relative_to(upper)
        top = self.origin if path.is_relative_to(self.origin) else self.root
        return path.relative_to(top) if path.is_relative_to(top) else path


def _has_content(path: Path) -> bool:
    """An empty folder is only the place where commands see the workspace's."""
    return any(path.iterdir()) if path.is_dir() else os.path.lexists(path)
