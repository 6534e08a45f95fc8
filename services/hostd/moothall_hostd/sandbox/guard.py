"""Guards what is inside the workspace, for the mechanisms that can hide a file there."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from moothall_hostd.sandbox.cleanup import Cleanup, cleaning_up
from moothall_hostd.sandbox.git.controls import freeze_controls
from moothall_hostd.sandbox.git.credentials import hide_credentials
from moothall_hostd.sandbox.git.excludes import exclude
from moothall_hostd.sandbox.git.planted import stamp
from moothall_hostd.sandbox.git.skip_worktree import skipping
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.git import Setting
from moothall_hostd.workspace.host_paths import exists
from moothall_hostd.workspace.repositories import Layout, Repository, control_files
from moothall_hostd.workspace.walk import hard_links


@contextmanager
def guarding(
    view: View,
    masked: Sequence[Path],
    layout: Layout,
    repositories: Sequence[Repository],
    user_settings: Sequence[Setting],
    notes: list[str],
) -> Iterator[None]:
    """Narrows `view`, and prepares the workspace. Afterwards it adds to `notes`."""
    host = view.host
    view.hide(masked)
    view.hide(hard_links(host.workspace, view.hidden_in_workspace()))
    visible = [each for each in repositories if view.access(each.folder) is not Access.HIDDEN]
    links = freeze_controls(view, layout, visible)
    for repository in visible:
        hide_credentials(view, repository, user_settings)

    hidden = [path for path in view.hidden_in_workspace() if ".git" not in path.parts]
    for repository in visible:
        exclude(view, repository, hidden)
    controls = (x for folder in layout.folders for x in control_files(folder) if exists(x))
    cleanup = Cleanup(
        str(host.workspace),
        {str(path): stamp(path) for path in controls},
        {str(link): target for link, target in links.items()},
    )
    with (
        skipping(host, [top for each in visible for top in each.worktrees], hidden, notes),
        cleaning_up(host, cleanup, notes) as folder,
        _stored_copies(view, folder),
    ):
        yield


@contextmanager
def _stored_copies(view: View, folder: Path) -> Iterator[None]:
    """Writes each copy to a file. What the command writes to one reaches the original after."""
    for number, (original, copy) in enumerate(view.copies.items()):
        file = view.copy_files[original] = folder / str(number)
        file.write_bytes(copy.content)
        shutil.copymode(original, file)
    try:
        yield
    finally:
        for original, copy in view.copies.items():
            if copy.writable and (now := view.copy_files[original].read_bytes()) != copy.content:
                with original.open("ab" if now.startswith(copy.content) else "wb") as output:
                    output.write(now.removeprefix(copy.content))
