"""Makes the folders that the host opened with --sandbox-read appear under a command's `~`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import children, is_folder, real
from moothall_hostd.workspace.replace import FileChanged, open_folder


def link_opened_folders(view: View) -> None:
    """A thread's home lasts, so whatever its commands have put in a link's place stays."""
    for home in view.host.homes:
        for path in sorted(_opened_in(view, home)):
            link = view.home / path.relative_to(home)
            with (
                suppress(FileChanged, OSError),
                open_folder(link.parent, make_below=view.home) as folder,
            ):
                os.symlink(real(path), link.name, dir_fd=folder)


def _opened_in(view: View, home: Path) -> Iterator[Path]:
    for opened in view.host.readable:
        # The name that the host gave counts, as ~/.m2 may be a link to another disk.
        path = real(opened.parent) / opened.name
        if home.is_relative_to(real(path)):
            entries = children(home)
        elif path.parent == home and path.name.startswith(".") and is_folder(path):
            # Programs also write beside what is in ~/.cache or ~/.cargo, which a link would stop.
            entries = children(path)
        else:
            entries = [path] if path.is_relative_to(home) else []
        yield from (each for each in entries if view.access(real(each)) is not Access.HIDDEN)
