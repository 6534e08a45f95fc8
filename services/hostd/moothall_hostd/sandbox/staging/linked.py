"""A staging copy for a mechanism that cannot mount. It has its own path, and links to the rest."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.copy import dependencies
from moothall_hostd.sandbox.copy.kinds import Kind, is_virtualenv, kind_of
from moothall_hostd.sandbox.copy.placement import open_linked, work_elsewhere
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.sandbox.staging.history import Lent
from moothall_hostd.sandbox.staging.stage import Stage
from moothall_hostd.sandbox.staging.surroundings import link_surroundings, own_repositories
from moothall_hostd.sandbox.staging.tree import Stamp, listing
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.host_paths import HostPaths, children, names_below, real
from moothall_hostd.workspace.private.files import is_within


class LinkedStage(Stage):
    """Paths in its files are rewritten, and what it changes in installed packages stays in it."""

    max_build_bytes = 512 << 20

    def __init__(self, host: HostPaths) -> None:
        super().__init__(host)
        self._redirect = Redirect(host.workspace, self._tree.root)
        self._linked_from: dict[str, object] = {}
        """The folders that are set apart, each with the state of the workspace's."""
        self._before: dict[str, dict[str, Stamp]] = {}

    def _incoming(self, name: str, content: bytes) -> bytes:
        workspace = self._host.workspace
        if name.rpartition("/")[2] == ".git":
            return content.replace(b"gitdir: /", b"gitdir: " + bytes(self._root) + b"/", 1)
        if bytes(workspace) not in content:
            return content
        # A virtual environment that git does not ignore is copied like the sources.
        in_virtualenv = any(is_virtualenv(workspace / x) for x in Path(name).parents)
        is_config = name.rpartition("/")[2].startswith("config") and ".git" in name.split("/")
        names_paths = in_virtualenv or is_config or is_within(name, self._output)
        return self._redirect.file(content) if names_paths else content

    def _outgoing(self, content: bytes) -> bytes:
        return self._redirect.reversed().file(content)

    def _place_objects(self, view: View, staged: View, lent: Sequence[Lent]) -> dict[Path, Path]:
        for each in lent:
            staged.rules[each.objects] = Access.READ
            if each.is_filtered:
                staged.hide([each.store])
                (beside := each.objects.with_name("lfs")).unlink(missing_ok=True)
                if each.shows_lfs:
                    beside.symlink_to(each.lfs.parent)
            if each.shows_lfs:
                staged.rules[each.lfs] = Access.READ
            else:
                staged.hide([each.lfs])
        places = {each.store: each.objects for each in lent}
        link_surroundings(view, self._root, places)
        return places

    def _arrange(
        self, view: View, staged: View, environment: Mapping[str, str], notes: list[str]
    ) -> None:
        workspace, root = self._host.workspace, self._tree.root
        hidden = view.hidden_in_workspace()
        layout = CopyLayout(workspace, self._folder, root, root, tuple(self._apart))
        self._forget_stale(layout, hidden)
        layout.sandbox_folder.mkdir(exist_ok=True)
        provided = dependencies.provide(layout, [*hidden, *view.copies], overlays=False)
        notes += provided.notes
        open_linked(staged, provided.linked, hidden)
        # The project's own repository has substitutes. Git in another still needs its config.
        own = {workspace, *own_repositories(workspace)}
        staged.hide(
            path
            for path, substitute in view.copies.items()
            if substitute.hides_secret or not own.isdisjoint(path.parents)
        )
        staged.rules |= {self._root: Access.READ, root: Access.WRITE}
        work_elsewhere(staged, self._redirect, environment)
        settings = view.home / ".gitconfig"
        settings.write_bytes(self._redirect.file(settings.read_bytes()))
        self._before = {name: self._contents(name) for name in sorted(self._apart)}

    def _afterwards(self) -> list[str]:
        changed = [name for name, was in self._before.items() if self._contents(name) != was]
        if not changed:
            return []
        return [
            f"Its changes to {', '.join(changed)} are seen only by sandboxed commands, "
            "until the room stops or the host changes that folder. To make them in the "
            "workspace, the host runs it outside the sandbox."
        ]

    def _forget_stale(self, layout: CopyLayout, hidden: Collection[Path]) -> None:
        """A folder is linked afresh when the host has installed something, or it is missing."""
        earlier, self._linked_from = self._linked_from, {}
        for name in layout.dependencies:
            source = layout.workspace / name
            watched = [source, *source.glob("lib/*/site-packages")]
            stamps = [Stamp.of(folder.lstat()) for folder in watched]
            self._linked_from[name] = (stamps, sorted(names_below(source, hidden)))
        for name, state in self._linked_from.items():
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
