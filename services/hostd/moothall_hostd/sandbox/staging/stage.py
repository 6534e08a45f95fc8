"""A room's staging copies, and the steps before and after a command in one. It all blocks."""

import fcntl
import os
import tempfile
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from pathlib import Path

from moothall.errors import Denied
from moothall.state.home import private_folder
from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.copy import dependencies
from moothall_hostd.sandbox.copy.kinds import Kind, is_virtualenv, kind_of
from moothall_hostd.sandbox.copy.placement import close_workspace, open_linked, work_elsewhere
from moothall_hostd.sandbox.locks import locked
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.sandbox.staging.git_data import GitData
from moothall_hostd.sandbox.staging.surroundings import below, link_surroundings
from moothall_hostd.sandbox.staging.tree import Stamp, Tree, listing
from moothall_hostd.sandbox.staging.write_back import WriteBack
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.git import Git
from moothall_hostd.workspace.host_paths import HostPaths, children, names_below, real
from moothall_hostd.workspace.ignored import IgnoreError, ignored_in
from moothall_hostd.workspace.private.build_output import is_build_output
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.replace import FileChanged
from moothall_hostd.workspace.repositories import Layout, linked_repository

MAX_STAGED_BUILD_BYTES = 512 << 20
"""A larger build folder is neither copied nor written back."""
_IF_FREE = fcntl.LOCK_EX | fcntl.LOCK_NB
_FOLDER = "staging"


def needs_staging(view: View) -> bool:
    """Whether there is anything in the workspace to hide, to freeze or to substitute."""
    strict = (path for path, access in view.rules.items() if access is not Access.WRITE)
    return bool(view.copies or names_below(view.host.workspace, strict))


class Stage:
    """One staging copy, used for one command at a time. It is deleted with this object."""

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
        self._apart: dict[str, object] = {}
        """The folders that are not written back, each with the state of the workspace's."""

    @contextmanager
    def running(
        self, view: View, repositories: Layout, environment: Mapping[str, str], notes: list[str]
    ) -> Iterator[View]:
        """Gives the view of the staging copy. Afterwards it writes back, and adds to `notes`."""
        try:
            git, linked = self._fill(view, repositories, notes)
            staged_view = self._view(view, linked, environment)
            before = {name: self._contents(name) for name in self._apart}
        except (OSError, FileChanged) as error:
            cause = getattr(error, "strerror", None) or "its files changed meanwhile"
            raise Denied(f"The workspace could not be copied for the sandbox: {cause}.") from None
        try:
            yield staged_view
        finally:
            try:
                notes += WriteBack(self._tree, view, git, self._apart).run()
                changed = [name for name in before if self._contents(name) != before[name]]
            except OSError as error:
                notes.append(f"Its changes could not all be kept: {error.strerror}.")
                changed = []
            if changed:
                notes.append(
                    f"Its changes to {', '.join(changed)} are seen only by sandboxed commands, "
                    "until the room stops or the host changes that folder. To make them in the "
                    "workspace, the host runs it outside the sandbox."
                )

    def _fill(
        self, view: View, repositories: Layout, notes: list[str]
    ) -> tuple[GitData, list[Path]]:
        """Returns its repositories, and the folders of the workspace that it borrows from."""
        workspace, root = self._host.workspace, self._tree.root
        hidden = view.hidden_in_workspace()
        redirect, output = Redirect(workspace, root), self._build_output()
        layout = CopyLayout(workspace, self._folder, root, root, tuple(self._set_apart(output)))
        self._forget_stale(layout, hidden)
        inside = names_below(workspace, repositories.folders)
        copied = [name for name in inside if not is_within(name, self._apart)]
        git = GitData(Git(self._host.program("git")), workspace, copied)

        def rewrite(name: str, content: bytes) -> bytes:
            if name.rpartition("/")[2] == ".git":
                return content.replace(b"gitdir: /", b"gitdir: " + bytes(self._root) + b"/", 1)
            if bytes(workspace) not in content:
                return content
            # A virtual environment that git does not ignore is copied like the sources.
            in_virtualenv = any(is_virtualenv(workspace / x) for x in Path(name).parents)
            return redirect.file(content) if in_virtualenv or is_within(name, output) else content

        contents = {
            str(path.relative_to(workspace)): redirect.file(substitute.content)
            for path, substitute in view.copies.items()
            if path.is_relative_to(workspace)
        }
        left_out = [*names_below(workspace, hidden), *git.stores]
        self._tree.refresh(left_out, self._apart, contents, rewrite)
        git.borrow_objects(root)
        git.keep_indexes(root)
        link_surroundings(view, self._root)
        layout.sandbox_folder.mkdir(exist_ok=True)
        provided = dependencies.provide(layout, [*hidden, *view.copies], overlays=False)
        notes += provided.notes
        stores = (workspace / store for store in git.stores)
        return git, [*provided.linked, *(x for x in stores if view.access(x) is not Access.HIDDEN)]

    def _view(self, view: View, linked: list[Path], environment: Mapping[str, str]) -> View:
        staged = copy(view)
        staged.rules = dict(view.rules)
        close_workspace(staged)
        open_linked(staged, linked, view.hidden_in_workspace())
        # The project's own repository has substitutes. Git in another still needs its config.
        workspace = self._host.workspace
        own = {workspace, *linked_repository(workspace), *(x / ".git" for x in workspace.parents)}
        staged.hide(
            path
            for path, substitute in view.copies.items()
            if substitute.hides_secret or not own.isdisjoint(path.parents)
        )
        staged.rules |= {self._root: Access.READ, self._tree.root: Access.WRITE}
        work_elsewhere(staged, redirect := Redirect(workspace, self._tree.root), environment)
        settings = view.home / ".gitconfig"
        settings.write_bytes(redirect.file(settings.read_bytes()))
        return staged

    def _build_output(self) -> set[str]:
        workspace = self._host.workspace
        try:
            ignored = ignored_in(workspace, self._host.program("git")).paths
        except IgnoreError:
            return set()
        return {path.rstrip("/") for path in ignored if is_build_output(str(workspace), path)}

    def _set_apart(self, output: Collection[str]) -> Iterator[str]:
        """Installed packages and large build folders, which would take too long to copy."""
        workspace = self._host.workspace
        for name in output:
            folder = workspace / name
            if kind_of(folder) is Kind.CACHE or is_within(name.rpartition("/")[0], output):
                continue
            if kind_of(folder) is Kind.INSTALLED or dependencies.is_small(
                folder, MAX_STAGED_BUILD_BYTES
            ):
                yield from names_below(workspace, dependencies.packages_in(folder))
            else:
                yield name

    def _forget_stale(self, layout: CopyLayout, hidden: Collection[Path]) -> None:
        """A folder is linked afresh when the host has installed something, or it is missing."""
        earlier, self._apart = self._apart, {}
        for name in layout.dependencies:
            source = layout.workspace / name
            watched = [source, *source.glob("lib/*/site-packages")]
            stamps = [Stamp.of(folder.lstat()) for folder in watched]
            self._apart[name] = (stamps, sorted(names_below(source, hidden)))
        for name, state in self._apart.items():
            target = layout.files / name
            is_there = real(target.parent) == target.parent and os.path.lexists(target)
            if earlier.get(name) != state or not is_there:
                sweeper.sweep(dependencies.store_of(layout, name))
                if is_there:
                    sweeper.sweep(target)

    def _contents(self, name: str) -> dict[str, Stamp]:
        folder = self._tree.root / name
        caches = [entry.name for entry in children(folder) if kind_of(entry) is Kind.CACHE]
        found = listing(folder, caches) if real(folder) == folder else {}
        return {name: stamp for name, stamp in found.items() if not stamp.is_folder}
