"""Puts what a command may read outside the workspace at the same place beside its staging copy.

So `../library` is found, and so is a repository above the workspace or of a linked worktree.
"""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import children, exists, real
from moothall_hostd.workspace.repositories import linked_repository

_MAX_COPIED_BYTES = 1 << 20


def below(root: Path, path: Path) -> Path:
    """Where an absolute path of the host's is, under `root`."""
    return root.joinpath(*path.parts[1:])


def own_repositories(workspace: Path) -> set[Path]:
    """Where the project's repository may be, if it is outside the workspace."""
    return {*linked_repository(workspace), *(folder / ".git" for folder in workspace.parents)}


def link_surroundings(view: View, root: Path, replaced: Mapping[Path, Path]) -> None:
    """No command can write under `root`, but in the staging copy itself.

    `replaced` gives the folders that stand for some of the host's.
    """
    workspace = view.host.workspace
    for folder in workspace.parents:
        for old in children(below(root, folder)):
            if not below(root, workspace).is_relative_to(old):
                sweeper.sweep(old) if old.is_dir() and not old.is_symlink() else old.unlink()
    rebuilt = {folder for path in (workspace, *view.copies, *replaced) for folder in path.parents}
    ahead = [*map(real, view.host.readable), *linked_repository(workspace)]
    while ahead:
        path = ahead.pop()
        place = below(root, path)
        if view.access(path) is not Access.READ or path.is_relative_to(workspace):
            continue
        if real(place) != place or place.is_file():
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        # Git finds a worktree's repository from the real path of the worktree's own folder there.
        is_gits = path.name == "worktrees" or exists(path / "commondir")
        if path in replaced:
            place.symlink_to(replaced[path])
        elif path in view.copies:
            place.write_bytes(view.copies[path].content)
        elif path.is_file() and not path.is_symlink() and path.stat().st_size <= _MAX_COPIED_BYTES:
            # Git refuses a HEAD or a .gitignore that is a link.
            with suppress(PermissionError):
                shutil.copy2(path, place)
        elif (path in rebuilt or is_gits or place.is_dir()) and not path.is_symlink():
            ahead += children(path)
        elif not exists(place):
            place.symlink_to(path)
