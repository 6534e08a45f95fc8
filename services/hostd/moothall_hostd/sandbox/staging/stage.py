"""A room's staging copies, and the steps before and after a command in one. It all blocks."""

import fcntl
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path
from typing import ClassVar

from moothall.errors import Denied
from moothall.state.home import private_folder
from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.copy import dependencies
from moothall_hostd.sandbox.copy.kinds import Kind, kind_of
from moothall_hostd.sandbox.copy.placement import close_workspace
from moothall_hostd.sandbox.locks import locked
from moothall_hostd.sandbox.staging.git_data import GitData, stores_in
from moothall_hostd.sandbox.staging.history import MAX_HISTORY_BYTES, History, Lent, is_too_long
from moothall_hostd.sandbox.staging.surroundings import below, own_repositories
from moothall_hostd.sandbox.staging.tree import Tree, is_too_large, listing
from moothall_hostd.sandbox.staging.write_back import WriteBack
from moothall_hostd.sandbox.view import View
from moothall_hostd.workspace.git import Git
from moothall_hostd.workspace.host_paths import HostPaths, children, names_below
from moothall_hostd.workspace.ignored import IgnoreError, ignored_in
from moothall_hostd.workspace.private.build_output import is_build_output
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.replace import FileChanged
from moothall_hostd.workspace.repositories import Layout

_IF_FREE = fcntl.LOCK_EX | fcntl.LOCK_NB
_FOLDER = "staging"
NOT_STAGED = (
    "The workspace is too large to copy, so a command can read secret files in git's history, "
    "and any that the host saves while it runs."
)


class Stage(ABC):
    """One staging copy, used for one command at a time. It is deleted with this object."""

    max_build_bytes: ClassVar[int]
    """A larger build folder is neither copied nor written back."""

    def __init__(self, host: HostPaths) -> None:
        self._host = host
        all_stages = private_folder(host.state, _FOLDER)
        with ExitStack() as stack, locked(all_stages, fcntl.LOCK_EX):
            for abandoned in children(all_stages):
                with suppress(OSError), locked(abandoned, _IF_FREE):
                    sweeper.sweep(abandoned)
            self._folder = Path(tempfile.mkdtemp(dir=all_stages, prefix=""))
            stack.enter_context(locked(self._folder, _IF_FREE))
            stack.callback(sweeper.sweep, self._folder)
            weakref.finalize(self, stack.pop_all().close)
        self._root = self._folder / "root"
        self._tree = Tree(host.workspace, below(self._root, host.workspace))
        self._tree.root.mkdir(parents=True)
        self._history = History(host, self._folder / "history")
        self._output: set[str] = set()
        """The workspace's dependency and build folders."""
        self._apart: set[str] = set()
        """Those that are not copied."""

    @contextmanager
    def running(
        self, view: View, repositories: Layout, environment: Mapping[str, str], notes: list[str]
    ) -> Iterator[View]:
        """Gives the view of the staging copy. Afterwards it writes back, and adds to `notes`."""
        staged = copy(view)
        staged.rules, staged.sources = dict(view.rules), {}
        close_workspace(staged)
        try:
            git = self._fill(view, repositories)
            lent = self._history.lend(view, repositories, git.stores, notes)
            git.borrow_objects(self._tree.root, self._place_objects(view, staged, lent))
            self._arrange(view, staged, environment, notes)
        except (OSError, FileChanged) as error:
            cause = getattr(error, "strerror", None) or "its files changed meanwhile"
            raise Denied(f"The workspace could not be copied for the sandbox: {cause}.") from None
        try:
            yield staged
        finally:
            try:
                notes += WriteBack(self._tree, view, git, self._apart, self._outgoing).run()
                notes += self._afterwards()
            except OSError as error:
                notes.append(f"Its changes could not all be kept: {error.strerror}.")

    @abstractmethod
    def _place_objects(self, view: View, staged: View, lent: Sequence[Lent]) -> dict[Path, Path]:
        """Returns where the command finds each folder of git's objects, by the real one."""

    @abstractmethod
    def _arrange(
        self, view: View, staged: View, environment: Mapping[str, str], notes: list[str]
    ) -> None:
        """Opens the copy and the folders that are set apart, in `staged`."""

    def _incoming(self, name: str, content: bytes) -> bytes:
        """What the staging copy gets for a small file of the workspace's."""
        return content

    def _outgoing(self, content: bytes) -> bytes:
        return content

    def _afterwards(self) -> list[str]:
        return []

    def _fill(self, view: View, repositories: Layout) -> GitData:
        workspace = self._host.workspace
        self._output = _build_output(self._host)
        self._apart = set(_set_apart(workspace, self._output, self.max_build_bytes))
        inside = names_below(workspace, repositories.folders)
        copied = [name for name in inside if not is_within(name, self._apart)]
        git = GitData(Git(self._host.program("git")), workspace, copied)
        contents = {
            str(path.relative_to(workspace)): substitute.content
            for path, substitute in view.copies.items()
            if path.is_relative_to(workspace)
        }
        left_out = [*names_below(workspace, view.hidden_in_workspace()), *git.stores]
        self._tree.refresh(left_out, self._apart, contents, self._incoming)
        git.keep_indexes(self._tree.root)
        return git


class Stages:
    """A room's staging copies. One that has held private files is never given to a tainted run."""

    def __init__(self, host: HostPaths, kind: type[Stage]) -> None:
        self._host, self._kind = host, kind
        self._free: dict[bool, list[Stage]] = {False: [], True: []}

    def can_hold(self, masked: Sequence[Path]) -> bool:
        """Whether the workspace is small enough."""
        workspace = self._host.workspace
        apart = _set_apart(workspace, _build_output(self._host), self._kind.max_build_bytes)
        stores = stores_in(workspace, names_below(workspace, Layout.under([workspace]).folders))
        left_out = {*apart, *stores, *names_below(workspace, masked)}
        return not is_too_large(listing(workspace, left_out))

    def gaps(self) -> Iterator[str]:
        """For the card of a command that runs in one."""
        workspace = self._host.workspace
        folders = {*Layout.under([workspace]).folders, *own_repositories(workspace)}
        if any(is_too_long(folder / "objects") for folder in folders):
            yield (
                f"Git's history is over {MAX_HISTORY_BYTES >> 30} GB, so it can read any secret "
                "file that was ever committed, staged or stashed."
            )

    @contextmanager
    def running(
        self, view: View, repositories: Layout, environment: Mapping[str, str], notes: list[str]
    ) -> Iterator[View]:
        """Raises `TooLarge` if the workspace is."""
        free = self._free[view.secrecy.tainted]
        stage = free.pop() if free else self._kind(self._host)
        try:
            with stage.running(view, repositories, environment, notes) as staged:
                yield staged
        finally:
            free.append(stage)


def _build_output(host: HostPaths) -> set[str]:
    try:
        ignored = ignored_in(host.workspace, host.program("git")).paths
    except IgnoreError:
        return set()
    return {path.rstrip("/") for path in ignored if is_build_output(str(host.workspace), path)}


def _set_apart(workspace: Path, output: Collection[str], max_build_bytes: int) -> Iterator[str]:
    """Installed packages and large build folders, which would take too long to copy."""
    for name in output:
        folder = workspace / name
        if kind_of(folder) is Kind.CACHE or is_within(name.rpartition("/")[0], output):
            continue
        if kind_of(folder) is Kind.INSTALLED or dependencies.is_small(folder, max_build_bytes):
            yield from names_below(workspace, dependencies.packages_in(folder))
        else:
            yield name
