"""What every mechanism offers, and the scratch folder and environment that they share."""

import os
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from moothall.errors import Denied
from moothall_hostd.sandbox import sweeper, toolchains
from moothall_hostd.sandbox.cleanup import finish_abandoned
from moothall_hostd.sandbox.git import settings
from moothall_hostd.sandbox.git.controls import redirections
from moothall_hostd.sandbox.guard import guarding
from moothall_hostd.sandbox.view import View
from moothall_hostd.sandbox.watchdog import if_killed
from moothall_hostd.workspace.git import Git
from moothall_hostd.workspace.host_paths import HostPaths
from moothall_hostd.workspace.repositories import (
    Layout,
    linked_repository,
    outer_repositories,
    repositories_in_use,
)

# They name the host's folders and sockets. Without them, programs fall back on HOME.
_DROPPED = (
    *("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"),
    *("GIT_CONFIG_GLOBAL", "CARGO_HOME", "SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "TMUX"),
)
_LOADS_CODE = ("PATH", "BASH_ENV", "LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")
# The sweeper is read now and passed as text, so that a command that can edit it gains nothing.
_SWEEP = (
    str(Path(sys.executable).resolve()),
    *("-I", "-S", "-c", Path(sweeper.__file__).read_text(encoding="utf-8")),
)


@dataclass(frozen=True)
class Reach:
    """What a sandboxed command can reach, in words for its card."""

    summary: str
    gaps: tuple[str, ...]
    """What this mechanism cannot hold here, a sentence each."""


@dataclass(frozen=True)
class Confinement:
    """How to start one command inside a sandbox."""

    prefix: list[str]
    """Goes before the command. Run it in the workspace, in a new session."""
    environment: dict[str, str]
    notes: list[str] = field(default_factory=list)
    """What the sandbox did that the room should be told. It is complete once it has been left."""


class Sandbox:
    """Runs commands with limited reach. By itself it has no mechanism, and refuses them all.

    `masked` is the absolute paths of the files and folders in the workspace that a command must
    not see. Both methods raise `Denied` if no command can be run safely.
    """

    name: ClassVar[str] = "unavailable"
    guards_workspace: ClassVar[bool] = False
    """Whether it can hide a file in the workspace, or make one read-only."""
    warning = ""
    """What the host should be told at start, if anything."""

    def reach(self, *, network: bool, masked: Sequence[Path]) -> Reach:
        raise Denied(self.warning)

    def confine(
        self, *, network: bool, masked: Sequence[Path], environment: Mapping[str, str]
    ) -> AbstractContextManager[Confinement]:
        """Kill the command's process group before leaving: its scratch folder goes then."""
        raise Denied(self.warning)


class Unconfined(Sandbox):
    """The host chose to have no sandbox."""

    name = "none"

    def reach(self, *, network: bool, masked: Sequence[Path]) -> Reach:
        gap = "There is no sandbox: it can read your secrets and Moothall's, and answer cards."
        return Reach("It can reach all that you can, the network included.", (gap,))

    def confine(
        self, *, network: bool, masked: Sequence[Path], environment: Mapping[str, str]
    ) -> AbstractContextManager[Confinement]:
        return nullcontext(Confinement([], dict(environment)))


class Confining(Sandbox, ABC):
    """A sandbox that the system enforces. Making one raises `Invalid` where it is missing."""

    guards_workspace = True

    def __init__(self, host: HostPaths) -> None:
        self._host = host

    @classmethod
    def advice(cls) -> str:
        """How to get the mechanism working on this machine, if that is known. No full stop."""
        return ""

    @abstractmethod
    def _prefix(self, view: View, network: bool) -> list[str]: ...

    def _gaps(self, masked: Sequence[Path]) -> Iterator[str]:
        yield from ()

    def reach(self, *, network: bool, masked: Sequence[Path]) -> Reach:
        opened = "".join(f", {path}" for path in self._host.readable)
        summary = (
            f"In the {self.name} sandbox it can write to the workspace and a scratch folder, "
            f"read system folders{opened} and toolchains, and "
            + ("use the network, this machine's ports included." if network else "use no network.")
        )
        gaps = list(self._gaps(masked))
        own = (sys.prefix, sys.base_prefix, __file__)
        if any(Path(path).resolve().is_relative_to(self._host.workspace) for path in own):
            gaps.append("It can change Moothall itself, which is installed in the workspace.")
        return Reach(summary, tuple(gaps))

    @contextmanager
    def confine(
        self, *, network: bool, masked: Sequence[Path], environment: Mapping[str, str]
    ) -> Iterator[Confinement]:
        host = self._host
        outside = {name: value for name, value in environment.items() if name not in _DROPPED}
        # What starts the sandbox is not yet in it, so it must load nothing from the workspace.
        inside = [f"{name}={outside[name]}" for name in _LOADS_CODE if name in outside]
        for name in outside.keys() & _LOADS_CODE:
            if kept := os.pathsep.join(host.trusted(outside.pop(name))):
                outside[name] = kept
        notes = finish_abandoned(host)
        with self._view(masked, environment, notes) as view:
            outside |= toolchains.variables(host)
            outside |= dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(view.scratch / "tmp"))
            outside |= {"HOME": str(view.scratch / "home"), "GIT_CONFIG_NOSYSTEM": "1"}
            # A repository above the workspace lies beyond the workspace's mount.
            outside["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
            prefix = self._prefix(view, network)
            yield Confinement([*prefix, "/usr/bin/env", *inside], outside, notes)

    @contextmanager
    def _view(
        self, masked: Sequence[Path], environment: Mapping[str, str], notes: list[str]
    ) -> Iterator[View]:
        host, git = self._host, Git(self._host.program("git"))
        searched = host.workspace if self.guards_workspace else host.workspace / ".git"
        layout = Layout.under([searched, *outer_repositories(host)])
        repositories = repositories_in_use(git, layout)
        user = git.user_settings(host.workspace)
        local = [x for each in repositories for x in (*each.user_settings, *each.settings)]
        # A repository's settings open files only where a command cannot have written them.
        trusted = [*user, *local] if self.guards_workspace else user
        needed = [
            *toolchains.needed(host, environment),
            *linked_repository(host.workspace),
            *settings.files_named(host, trusted),
        ]
        strays = [path for path in redirections(layout) if path.is_relative_to(host.workspace)]
        with ExitStack() as guards, _scratch(strays) as scratch:
            (scratch / "home/.gitconfig").write_bytes(settings.user_config(host, user, local))
            view = View(host, scratch, needed)
            if self.guards_workspace:
                guards.enter_context(guarding(view, masked, layout, repositories, user, notes))
            yield view


@contextmanager
def _scratch(strays: Sequence[Path]) -> Iterator[Path]:
    """The folder and `strays` go afterwards, even if hostd is killed."""
    folder = Path(tempfile.mkdtemp(prefix="moothall-")).resolve()
    with ExitStack() as stack:
        try:
            stack.enter_context(if_killed([*_SWEEP, folder, *strays], {}))
            (folder / "home").mkdir()
            (folder / "tmp").mkdir()
            yield folder
        finally:
            sweeper.sweep(folder, *strays)
