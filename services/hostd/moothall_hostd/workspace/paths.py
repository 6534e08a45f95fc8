"""Which paths the file tools may touch."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cache
from pathlib import Path, PurePath

from moothall.errors import Invalid
from moothall_hostd.errors import ToolError
from moothall_hostd.policy.agent_logins import login_places
from moothall_hostd.policy.protected import folded, is_protected, is_protected_path
from moothall_hostd.policy.rules import Glob
from moothall_hostd.workspace.host_paths import HostPaths, is_folder
from moothall_hostd.workspace.ignored import Ignored, IgnoreError, ignored_in
from moothall_hostd.workspace.private.files import is_within

# Through these a process can read its own keys and memory.
_KERNEL = ("/proc", "/sys", "/dev")


class Outside(ToolError):
    """The path is beyond the workspace, in a folder that the host could open."""

    def __init__(self, given: str, real: Path) -> None:
        super().__init__(f"{given} is outside the workspace. Use a path inside it.")
        self.real = real
        self.folder = real if is_folder(real) else real.parent


class Private(ToolError):
    """The path is a private file or folder, which the host could open."""

    def __init__(self, given: str, real: Path) -> None:
        super().__init__(f"{given} is private, as git ignores it. Work without it.")
        self.real = real


class Workspace:
    """The project's folder, as the file tools may see it."""

    def __init__(
        self, root: Path, home: Path, protect: Sequence[str] = (), closed: Sequence[Path] = ()
    ) -> None:
        """`protect` is the host's own globs. `closed` is Moothall's files outside `home`."""
        self.root = root.expanduser().resolve()
        if not self.root.is_dir():
            raise Invalid(f"The workspace {root} is not a folder. Check --workspace.")
        if not str(self.root).isprintable():
            raise Invalid(f"The workspace's path {str(self.root)!r} is not plain text. Rename it.")
        if home.is_relative_to(self.root) or self.root.is_relative_to(home):
            raise Invalid(
                f"The workspace {self.root} overlaps Moothall's own state in {home}, which holds "
                "the room's keys. Start in a project's folder, or set MOOTHALL_HOME elsewhere."
            )
        self.origin = self.root
        """The host's folder. For a thread's copy, `root` is another."""
        self.home = home
        self.git = HostPaths.at(self.root, home).program("git")
        """The program's path, which is never in the workspace."""
        self._globs = [Glob.parse(text).within(str(self.root)) for text in protect]
        others = [*map(Path, _KERNEL), *(Path(os.path.realpath(x)) for x in login_places())]
        own = [home, *closed, *(path for path in others if not self.root.is_relative_to(path))]
        self._closed = tuple(f"{folded(os.path.realpath(path))}/" for path in own)
        self._opened = self.root
        self.tainted = False
        self._private: frozenset[str] = frozenset()
        self.linked_secrets: frozenset[Path] = frozenset()
        """Where links with protected names lead."""
        self.git_folders: frozenset[str] = frozenset()
        """Where in the workspace a `.git` file or link leads, such as `.bare`."""

    def with_open(self, folder: Path) -> "Workspace":
        widened = copy(self)
        widened._opened = folder
        return widened

    def for_tainted_run(self, private: Iterable[str]) -> "Workspace":
        """With git's own data closed, and these paths."""
        narrowed = copy(self)
        narrowed.tainted = True
        narrowed._private = frozenset(map(folded, private)) | self.git_folders
        return narrowed

    def is_private(self, path: Path) -> bool:
        """Never, unless the run is tainted."""
        return self._is_within(path, self._private)

    def is_protected(self, path: Path, *, is_folder: bool = False) -> bool:
        """By its own name or the host's globs. The folders above it are the caller's to check."""
        if is_protected(path.name, path.parent.name):
            return True
        if f"{folded(str(path))}/".startswith(self._closed):
            return True
        if self.linked_secrets and not self.linked_secrets.isdisjoint([path, *path.parents]):
            return True
        return self.is_named_by_host(path, is_folder=is_folder)

    def is_closed(self, path: Path) -> bool:
        """Whether it is protected or private."""
        return self.is_protected(path, is_folder=path.is_dir()) or self.is_private(path)

    def closed_paths(self) -> Callable[[str], bool]:
        """A quick test of relative paths: is it protected or git's own, or in a folder that is?

        A folder's path ends with a slash.
        """
        root = f"{self.root}/"
        inside = tuple(x[len(folded(root)) :] for x in self._closed if x.startswith(folded(root)))
        linked = (str(path).removeprefix(root) for path in self.linked_secrets)
        inside += tuple(f"{folded(path)}/" for path in (*linked, *self.git_folders))

        def is_closed(path: str) -> bool:
            folder, slash, name = path.rstrip("/").rpartition("/")
            parent = folder.rpartition("/")[2] or self.root.name
            return (
                (bool(slash) and is_closed_folder(f"{folder}/"))
                or is_protected(name, parent)
                or folded(name) == ".git"
                or (bool(inside) and f"{folded(path)}/".startswith(inside))
                or any(glob.may_match(_as_text(path)) for glob in self._globs)
            )

        is_closed_folder = cache(is_closed)
        return is_closed

    def ignore_test(self, start: Path) -> Callable[[Path, bool], bool]:
        """For a search from `start`: whether git ignores a path, given whether that is a folder.

        If `start` is itself ignored, it was asked for by name, and so nothing in it is.
        """
        base = self.root if start.is_relative_to(self.root) else start
        try:
            ignored = ignored_in(base, self.git) if start.is_dir() else Ignored()
        except IgnoreError as error:
            raise ToolError(f"Git cannot say which files it ignores: {error}.") from None
        if start != base and ignored.covers(str(start.relative_to(base))):
            ignored = Ignored()
        prefix = len(f"{base}".rstrip("/")) + 1
        return lambda path, is_folder: (f"{path}" + "/" * is_folder)[prefix:] in ignored.paths

    def is_named_by_host(self, path: Path | str, *, is_folder: bool) -> bool:
        return any(x.may_match(self.show(PurePath(path)) + "/" * is_folder) for x in self._globs)

    def check_root(self) -> None:
        """A tool must not make the workspace again after it was renamed or deleted."""
        if not is_folder(self.root):
            raise ToolError(
                f"The workspace {self.root.name} has been moved or deleted, so nothing was done. "
                "The host can put it back, or resume the room with --workspace."
            )

    def resolve(self, given: str, *, writing: bool = False) -> Path:
        """The real target of a path, if a tool may touch it."""
        self.check_root()
        check_spelling(given)
        whole = self.root / (Path(given).expanduser() if f"{given}/".startswith("~/") else given)
        return self.check(given, whole, writing=writing)

    def check(self, given: str, whole: Path, *, writing: bool = False) -> Path:
        """`resolve`, of an absolute path. Errors call it `given`."""
        named, real = Path(os.path.normpath(whole)), Path(os.path.realpath(whole))
        # realpath gives up at a loop of links, and leaves the links after it unresolved.
        if os.path.realpath(real) != str(real):
            raise ToolError(f"{given} goes through a loop of links. Use a plain path.")
        names = [*self._below_root(real).parts, *self._below_root(named).parts]
        if any(
            is_protected_path(self._below_root(path).parts)
            or self.is_protected(path, is_folder=is_folder(real))
            for path in {real, named}
        ):
            raise ToolError(f"{given} is protected, as it may hold secrets. Work without it.")
        is_gits = ".git" in map(folded, names) or self._is_within(real, self.git_folders)
        if writing and is_gits:
            raise ToolError(f"{given} is part of git's own data, which file tools never write.")
        if self.tainted and is_gits:
            raise ToolError(f"{given} is part of git's own data, which is closed. Run git instead.")
        if self.is_private(real):
            raise Private(given, real)
        if not (real.is_relative_to(self.root) or real.is_relative_to(self._opened)):
            raise Outside(given, real)
        return real

    def show(self, path: PurePath) -> str:
        """Relative inside the workspace, and absolute outside it."""
        return _as_text(self._below_root(path))

    def _is_within(self, path: Path, names: frozenset[str]) -> bool:
        return bool(names) and is_within(folded(str(self._below_root(path))), names)

    def _below_root(self, path: PurePath) -> PurePath:
        return path.relative_to(self.root) if path.is_relative_to(self.root) else path


def check_spelling(given: str) -> None:
    if "\0" in given or re.search("[\ud800-\udc7f\udd00-\udfff]", given):
        raise ToolError("The path holds NUL or half a character. No file is named so.")


def _as_text(path: PurePath | str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
