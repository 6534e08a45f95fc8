"""Gives a fork the copies of the old room's threads. That room may be running commands in them."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from moothall.errors import Conflict

FOLDER = "copies"


def fork_copies(old_room: Path, new_room: Path) -> None:
    """Without what their sandboxes keep, which holds the old paths and can be made again."""
    old, new = old_room / FOLDER, new_room / FOLDER
    try:
        for thread in old.glob("threads/t[0-9]*"):
            with suppress(FileNotFoundError):
                _copy_thread(thread, new / "threads" / thread.name)
        # Afterwards, so that they hold every object that a copy names. No file in them changes.
        for name in ("store/objects", "history"):
            for file in filter(Path.is_file, (old / name).rglob("*")):
                (target := new / file.relative_to(old)).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    _link_or_copy(file, target)
    except RecursionError:
        raise Conflict("A thread's folders are too deep to copy. Close that thread.") from None


def _copy_thread(old: Path, new: Path) -> None:
    # This walk goes by open folders, and so follows no link that a command makes meanwhile.
    for path, folders, files, handle in os.fwalk(old):
        target = new / Path(path).relative_to(old)
        # It was a link when its parent was copied, and has become a folder since.
        if target.is_symlink():
            target.unlink()
        target.mkdir(parents=True, exist_ok=True)
        if target == new and "sandbox" in folders:
            folders.remove("sandbox")
        for name in (*folders, *files):
            with suppress(FileNotFoundError, PermissionError):
                _copy_entry(handle, name, target / name)


def _copy_entry(folder: int, name: str, target: Path) -> None:
    mode = os.lstat(name, dir_fd=folder).st_mode
    if stat.S_ISLNK(mode):
        target.symlink_to(os.readlink(name, dir_fd=folder))
    elif stat.S_ISREG(mode):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as old, target.open("xb") as new:
            shutil.copyfileobj(old, new)
        target.chmod(mode & 0o777)


def _link_or_copy(file: Path, target: Path) -> None:
    try:
        target.hardlink_to(file)
    except OSError:
        shutil.copyfile(file, target)
