"""What every mechanism offers, and the steps before a command that they share."""

import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from moothall.errors import Denied, storable
from moothall_hostd.sandbox import sweeper, toolchains
from moothall_hostd.sandbox.cleanup import finish_abandoned
from moothall_hostd.sandbox.copy.placement import Mounting, enter_copy, lasting_home
from moothall_hostd.sandbox.environment import variables
from moothall_hostd.sandbox.git import settings
from moothall_hostd.sandbox.git.controls import redirections
from moothall_hostd.sandbox.git.skip_worktree import tracked
from moothall_hostd.sandbox.guard import guarding
from moothall_hostd.sandbox.home import link_opened_folders
from moothall_hostd.sandbox.network.link import ProxyLink, proxy_environment
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.sandbox.view import UNTAINTED, Secrecy, View
from moothall_hostd.sandbox.watchdog import if_killed
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.git import Git
from moothall_hostd.workspace.host_paths import HostPaths, exists
from moothall_hostd.workspace.repositories import (
    Layout,
    linked_repository,
    outer_repositories,
    repositories_in_use,
)

# The sweeper is read now and passed as text, so that a command that can edit it gains nothing.
_SWEEP = (
    str(Path(sys.executable).resolve()),
    *("-I", "-S", "-c", Path(sweeper.__file__).read_text(encoding="utf-8")),
)
# Programs make Unix sockets a few folders below TMPDIR, and a socket's path holds about 100 bytes.
_MAX_TEMPORARY_BYTES = 40
_WHOLE_NETWORK = "use the network, this machine's ports included."
_BY_NAME = "use no network but the names that you allow."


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
    """Goes before the command, and changes to the command's folder. Run it in a new session."""
    environment: dict[str, str]
    notes: list[str] = field(default_factory=list)
    """What the sandbox did that the room should be told. It is complete once it has been left."""
    redirect: Redirect | None = None
    """Set if the command works in a folder that stands for the workspace, at another path."""
    pass_fds: tuple[int, ...] = ()
    """The descriptors that the prefix needs."""
    scratch: Path | None = None
    """The folder that it can write to for as long as it runs."""


class Sandbox:
    """Runs commands with limited reach. By itself it has no mechanism, and refuses them all.

    `masked` is the absolute paths of the files and folders in the workspace that a command must
    not see. Both methods raise `Denied` if no command can be run safely.
    """

    name: ClassVar[str] = "unavailable"
    guards_workspace: ClassVar[bool] = False
    """Whether it keeps the workspace's protected and private files from a command."""
    warning = ""
    """What the host should be told at start, if anything."""

    def reach(self, *, network: bool, masked: Sequence[Path], tainted: bool = False) -> Reach:
        raise Denied(self.warning)

    def confine(
        self,
        *,
        network: bool,
        masked: Sequence[Path],
        environment: Mapping[str, str],
        proxy: ProxyLink | None = None,
        secrecy: Secrecy = UNTAINTED,
    ) -> AbstractContextManager[Confinement]:
        """`network` is all of it. A command without that may be given a proxy.

        Kill the command's process group before leaving: its scratch folder goes then.
        """
        raise Denied(self.warning)

    def for_copy(self, layout: CopyLayout) -> "Sandbox":
        """The same sandbox for commands that work in a copy, one at a time.

        Its `masked` is still the workspace's paths, since its dependency folders are at hand.
        """
        return _refusing(
            "No sandbox works on the host's machine, so a thread can read and write files but "
            "cannot run commands. The host can find the cause with `moothall doctor`."
        )


class Unconfined(Sandbox):
    """The host chose to have no sandbox."""

    name = "none"

    def reach(self, *, network: bool, masked: Sequence[Path], tainted: bool = False) -> Reach:
        gap = "There is no sandbox: it can read your secrets and Moothall's, and answer cards."
        return Reach("It can reach all that you can, the network included.", (gap,))

    def confine(
        self,
        *,
        network: bool,
        masked: Sequence[Path],
        environment: Mapping[str, str],
        proxy: ProxyLink | None = None,
        secrecy: Secrecy = UNTAINTED,
    ) -> AbstractContextManager[Confinement]:
        return nullcontext(Confinement([], dict(environment)))

    def for_copy(self, layout: CopyLayout) -> Sandbox:
        return _refusing(
            "The room was started with --sandbox-with none, and a thread's commands run only in "
            "a sandbox. It can still read and write files."
        )


class Confining(Sandbox, ABC):
    """A sandbox that the system enforces. Making one raises `Invalid` where it is missing."""

    guards_workspace = True

    def __init__(self, host: HostPaths) -> None:
        self._host = host
        self._copy: CopyLayout | None = None

    @classmethod
    def advice(cls) -> str:
        """How to get the mechanism working on this machine, if that is known. No full stop."""
        return ""

    @abstractmethod
    def _prefix(self, view: View, network: bool, proxy: ProxyLink | None) -> list[str]: ...

    def _gaps(self, masked: Sequence[Path]) -> Iterator[str]:
        yield from ()

    def for_copy(self, layout: CopyLayout) -> Sandbox:
        sandbox = copy(self)
        sandbox._copy = layout
        return sandbox

    def mounting(self) -> Mounting:
        """What it can do to put a copy in the workspace's place. It blocks."""
        return Mounting.NONE

    def reach(self, *, network: bool, masked: Sequence[Path], tainted: bool = False) -> Reach:
        opened = "".join(f", {path}" for path in self._host.readable)
        written = "its own copy of the project" if self._copy else "the workspace"
        summary = (
            f"In the {self.name} sandbox it can write to {written} and a scratch folder, "
            f"read system folders{opened} and toolchains, and "
            + (_WHOLE_NETWORK if network else _BY_NAME)
        )
        gaps = list(self._gaps(masked))
        if not self._copy:
            gaps += self._workspace_gaps(masked, tainted)
        own = (Path(path).resolve() for path in (sys.prefix, sys.base_prefix, __file__))
        if not self._copy and any(path.is_relative_to(self._host.workspace) for path in own):
            gaps.append("It can change Moothall itself, which is installed in the workspace.")
        return Reach(summary, tuple(gaps))

    def _workspace_gaps(self, masked: Sequence[Path], tainted: bool) -> Iterator[str]:
        """Those of a command in the main thread. By default it works in the workspace itself."""
        git, workspace = Git(self._host.program("git")), self._host.workspace
        if exists(workspace / ".git") and (names := tracked(git, workspace, masked)):
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            yield f"With git it can read what was committed of {storable(names[0])}{more}."

    @contextmanager
    def confine(
        self,
        *,
        network: bool,
        masked: Sequence[Path],
        environment: Mapping[str, str],
        proxy: ProxyLink | None = None,
        secrecy: Secrecy = UNTAINTED,
    ) -> Iterator[Confinement]:
        notes: list[str] = []
        if self._copy:
            viewing = self._copy_view(self._copy, masked, environment, notes)
        else:
            viewing = self._view(masked, secrecy, environment, notes)
        with viewing as view:
            link_opened_folders(view)
            sandbox = self._prefix(view, network, proxy)
            outside, inside = variables(view, proxy_environment(environment, proxy))
            prefix = [*sandbox, *_start_in(view), "/usr/bin/env", *inside]
            passed = (proxy.descriptor,) if proxy and proxy.descriptor else ()
            yield Confinement(prefix, outside, notes, view.redirect, passed, view.scratch)

    @contextmanager
    def _copy_view(
        self,
        layout: CopyLayout,
        masked: Sequence[Path],
        environment: Mapping[str, str],
        notes: list[str],
    ) -> Iterator[View]:
        host = self._host
        user = Git(host.program("git")).user_settings(host.workspace)
        needed = [*toolchains.needed(host, environment), *settings.files_named(host, user)]
        with _scratch(()) as scratch:
            view = View(host, scratch, needed)
            try:
                notes += enter_copy(view, layout, masked, self.mounting(), environment)
                lasting_home(view, layout, user)
            except OSError as error:
                raise Denied(f"The copy could not be prepared: {error.strerror}.") from None
            yield view

    @contextmanager
    def _view(
        self,
        masked: Sequence[Path],
        secrecy: Secrecy,
        environment: Mapping[str, str],
        notes: list[str],
    ) -> Iterator[View]:
        host, git = self._host, Git(self._host.program("git"))
        notes += finish_abandoned(host)
        layout = Layout.under([host.workspace, *outer_repositories(host)])
        repositories = repositories_in_use(git, layout)
        user = git.user_settings(host.workspace)
        local = [x for each in repositories for x in (*each.user_settings, *each.settings)]
        needed = [
            *toolchains.needed(host, environment),
            *linked_repository(host.workspace),
            *settings.files_named(host, [*user, *local]),
        ]
        strays = [path for path in redirections(layout) if path.is_relative_to(host.workspace)]
        with ExitStack() as guards, _scratch(strays) as scratch:
            (scratch / "home/.gitconfig").write_bytes(settings.user_config(host, user, local))
            view = View(host, scratch, needed)
            view.secrecy = secrecy
            guards.enter_context(guarding(view, masked, layout, repositories, user, notes))
            with self._enforceable(view, layout, environment, notes) as enforceable:
                yield enforceable

    def _enforceable(
        self, view: View, repositories: Layout, environment: Mapping[str, str], notes: list[str]
    ) -> AbstractContextManager[View]:
        """A view of the workspace that gives no more than this one, and that `_prefix` can hold."""
        return nullcontext(view)


def _refusing(why: str) -> Sandbox:
    sandbox = Sandbox()
    sandbox.warning = why
    return sandbox


def _start_in(view: View) -> list[str]:
    if not view.redirect:
        return []
    return ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(view.start)]


@contextmanager
def _scratch(strays: Sequence[Path]) -> Iterator[Path]:
    """The folder and `strays` go afterwards, even if hostd is killed."""
    is_too_long = len(bytes(Path(tempfile.gettempdir()).resolve())) > _MAX_TEMPORARY_BYTES
    folder = Path(tempfile.mkdtemp(prefix="moothall-", dir="/tmp" if is_too_long else None))
    folder = folder.resolve()
    with ExitStack() as stack:
        try:
            stack.enter_context(if_killed([*_SWEEP, folder, *strays], {}))
            (folder / "home").mkdir()
            (folder / "tmp").mkdir()
            yield folder
        finally:
            sweeper.sweep(folder, *strays)
