"""Which files a command may read and write, whatever mechanism enforces it."""

import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from moothall.errors import Invalid
from moothall_hostd.policy.agent_logins import login_places
from moothall_hostd.policy.protected import is_protected

_HOME_SECRETS = (
    *(".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".password-store", ".mozilla"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".cache/huggingface/token"),
    *(".config/gh", ".config/gcloud", ".config/git/credentials", ".config/rclone"),
    *(".config/chromium", ".config/google-chrome", ".local/share/keyrings", "Library/Keychains"),
)
# Their modes keep out everyone but a host who is root.
_SYSTEM_SECRETS = (
    *("shadow*", "gshadow*", "sudoers*", "krb5.keytab", "ssh/ssh_host_*_key", "ssl/private"),
    *("pki/tls/private", "letsencrypt", "wireguard", "NetworkManager/system-connections"),
)
# On macOS these are stubs, which open a dialog if the developer tools are not installed.
_APPLE_STUBS = ("/usr/bin/git", "/usr/bin/make", "/usr/bin/python3")
_MAX_LINKS = 40


class Access(Enum):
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


def real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links, which a command can make."""
    return Path(os.path.realpath(path))


def exists(path: Path) -> bool:
    """`Path.exists` raises where a folder is closed to us."""
    return os.access(path, os.F_OK)


def is_folder(path: Path) -> bool:
    return exists(path) and path.is_dir()


def children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def names_below(top: Path, paths: Iterable[Path]) -> list[str]:
    """Those that are in a folder, relative to it."""
    prefix = f"{top}/"
    return [text.removeprefix(prefix) for text in map(str, paths) if text.startswith(prefix)]


def links_along(path: Path) -> dict[Path, str]:
    """Each symbolic link that opening an absolute path follows, with its text."""
    links: dict[Path, str] = {}
    at, ahead = Path("/"), list(reversed(path.parts))
    for _ in range(_MAX_LINKS):
        while ahead:
            at = Path(os.path.normpath(at / ahead.pop()))
            with suppress(OSError):
                target = at.readlink()
                links[at] = str(target)
                at = at.parent
                ahead += reversed(target.parts)
                break
    return links


@dataclass(frozen=True)
class SandboxPaths:
    """The folders that stay the same from one command to the next."""

    workspace: Path
    state: Path
    readable: tuple[Path, ...]
    home: Path
    homes: frozenset[Path]
    """HOME and the account's own home, where they differ."""
    stands_in_for: Path | None = None
    """In a trial, the true workspace, from which nothing may run either."""

    @classmethod
    def at(cls, workspace: Path, state: Path, readable: Sequence[Path]) -> "SandboxPaths":
        opened = tuple(path.expanduser().absolute() for path in readable)
        for path in (workspace, *opened):
            if not exists(path):
                raise Invalid(f"The sandbox cannot open {path}: it is not there. Check the path.")
        if real(workspace) == real(state):
            raise Invalid(f"{state} is both the workspace and MOOTHALL_HOME. Move one of them.")
        homes = [Path(os.environ["HOME"])] if os.environ.get("HOME") else []
        with suppress(KeyError):
            homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
        homes = [real(home) for home in homes] or [Path("/")]
        site = cls(real(workspace), real(state), opened, homes[0], frozenset(homes))
        for path in opened:
            if any(link.is_relative_to(site.workspace) for link in links_along(path)):
                raise Invalid(f"A command could make {path} lead elsewhere. Open its real path.")
        return site

    def steerable(self, path: Path) -> bool:
        """Whether a command could change where this path leads."""
        steps = (*links_along(path), real(path))
        written = (self.workspace, self.stands_in_for or self.workspace)
        inside = (step.is_relative_to(folder) for step in steps for folder in written)
        return not path.is_absolute() or any(inside)

    def trusted(self, search_path: str) -> list[str]:
        return [each for each in search_path.split(os.pathsep) if not self.steerable(Path(each))]

    def program(self, name: str) -> str | None:
        """A program to run outside the sandbox, so never one from the workspace."""
        folders = self.trusted(os.environ.get("PATH", os.defpath))
        found = shutil.which(name, path=os.pathsep.join(folders))
        if sys.platform == "darwin" and found in _APPLE_STUBS and not apple_developer_folder():
            return None
        return found

    def secrets(self) -> set[Path]:
        paths = [home / name for home in self.homes for name in _HOME_SECRETS]
        paths += [path for pattern in _SYSTEM_SECRETS for path in _in_etc(pattern)]
        return {self.state, *map(real, filter(exists, [*paths, *login_places()]))}


def apple_developer_folder() -> Path | None:
    """Where Xcode or its command line tools are installed. Asking opens no dialog."""
    with suppress(OSError):
        asked = subprocess.run(["/usr/bin/xcode-select", "-p"], capture_output=True, text=True)
        if asked.returncode == 0 and exists(folder := Path(asked.stdout.strip())):
            return folder
    return None


def _in_etc(pattern: str) -> list[Path]:
    try:
        return list(Path("/etc").glob(pattern))
    except OSError:
        return []


class View:
    """Rules by real path. The deepest rule over a path decides, and with none it is hidden."""

    def __init__(self, site: SandboxPaths, scratch: Path, needed: Iterable[Path]) -> None:
        self.rules = {site.workspace: Access.WRITE, scratch: Access.WRITE}
        self.links: dict[Path, str] = {}
        """Those that lead to what is readable."""
        self.copies: dict[Path, Copy] = {}
        self.copy_files: dict[Path, Path] = {}
        """Where each copy is stored."""
        self.pinned: set[Path] = set()
        """More paths whose folders must keep their names."""
        self.scratch = scratch
        self._workspace = site.workspace
        secrets = site.secrets()
        wanted = set()
        for path in {*needed, *(each for each in site.readable if not site.steerable(each))}:
            target = real(path)
            if exists(target) and secrets.isdisjoint((target, *target.parents)):
                wanted.add(target)
                self.links |= links_along(path)

        # No list names every program's secrets, so opening a home leaves its dot files closed.
        self._open(path for path in wanted if any(home.is_relative_to(path) for home in site.homes))
        for home in site.homes:
            if self.access(home) is not Access.HIDDEN:
                self.hide(path for path in children(home) if _is_private(path.name))
        self._open(wanted)
        self.hide(secrets)

    def access(self, path: Path) -> Access:
        over = (self.rules[each] for each in (path, *path.parents) if each in self.rules)
        return next(over, Access.HIDDEN)

    def hide(self, paths: Iterable[Path]) -> None:
        for path in sorted(map(real, paths)):
            if path != self._workspace and exists(path) and self.access(path) is not Access.HIDDEN:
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
        return [path for path in hidden if path.is_relative_to(self._workspace)]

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
