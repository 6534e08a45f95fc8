"""Reads and writes files below a folder that a command may be changing. No link is followed."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from typing import BinaryIO

from moothall_hostd.copies.store import CopyError, ObjectStore
from moothall_hostd.workspace.git_objects import EXECUTABLE, LINK, PLAIN, Change
from moothall_hostd.workspace.replace import FileChanged, open_folder, read_entry

MAX_RECORDED_BYTES = 100 << 20
"""A larger file of the workspace is not copied."""


@contextmanager
def reporting_failures() -> Iterator[None]:
    """Turns the system's errors, such as a full disk, into words for the room."""
    try:
        yield
    except OSError as error:
        raise CopyError(
            f"The work on a copy of the project failed: {error.strerror or error}. "
            "Try again once the host has seen to that."
        ) from None
    except FileChanged:
        raise CopyError("A folder in the copy is now a file or a link. Put it back.") from None


def status(path: Path) -> os.stat_result | None:
    """None if it is missing, or if one of its folders is a file or a link."""
    with suppress(FileChanged, OSError), open_folder(path.parent) as folder:
        return os.lstat(path.name, dir_fd=folder)
    return None


def listing(path: Path) -> dict[str, os.stat_result]:
    """What a folder holds. Raises `OSError` or `FileChanged` if it cannot be read."""
    found = {}
    with open_folder(path) as handle:
        folder = os.open(".", os.O_RDONLY, dir_fd=handle)
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    found[entry.name] = entry.stat(follow_symlinks=False)
    finally:
        os.close(folder)
    return found


def read(path: Path, most: int) -> tuple[str, bytes] | None:
    """Its mode in git and its content, if it is a link or a regular file of at most that size."""
    with suppress(FileChanged, OSError), open_folder(path.parent) as folder:
        is_executable = os.lstat(path.name, dir_fd=folder).st_mode & stat.S_IXUSR
        if (entry := read_entry(folder, path.name, most)) and len(entry.content) <= most:
            return LINK if entry.is_link else EXECUTABLE if is_executable else PLAIN, entry.content
    return None


def write(root: Path, path: str, mode: str, content: BinaryIO, modified_ns: int = 0) -> None:
    """In one step. It replaces a file, a link or an empty folder."""
    target, spare = root / path, f".moothall-{token_hex(8)}"
    with open_folder(target.parent, make_below=root) as folder:
        try:
            if mode == LINK:
                os.symlink(content.read(), spare, dir_fd=folder)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                made = os.open(spare, flags, 0o777 if mode == EXECUTABLE else 0o666, dir_fd=folder)
                with os.fdopen(made, "wb") as file:
                    shutil.copyfileobj(content, file)
            if modified_ns:
                os.utime(spare, ns=(modified_ns,) * 2, dir_fd=folder, follow_symlinks=False)
            with suppress(OSError):
                os.rmdir(target.name, dir_fd=folder)
            os.rename(spare, target.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(spare, dir_fd=folder)


def delete(root: Path, path: str) -> None:
    """A file or link, and the folders that this leaves empty."""
    target = root / path
    gone = FileChanged, FileNotFoundError, IsADirectoryError
    with suppress(*gone), open_folder(target.parent) as folder:
        os.unlink(target.name, dir_fd=folder)
    with suppress(FileChanged, OSError):
        for emptied in target.parents[: path.count("/")]:
            with open_folder(emptied.parent) as folder:
                os.rmdir(emptied.name, dir_fd=folder)


def apply(store: ObjectStore, root: Path, changes: Sequence[Change]) -> None:
    """Gives each path its change's `after`."""
    for change in changes:
        if not change.after:
            delete(root, change.path)
    written = [change for change in changes if change.after]
    with closing(store.contents(change.after for change in written)) as contents:
        for change in written:
            write(root, change.path, change.after[:6], BytesIO(next(contents)))
