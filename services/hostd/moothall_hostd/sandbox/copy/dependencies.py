"""Puts the workspace's dependency and build folders at a copy's disposal, before each command.

Installed packages are overlaid or linked, and take no disk. Build output is copied if it is small,
so that a command can delete it or write over it. Everything here blocks.
"""

import hashlib
import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.copy.kinds import Kind, kind_of
from moothall_hostd.sandbox.copy.mirror import Mirror
from moothall_hostd.sandbox.copy.overlays import overlay_of
from moothall_hostd.sandbox.redirect import Redirect
from moothall_hostd.sandbox.view import Overlay
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.host_paths import children, exists, real
from moothall_hostd.workspace.replace import FileChanged, open_folder
from moothall_hostd.workspace.walk import entries_under

MAX_COPIED_BUILD_BYTES = 16 << 20
"""For one build folder. A larger one is overlaid, or starts empty where there are no overlays."""
_BLOCK_BYTES = 4096


@dataclass
class Dependencies:
    """What one command needs in order to use them. Paths are the workspace's."""

    overlays: dict[Path, Overlay] = field(default_factory=dict)
    linked: list[Path] = field(default_factory=list)
    """The folders that links in the copy may lead into."""
    notes: list[str] = field(default_factory=list)


def provide(layout: CopyLayout, hidden: Collection[Path], *, overlays: bool) -> Dependencies:
    """Each folder is made once, so one that a command has deleted stays deleted."""
    provided, hidden = Dependencies(), frozenset(hidden)
    # With overlays the copy has the workspace's path, so nothing in it is rewritten.
    mirror = Mirror(
        Redirect(layout.workspace, layout.workspace if overlays else layout.files), hidden
    )
    if not overlays:
        (layout.sandbox_folder / "linked").touch()
    for name in usable(layout, hidden):
        source, store = layout.workspace / name, store_of(layout, name)
        is_built = kind_of(source) is Kind.BUILT
        is_too_large = is_built and not is_small(source)
        if not exists(store):
            if overlays and (is_too_large or packages_in(source)):
                (store / "upper").mkdir(parents=True)
            elif is_too_large:
                store.mkdir(parents=True)
                provided.notes.append(f"{name} is too large to copy here, so build it again.")
            else:
                _make(layout, name, mirror)

        if not overlays:
            provided.linked += [] if is_too_large else packages_in(source)
        elif exists(store / "upper") and source.is_dir() and has_mount_point(layout, name):
            provided.overlays[source] = overlay_of(source, store, hidden)
            if is_built:
                _outdate(layout, source, store / "outdated")
    return provided


def has_links(layout: CopyLayout) -> bool:
    """Whether the copy was first used with no overlays. It must then go on without them."""
    return exists(layout.sandbox_folder / "linked")


def store_of(layout: CopyLayout, name: str) -> Path:
    """It exists once the folder of this name has been provided."""
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return layout.sandbox_folder / "dependencies" / digest


def is_small(built: Path, limit: int = 0) -> bool:
    """A single file counts as small. It may be a compiled module, which nothing builds unasked."""
    size = 0
    for entry in _own_output(built):
        with suppress(OSError):
            size += max(entry.lstat().st_size, _BLOCK_BYTES)
        if size > (limit or MAX_COPIED_BUILD_BYTES):
            return False
    return True


def packages_in(folder: Path) -> list[Path]:
    """The folder itself if it holds installed packages, or else those in it that do."""
    if kind_of(folder) is Kind.INSTALLED:
        return [folder]
    folders = (entry for entry in _own_output(folder) if not entry.is_symlink())
    return [entry for entry in folders if kind_of(entry, in_build=True) is Kind.INSTALLED]


def has_mount_point(layout: CopyLayout, name: str) -> bool:
    """Makes it. False if a command has left a link or a file there, or on the way there."""
    try:
        with open_folder(layout.files / name, make_below=layout.files):
            return True
    except FileChanged:
        return False


def usable(layout: CopyLayout, hidden: Collection[Path]) -> Iterator[str]:
    """The folders and files to provide. None lies in another."""
    taken: set[Path] = set()
    for name in sorted(layout.dependencies):
        source = layout.workspace / name
        # A command in the main thread can replace the folder with a link to anywhere.
        if real(source) != source or not exists(source) or kind_of(source) is Kind.CACHE:
            continue
        if not any(path in hidden or path in taken for path in (source, *source.parents)):
            taken.add(source)
            yield name


def _own_output(built: Path) -> Iterator[Path]:
    """What is in a build folder, without the contents of caches and installed packages."""
    ahead = [built]
    while ahead:
        for entry in children(ahead.pop()):
            yield entry
            is_folder = not entry.is_symlink() and entry.is_dir()
            if is_folder and kind_of(entry, in_build=True) is Kind.BUILT:
                ahead.append(entry)


def _make(layout: CopyLayout, name: str, mirror: Mirror) -> None:
    """It is made out of commands' reach and then moved in, so a failure leaves no half of it."""
    store, target = store_of(layout, name), layout.files / name
    made = store.with_suffix(".new")
    made.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(made):
        sweeper.sweep(made)
    mirror.built(layout.workspace / name, made)
    # What the copy already has by that name stays, and no link on the way to it is followed.
    with suppress(FileChanged), open_folder(target.parent, make_below=layout.files) as folder:
        if os.path.lexists(made) and not os.path.lexists(target):
            os.rename(made, target.name, dst_dir_fd=folder)
    store.mkdir()


def _outdate(layout: CopyLayout, built: Path, stamp: Path) -> None:
    """If the host has built since, dates the copy's sources later, so they are built again.

    An overlay shows the host's folder as it is now, and build tools compare only times.
    """
    newest = 0
    for entry in entries_under(built):
        with suppress(OSError):
            newest = max(newest, entry.stat(follow_symlinks=False).st_mtime_ns)
    if exists(stamp) and stamp.read_text() == str(newest):
        return
    now = time.time_ns()
    outputs = tuple(f"{layout.files}/{name}/" for name in layout.dependencies)
    for entry in entries_under(layout.files, skipped={".git"}):
        is_output = f"{entry.path}/".startswith(outputs)
        if entry.is_file(follow_symlinks=False) and not is_output:
            with suppress(OSError):
                os.utime(entry, ns=(now, now), follow_symlinks=False)
    stamp.write_text(str(newest))
