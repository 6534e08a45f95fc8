"""Puts files back as they were before a run, and follows no link on the way. It blocks."""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from secrets import token_hex

from moothall.errors import Conflict
from moothall_hostd.undo.report import shown
from moothall_hostd.undo.store import EXECUTABLE, LINK, MAX_FILE_BYTES, PLAIN, Change, Store, guard

_NAMED = 20
_FOLDER, _OTHER = "folder", "other"


def restore(store: Store, changes: list[Change]) -> None:
    root, is_shut = store.workspace.root, guard(store.workspace)
    times = Counter(change.path for change in changes)
    now = {path: _side(root, path) for path in times}
    # What is back already is left alone, so an undo that was cut short can be made again.
    due = [change for change in changes if now[change.path] != change.before]
    leaving = {each.path for each in due if not each.before}

    def conflicts(change: Change) -> bool:
        found = now[change.path]
        if found == _FOLDER and not change.before:
            return not all(path in times for path in _files_under(root, change.path))
        if found == _FOLDER and not change.after:
            return not leaving.issuperset(_files_under(root, change.path))
        if found != change.after:
            return True
        above = map(str, PurePosixPath(change.path).parents[:-1]) if not found else ()
        return any(x not in leaving and _side(root, x) not in ("", _FOLDER) for x in above)

    clashes = {path for path, count in times.items() if count > 1 or is_shut(path)}
    if clashes := clashes | {change.path for change in due if conflicts(change)}:
        names = ", ".join(shown(path)[:200] for path in sorted(clashes)[:_NAMED])
        more = f" and {len(clashes) - _NAMED:,} more" * (len(clashes) > _NAMED)
        raise Conflict(
            f"Nothing was undone, because someone else has also changed {names}{more}. "
            "Undo the later run first, or take the change back by hand.",
            reason="undo_conflict",
        )
    returning = [change for change in due if change.before]
    # A damaged store must show before any file is touched.
    for _ in store.contents(change.before for change in returning):
        pass
    for path in leaving:
        if now[path] != _FOLDER:
            _remove(root, path)
    with closing(store.contents(change.before for change in returning)) as contents:
        for change, content in zip(returning, contents, strict=True):
            _put(root, change.path, change.before[:6], content)


@contextmanager
def _folder_of(root: Path, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
    """The open folder that holds a path, and its last name."""
    *folders, name = path.split("/")
    at = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for each in folders:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(each, dir_fd=at)
            above, at = at, os.open(each, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
            os.close(above)
        yield at, name
    finally:
        os.close(at)


def _side(root: Path, path: str) -> str:
    """What is there now, as a `Change` would have it."""
    try:
        with _folder_of(root, path) as (at, name):
            found = os.lstat(name, dir_fd=at)
            if stat.S_ISLNK(found.st_mode):
                mode, content = LINK, os.fsencode(os.readlink(name, dir_fd=at))
            elif stat.S_ISREG(found.st_mode) and found.st_size <= MAX_FILE_BYTES:
                mode = EXECUTABLE if found.st_mode & stat.S_IXUSR else PLAIN
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                with os.fdopen(os.open(name, flags, dir_fd=at), "rb") as file:
                    content = file.read()
            else:
                return _FOLDER if stat.S_ISDIR(found.st_mode) else _OTHER
    except PermissionError:
        return _OTHER
    except OSError:
        return ""
    blob = hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False)
    return f"{mode} {blob.hexdigest()}"


def _files_under(root: Path, path: str) -> Iterator[str]:
    for top, folders, files in os.walk(root / path):
        links = (name for name in folders if Path(top, name).is_symlink())
        yield from (str(Path(top, name).relative_to(root)) for name in (*files, *links))


def _remove(root: Path, path: str) -> None:
    """With the folders that this leaves empty."""
    with _folder_of(root, path) as (at, name):
        os.unlink(name, dir_fd=at)
    with suppress(OSError):
        for folder in PurePosixPath(path).parents[:-1]:
            with _folder_of(root, str(folder)) as (at, name):
                os.rmdir(name, dir_fd=at)


def _put(root: Path, path: str, mode: str, content: bytes) -> None:
    with _folder_of(root, path, make=True) as (at, name):
        old, aside = 0, f".moothall-{token_hex(8)}"
        with suppress(FileNotFoundError):
            old = os.lstat(name, dir_fd=at).st_mode
        if stat.S_ISDIR(old):
            for _, folders, _, inside in os.fwalk(name, topdown=False, dir_fd=at):
                for each in folders:
                    os.rmdir(each, dir_fd=inside)
            os.rmdir(name, dir_fd=at)
        try:
            if mode == LINK:
                os.symlink(content, aside, dir_fd=at)
            else:
                _write(at, aside, content, old, executable=mode == EXECUTABLE)
            os.replace(aside, name, src_dir_fd=at, dst_dir_fd=at)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(aside, dir_fd=at)


def _write(at: int, name: str, content: bytes, old: int, *, executable: bool) -> None:
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with os.fdopen(os.open(name, flags, 0o777 if executable else 0o666, dir_fd=at), "wb") as file:
        if stat.S_ISREG(old):
            # Git knows one bit of a mode, so who may read and write stays as it is.
            running = (old & 0o111 if old & 0o100 else (old & 0o444) >> 2) * executable
            os.fchmod(file.fileno(), old & 0o666 | running)
        file.write(content)
