"""Lends git's objects to a command, without those of protected and private files. It all blocks."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from moothall_hostd.policy.protected import is_protected_path
from moothall_hostd.sandbox.staging import withheld
from moothall_hostd.sandbox.staging.object_store import ObjectStore, Unreadable
from moothall_hostd.sandbox.staging.surroundings import own_repositories
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import HostPaths, is_folder, names_below, real
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.repositories import Layout, common_folder, git_folder
from moothall_hostd.workspace.walk import entries_under

MAX_HISTORY_BYTES = 2 << 30
"""A larger folder of objects is lent as it is."""
_OUTSIDE = "../"


@dataclass(frozen=True)
class Lent:
    """What a command gets of one repository's objects."""

    store: Path
    """The real folder."""
    objects: Path
    """The folder to give in its place."""
    shows_lfs: bool

    @property
    def is_filtered(self) -> bool:
        return self.objects != self.store

    @property
    def lfs(self) -> Path:
        return self.store.parent / "lfs/objects"


def is_too_long(store: Path) -> bool:
    size = 0
    for entry in entries_under(store):
        with suppress(OSError):
            size += entry.stat(follow_symlinks=False).st_size
    return size > MAX_HISTORY_BYTES


class History:
    """The copies of git's objects that one staging copy uses."""

    def __init__(self, host: HostPaths, folder: Path) -> None:
        self._host, self._folder = host, folder
        self._stores: dict[Path, ObjectStore] = {}
        self._judged_by: object = None
        """What the names so far were judged by. If it changes, they are all judged again."""

    def lend(
        self, view: View, repositories: Layout, inside: Collection[str], notes: list[str]
    ) -> list[Lent]:
        """`inside` is the workspace's own stores. The project's repository may be outside it."""
        workspace = self._host.workspace
        own = own_repositories(workspace)
        outer = (x / "objects" for x in repositories.folders if own.intersection([x, *x.parents]))
        found = {*(workspace / x for x in inside if not x.endswith("lfs/objects")), *outer}
        stores = sorted(x for x in found if is_folder(x) and view.access(x) is not Access.HIDDEN)
        tops = {x: _worktrees(repositories, x) for x in stores if not is_too_long(x)}
        read = {path: self._read(view, path) for path in tops}
        secret = self._secret_ids(view, tops)
        lent = [Lent(x, x, _has_lfs(x)) for x in stores if x not in tops]
        for path in tops:
            store = self._stores[path]
            is_copied = read[path] and _succeeds(store, partial(store.update_copy, secret))
            shows_lfs = is_copied and _has_lfs(path) and not store.withholds_lfs
            lent.append(Lent(path, store.copy, shows_lfs))
            if tops[path] and not is_copied and self._host.program("git"):
                notes.append(
                    f"Git has no history in {os.path.relpath(path.parent, workspace)} here. It "
                    "could not be copied, or it borrows from a folder that is not open to commands."
                )
        return lent

    def _read(self, view: View, path: Path) -> bool:
        git = self._host.program("git")
        if path not in self._stores:
            copy = self._folder / str(len(self._stores)) / "objects"
            self._stores[path] = ObjectStore(git or "", path, copy)
        store = self._stores[path]
        if git and _stays_in_view(view, path, set()):
            return _succeeds(store, store.read)
        store.forget()
        return False

    def _secret_ids(self, view: View, tops: dict[Path, list[Path]]) -> set[str]:
        """Whatever was once at a path that is now secret, under any other name too."""
        state, workspace = self._host.state, self._host.workspace
        known = withheld.load(state, workspace)
        hidden = set(names_below(workspace, view.hidden_in_workspace()))

        def is_secret(name: str) -> bool:
            if name.startswith(_OUTSIDE):
                return is_protected_path(name.split("/"))
            return is_within(name, hidden) or view.secrecy.is_protected(name)

        before = sum(map(len, known.values()))
        for path, worktrees in tops.items():
            store = self._stores[path]
            for name in store.unjudged if self._judged_by == (hidden, tops) else store.names:
                for its in filter(is_secret, _from_workspace(workspace, worktrees, name)):
                    known.setdefault(its, set()).update(store.names[name])
        if sum(map(len, known.values())) > before:
            withheld.save(state, workspace, known)
        self._judged_by = (hidden, tops)
        for path in tops:
            self._stores[path].unjudged.clear()
        return {each for name, ids in known.items() if is_secret(name) for each in ids}


def _succeeds(store: ObjectStore, step: Callable[[], None]) -> bool:
    try:
        step()
    except (Unreadable, OSError):
        store.forget()
        return False
    return True


def _has_lfs(store: Path) -> bool:
    lfs = store.parent / "lfs/objects"
    return is_folder(lfs) and real(lfs) == lfs


def _worktrees(repositories: Layout, store: Path) -> list[Path]:
    markers = sorted(repositories.markers)
    return [x.parent for x in markers if common_folder(git_folder(x)) == store.parent]


def _from_workspace(workspace: Path, worktrees: list[Path], name: str) -> Iterator[str]:
    """The paths that a name in a repository stands for. Outside, only the name itself is kept."""
    prefix = f"{workspace}/"
    for path in [f"{top}/{name}" for top in worktrees] or [""]:
        yield path.removeprefix(prefix) if path.startswith(prefix) else _OUTSIDE + name


def _stays_in_view(view: View, store: Path, seen: set[Path]) -> bool:
    """A command can make a repository whose links or alternates lead to another of the host's."""
    if store in seen:
        return True
    seen.add(store)
    if view.access(store) is Access.HIDDEN or any(x.is_symlink() for x in entries_under(store)):
        return False
    file = store / "info/alternates"
    lines = os.fsdecode(file.read_bytes()).split("\n") if file.is_file() else []
    return all(
        not line.startswith('"')
        and "\0" not in line
        # Git's versions differ on whether `..` is resolved before or after links.
        and _stays_in_view(view, real(store / line), seen)
        and _stays_in_view(view, real(Path(os.path.normpath(store / line))), seen)
        for line in lines
        if line and not line.startswith("#")
    )
