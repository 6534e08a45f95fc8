"""Which files a command may read and write, whatever mechanism enforces it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from moothall_hostd.policy.protected import is_protected, is_protected_path
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.workspace.host_paths import HostPaths, children, exists, links_along, real


class Access(Enum):
    """What a sandboxed command may do with a path."""

    HIDDEN = auto()
    READ = auto()
    WRITE = auto()


@dataclass(frozen=True)
class Copy:
    """What a command is given in place of a file."""

    content: bytes
    hides_secret: bool
    """A mechanism that cannot give a copy must then keep the file from being read."""
    writable: bool = False


@dataclass(frozen=True)
class Overlay:
    """Folders that a command sees as one, while all that it writes there goes to `upper`."""

    lower: tuple[Path, ...]
    """The topmost is last."""
    upper: Path
    work: Path
    """For the kernel's own use."""


@dataclass(frozen=True)
class Secrecy:
    """What to keep from a main-thread command, beyond the files that are masked at its start."""

    tainted: bool = False
    """If so, it must not see a secret that the host saves while it runs."""
    is_protected: Callable[[str], bool] = lambda name: is_protected_path(name.split("/"))
    """Of a path in the workspace, which may now exist only in git's history."""


UNTAINTED = Secrecy()


class View:
    """One command's access by real path. The deepest rule decides, and with none it is hidden."""

    def __init__(self, host: HostPaths, scratch: Path, needed: Iterable[Path]) -> None:
        self.rules = {host.workspace: Access.WRITE, scratch: Access.WRITE}
        self.links: dict[Path, str] = {}
        """Those that lead to what is readable."""
        self.copies: dict[Path, Copy] = {}
        self.copy_files: dict[Path, Path] = {}
        """Where each copy is stored."""
        self.pinned: set[Path] = set()
        """More paths whose folders must keep their names."""
        self.sources: dict[Path, Path | Overlay] = {}
        """What is mounted at these paths, in place of what the host has there."""
        self.in_place = {host.workspace}
        """The host's own folders in the workspace, as opposed to copies."""
        self.sealed: set[Path] = set()
        """Read-only folders in which it must not see a file that the host adds or replaces."""
        self.secrecy = UNTAINTED
        self.start = host.workspace
        """The folder in which the command starts."""
        self.redirect: Redirect | None = None
        """From the workspace to the folder that stands for it, if that has another path."""
        self.variables: dict[str, str] = {}
        self.programs: list[Path] = []
        """Folders to put first on PATH."""
        self.home = scratch / "home"
        self.scratch = scratch
        self.host = host
        secrets = host.secrets()
        wanted = set()
        for path in {*needed, *(each for each in host.readable if not host.steerable(each))}:
            target = real(path)
            if exists(target) and secrets.isdisjoint((target, *target.parents)):
                wanted.add(target)
                self.links |= links_along(path)

        # No list names every program's secrets, so opening a home leaves its dot files closed.
        self._open(path for path in wanted if any(home.is_relative_to(path) for home in host.homes))
        for home in host.homes:
            if self.access(home) is not Access.HIDDEN:
                self.hide(path for path in children(home) if _is_private(path.name))
        self._open(wanted)
        self.hide(secrets)

    def access(self, path: Path) -> Access:
        over = (self.rules[each] for each in (path, *path.parents) if each in self.rules)
        return next(over, Access.HIDDEN)

    def hide(self, paths: Iterable[Path]) -> None:
        for path in sorted({*map(real, paths)} - {self.host.workspace}):
            if exists(path) and self.access(path) is not Access.HIDDEN:
                self.rules[path] = Access.HIDDEN

    def freeze(self, paths: Iterable[Path]) -> None:
        for path in map(real, paths):
            if self.access(path) is Access.WRITE:
                self.rules[path] = Access.READ

    def substitute(self, path: Path, copy: Copy) -> None:
        path = real(path)
        if (access := self.access(path)) is not Access.HIDDEN and path.is_file():
            self.rules[path] = access if copy.writable else Access.READ
            self.copies[path] = copy

    def hidden_in_workspace(self) -> list[Path]:
        hidden = (path for path, access in self.rules.items() if access is Access.HIDDEN)
        return [path for path in hidden if path.is_relative_to(self.host.workspace)]

    def anchors(self) -> set[Path]:
        """Writable folders over a stricter rule. Renaming one would take a path from its rule."""
        strict = (path for path, access in self.rules.items() if access is not Access.WRITE)
        over = {folder for path in (*strict, *self.copies, *self.pinned) for folder in path.parents}
        return {folder for folder in over if self.access(folder) is Access.WRITE}

    def _open(self, paths: Iterable[Path]) -> None:
        for path in sorted(paths):
            if self.access(path) is Access.HIDDEN:
                self.rules[path] = Access.READ


def _is_private(name: str) -> bool:
    return name.startswith(".") or name in ("Library", "snap") or is_protected(name)
