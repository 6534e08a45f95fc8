"""Replaces a file, unless someone else has changed it. The check and the change are one step.

The new file is swapped with the old one, and the old one is checked *afterwards*, when no editor
can reach it by name. If it is not as expected, the two are swapped back. A file that may hold
someone's save is never deleted. No link is followed. Everything here blocks.
"""

import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from typing import NamedTuple

import structlog

from moothall.state.home import sync_folder
from moothall_hostd.workspace.file_syscalls import exchange, read_lease, rename_to_new

_log = structlog.get_logger()
# With O_PATH, a folder on the way need not be readable.
_FOLDER_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""How an open fails if the name is missing, or is now a link."""
_WRITER_WAITS = (0.001, 0.004, 0.015, 0.08)
"""Seconds. An editor that is in the middle of a save has this long to close the file."""


class FileChanged(Exception):
    """The file is not as the caller last saw it, and has been left alone."""


class Entry(NamedTuple):
    """A file's bytes, or a link's target."""

    content: bytes
    is_link: bool = False


class FileWrite(NamedTuple):
    """The arguments that a file tool will give to `replace_file`."""

    real: Path
    before: bytes | None
    content: bytes


def replace_file(
    real: Path, before: bytes | None, content: bytes, *, root: Path = Path("/")
) -> None:
    """`before` is what the file must still hold, or None if it must not exist.

    Missing folders are made, but never `root` or one above it.
    """
    replace_entry(real, None if before is None else Entry(before), Entry(content), root=root)


def replace_entry(
    real: Path,
    before: Entry | None,
    after: Entry | None,
    *,
    root: Path,
    permissions: Callable[[int], int] = lambda usual: usual,
) -> None:
    """Like `replace_file`, and it can also make a link or remove the file.

    `permissions` is given the old file's, or a new file's usual ones, and returns those to set.
    """
    name, spare = real.name, _spare_name(real, before, after)
    clear_leftovers(real, before, after)
    with ExitStack() as stack:
        folder = stack.enter_context(open_folder(real.parent, make_below=None if before else root))
        try:
            if after:
                _write_temporary(folder, spare, after, name, permissions)
            if before and not before.is_link:
                stack.enter_context(_writers_held_off(folder, name))
            if not _holds(folder, name, before):
                raise FileChanged
            _swap(folder, spare, name, has_spare=bool(after), has_name=bool(before))
        except (FileChanged, OSError) as error:
            with suppress(FileNotFoundError):
                os.unlink(spare, dir_fd=folder)
            if isinstance(error, OSError) and error.errno in (errno.EEXIST, *_GONE):
                raise FileChanged from None
            raise
        if before and not _delete_if_unchanged(folder, real.with_name(spare), before):
            _put_back(folder, real.with_name(spare), name, after)
            raise FileChanged


def clear_leftovers(real: Path, before: Entry | None, after: Entry | None) -> None:
    """Tidies up after a crash in `replace_entry` with the same arguments."""
    spare = _spare_name(real, before, after)
    with suppress(FileChanged), open_folder(real.parent) as folder:
        if not _holds(folder, f"{spare}~", None):
            try:
                rename_to_new(folder, f"{spare}~", real.name)
            except FileExistsError:
                rename_to_new(folder, f"{spare}~", conflict_name(real.name))
        if _holds(folder, spare, None):
            return
        size = os.lstat(spare, dir_fd=folder).st_size
        temporary = after and after._replace(content=after.content[:size])
        if _holds(folder, spare, before) or _holds(folder, spare, temporary):
            os.unlink(spare, dir_fd=folder)
        else:
            rename_to_new(folder, spare, conflict_name(real.name))


@contextmanager
def open_folder(path: Path, *, make_below: Path | None = None) -> Iterator[int]:
    """Raises `FileChanged` if a folder on this absolute path is missing, or is now a link."""
    folder, reached = os.open("/", _FOLDER_FLAGS), Path("/")
    try:
        for name in path.parts[1:]:
            reached /= name
            try:
                if make_below and not make_below.is_relative_to(reached):
                    _make_folder(folder, name)
                above, folder = folder, os.open(name, _FOLDER_FLAGS, dir_fd=folder)
            except OSError as error:
                if error.errno in _GONE:
                    raise FileChanged from None
                raise
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def read_entry(folder: int, name: str, most: int) -> Entry | None:
    """None if it is neither a link nor a regular file of at most so many bytes."""
    found = os.lstat(name, dir_fd=folder)
    if stat.S_ISLNK(found.st_mode):
        return Entry(os.fsencode(os.readlink(name, dir_fd=folder)), is_link=True)
    if not stat.S_ISREG(found.st_mode) or found.st_size > most:
        return None
    with _opened(folder, name) as descriptor, os.fdopen(descriptor, "rb", closefd=False) as file:
        return Entry(file.read(most + 1))


def _make_folder(folder: int, name: str) -> None:
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=folder)


def _spare_name(real: Path, before: Entry | None, after: Entry | None) -> str:
    """The temporary name. It follows from the change, so it can be found after a crash."""
    digest = hashlib.sha256(os.fsencode(real.name))
    for entry in (before, after):
        digest.update(hashlib.sha256(entry.content).digest() if entry else b"-")
    return f".moothall-{digest.hexdigest()[:16]}"


def conflict_name(name: str) -> str:
    """For a version that cannot have its own name back, because a save has taken it."""
    kept = f"{Path(name).stem[:40]}.conflict-{token_hex(4)}{Path(name).suffix[:16]}"
    _log.warning("kept_conflicting_save", name=kept)
    return kept


@contextmanager
def _opened(folder: int, name: str) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _holds(folder: int, name: str, expected: Entry | None) -> bool:
    try:
        found = read_entry(folder, name, len(expected.content) if expected else 0)
    except FileNotFoundError:
        return expected is None
    return expected is not None and found == expected


@contextmanager
def _writers_held_off(folder: int, name: str) -> Iterator[None]:
    """A program that has the file open would go on writing to the old one, which has no name."""
    with _opened(folder, name) as file:
        for seconds in (*_WRITER_WAITS, 0):
            with read_lease(file) as is_free:
                if is_free:
                    yield
                    return
            time.sleep(seconds)
    raise OSError(errno.EBUSY, f"Another program has {name} open for writing")


def _delete_if_unchanged(folder: int, spare: Path, expected: Entry) -> bool:
    def is_unchanged() -> bool:
        try:
            if expected.is_link:
                return _holds(folder, spare.name, expected)
            with _opened(folder, spare.name) as file, read_lease(file) as is_free:
                return is_free and _holds(folder, spare.name, expected)
        except OSError:
            return False

    if not is_unchanged():
        return False
    # The wait for the disk also lets an editor that had just looked the file up finish opening it.
    sync_folder(spare.parent)
    if not is_unchanged():
        return False
    os.unlink(spare.name, dir_fd=folder)
    return True


def _swap(folder: int, spare: str, name: str, *, has_spare: bool, has_name: bool) -> None:
    """Each of the two names gets what the other had, which may be nothing."""
    if not has_name:
        rename_to_new(folder, spare, name)
    elif not has_spare:
        os.rename(name, spare, src_dir_fd=folder, dst_dir_fd=folder)
    # In this order, the last that a file watcher hears of `name` is that it arrived, not left.
    elif not exchange(folder, name, spare):
        # In three steps, between which the name is free for a moment.
        aside = f"{spare}~"
        os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)
        try:
            rename_to_new(folder, spare, name)
        except FileExistsError:
            rename_to_new(folder, aside, conflict_name(name))
            raise
        except OSError:
            rename_to_new(folder, aside, name)
            raise
        os.rename(aside, spare, src_dir_fd=folder, dst_dir_fd=folder)


def _put_back(folder: int, spare: Path, name: str, ours: Entry | None) -> None:
    """Returns the displaced file to its name. A second save may have come meanwhile."""
    with suppress(FileExistsError, FileNotFoundError):
        _swap(folder, spare.name, name, has_spare=True, has_name=ours is not None)
        if ours is None or _delete_if_unchanged(folder, spare, ours):
            return
    rename_to_new(folder, spare.name, conflict_name(name))


def _write_temporary(
    folder: int, temporary: str, entry: Entry, like: str, permissions: Callable[[int], int]
) -> None:
    """With the owner, permissions and extended attributes of the file `like`, if there is one."""
    if entry.is_link:
        os.symlink(entry.content, temporary, dir_fd=folder)
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with os.fdopen(os.open(temporary, flags, 0o666, dir_fd=folder), "wb") as file:
        mode = os.fstat(file.fileno()).st_mode
        with suppress(OSError), _opened(folder, like) as old:
            mode = os.fstat(old).st_mode
            _copy_ownership(old, file.fileno())
        # Some file systems have no permissions to set.
        with suppress(PermissionError):
            os.fchmod(file.fileno(), permissions(stat.S_IMODE(mode)))
        file.write(entry.content)
        file.flush()
        os.fsync(file.fileno())


def _copy_ownership(old: int, new: int) -> None:
    """As far as this user may. On Linux, access lists are extended attributes."""
    found = os.fstat(old)
    for user, group in ((-1, found.st_gid), (found.st_uid, -1)):
        with suppress(OSError):
            os.fchown(new, user, group)
    if sys.platform == "linux":
        for attribute in os.listxattr(old):
            with suppress(OSError):
                os.setxattr(new, attribute, os.getxattr(old, attribute))
