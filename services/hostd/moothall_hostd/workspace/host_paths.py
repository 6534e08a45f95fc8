"""The folders of the host's machine: which hold secrets, and which a command could change."""

import hashlib
import os
import pwd
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moothall.errors import Invalid
from moothall_hostd.policy.agent_logins import login_places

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


def real(path: Path) -> Path:
    """`Path.resolve` raises on a loop of links, which a command can make."""
    return Path(os.path.realpath(path))


def exists(path: Path) -> bool:
    """`Path.exists` raises where a folder is closed to us."""
    return os.access(path, os.F_OK)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises on a name that is too long)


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
class HostPaths:
    """The workspace and the host's folders around it. It tells which paths can be trusted."""

    workspace: Path
    state: Path
    readable: tuple[Path, ...]
    home: Path
    homes: frozenset[Path]
    """HOME and the account's own home, where they differ."""
    stands_in_for: Path | None = None
    """While a sandbox is probed, the real workspace, from which nothing may run either."""

    @classmethod
    def at(cls, workspace: Path, state: Path, readable: Sequence[Path] = ()) -> "HostPaths":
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
        host = cls(real(workspace), real(state), opened, homes[0], frozenset(homes))
        for path in opened:
            if any(link.is_relative_to(host.workspace) for link in links_along(path)):
                raise Invalid(f"A command could make {path} lead elsewhere. Open its real path.")
        return host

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


def workspace_digest(workspace: Path) -> str:
    """It names the files in Moothall's home that belong to this workspace."""
    return hashlib.sha256(bytes(workspace)).hexdigest()[:32]
