"""A staging copy that is mounted at the workspace's path, so that no path needs rewriting."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from moothall_hostd.sandbox.copy.dependencies import MAX_COPIED_BUILD_BYTES
from moothall_hostd.sandbox.staging.history import Lent
from moothall_hostd.sandbox.staging.stage import Stage
from moothall_hostd.sandbox.staging.surroundings import own_repositories
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import is_folder, real
from moothall_hostd.workspace.replace import open_folder


class MountedStage(Stage):
    """The workspace's own installed packages and large build folders are mounted in it."""

    max_build_bytes = MAX_COPIED_BUILD_BYTES

    def _place_objects(self, view: View, staged: View, lent: Sequence[Lent]) -> dict[Path, Path]:
        places = {}
        for number, each in enumerate(lent):
            if each.store.is_relative_to(self._host.workspace):
                place = view.scratch / f"git-{number}/objects"
                if each.shows_lfs:
                    _mount(staged, each.lfs, place.parent / "lfs/objects", Access.READ)
            else:
                place = each.store
                staged.hide([] if each.shows_lfs else [each.lfs])
            _mount(staged, each.objects, place, Access.READ)
            places[each.store] = place
        return places

    def _arrange(
        self, view: View, staged: View, environment: Mapping[str, str], notes: list[str]
    ) -> None:
        workspace, root = self._host.workspace, self._tree.root
        _mount(staged, root, workspace, Access.WRITE)
        in_place = set()
        for name in self._apart:
            folder = workspace / name
            access = view.access(folder)
            if access is not Access.HIDDEN and real(folder) == folder and is_folder(folder):
                with open_folder(root / name, make_below=root):
                    _mount(staged, folder, folder, access)
                in_place.add(folder)
        staged.rules |= {
            path: access
            for path, access in view.rules.items()
            if not in_place.isdisjoint(path.parents)
        }
        staged.in_place = in_place
        # The host's `git config` replaces the file, and a mount on the old one is then gone.
        own = own_repositories(workspace)
        outside = (path for path in view.copies if not path.is_relative_to(workspace))
        staged.sealed = {path.parent for path in outside if not own.isdisjoint(path.parents)}


def _mount(view: View, source: Path, place: Path, access: Access) -> None:
    view.sources[place], view.rules[place] = source, access
