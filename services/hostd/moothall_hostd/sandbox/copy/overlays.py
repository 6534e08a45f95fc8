"""Lays a copy's own changes over a dependency folder of the workspace, which stays as it is."""

from collections.abc import Collection
from pathlib import Path

from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.view import Overlay
from moothall_hostd.workspace.host_paths import exists, names_below


def overlay_of(source: Path, store: Path, hidden: Collection[Path]) -> Overlay:
    """`store` keeps the changes between commands, and no command can reach it by its path."""
    upper, work, masks = store / "upper", store / "work", store / "masks"
    for folder in (upper, work):
        folder.mkdir(parents=True, exist_ok=True)
    if exists(masks):
        sweeper.sweep(masks)
    # An empty file in a higher layer covers a file or a whole folder, and takes no mount.
    for name in sorted(names_below(source, hidden)):
        if not any(folder.is_file() for folder in (masks / name).parents):
            (masks / name).parent.mkdir(parents=True, exist_ok=True)
            (masks / name).touch(mode=0)
    return Overlay((source, masks) if exists(masks) else (source,), upper, work)
