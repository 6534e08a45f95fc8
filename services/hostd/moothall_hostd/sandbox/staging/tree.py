"""Keeps a staging copy equal to the workspace, and remembers what each file was. It all blocks."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from moothall.errors import Denied
from moothall_hostd.sandbox import sweeper
from moothall_hostd.workspace.replace import FileChanged, open_folder
from moothall_hostd.workspace.walk import SETTLED_NANOSECONDS

MAX_STAGED_BYTES = 4 << 30
BYTECODE = "__pycache__"
"""Each side keeps its own, as compiled files hold their sources' paths."""
_CHUNK_BYTES = 1 << 20
_LISTED_TYPES = (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR, stat.S_IFIFO)


class TooLarge(Denied):
    """The workspace is too large for a staging copy."""


class Stamp(NamedTuple):
    """What `lstat` says of a file. It changes when the file does."""

    mode: int
    inode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Stamp":
        return cls(found.st_mode, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


@dataclass(frozen=True)
class Staged:
    """One file, link or folder, as it was put in the staging copy."""

    stamp: Stamp
    original: Stamp | None = None
    """None if it must be copied again whatever the workspace's stamp is."""
    digest: bytes = b""
    """Of the workspace's bytes."""


def digest_of(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def listing(root: Path, left_out: Collection[str], *, is_own: bool = False) -> dict[str, Stamp]:
    """By relative path, with each folder before its contents. `is_own` opens closed folders."""
    found, ahead = {}, [""]
    while ahead:
        prefix = ahead.pop()
        folder = f"{root}/{prefix}"
        if is_own and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            Path(folder).chmod(Path(folder).stat().st_mode | stat.S_IRWXU)
        try:
            with os.scandir(folder) as scanned:
                entries = list(scanned)
        except OSError:
            # In the staging copy, what is not listed would be taken for deleted.
            if is_own:
                raise
            continue
        for entry in entries:
            if (name := prefix + entry.name) in left_out or entry.name == BYTECODE:
                continue
            with suppress(FileNotFoundError):
                stamp = Stamp.of(entry.stat(follow_symlinks=False))
                if is_own and entry.is_dir(follow_symlinks=False):
                    stamp = stamp._replace(mode=stamp.mode | stat.S_IRWXU)
                if stat.S_IFMT(stamp.mode) in _LISTED_TYPES:
                    found[name] = stamp
                if stamp.is_folder:
                    ahead.append(f"{name}/")
    return found


def is_too_large(files: Mapping[str, Stamp]) -> bool:
    return sum(stamp.size for stamp in files.values()) > MAX_STAGED_BYTES


class Tree:
    """The files of one staging copy. Only those that differ are copied again."""

    def __init__(self, workspace: Path, root: Path) -> None:
        self.workspace = workspace
        self.root = root
        self.staged: dict[str, Staged] = {}

    def refresh(
        self,
        left_out: Collection[str],
        kept: Collection[str],
        contents: Mapping[str, bytes],
        rewrite: Callable[[str, bytes], bytes],
    ) -> None:
        """`kept` is neither copied nor removed. `contents` is given in place of those files'.

        `rewrite` may change a small file on its way.
        """
        wanted = listing(self.workspace, {*left_out, *kept})
        if is_too_large(wanted):
            raise TooLarge(
                f"The sandbox runs a command in a copy, and the workspace is over its "
                f"limit of {MAX_STAGED_BYTES >> 30} GB. The host can install bubblewrap, or move "
                "large files out and open them with --sandbox-read."
            )
        present = listing(self.root, kept, is_own=True)
        for name in reversed(list(present)):
            is_both_folders = present[name].is_folder and name in wanted and wanted[name].is_folder
            if not is_both_folders and (
                name in contents or not self._is_current(name, present[name], wanted.get(name))
            ):
                self._remove(name, present.pop(name))
        earlier, self.staged = self.staged, {}
        new: dict[str, list[str]] = {}
        for name, stamp in wanted.items():
            if name not in present:
                new.setdefault(name.rpartition("/")[0], []).append(name)
            else:
                self.staged[name] = Staged(present[name]) if stamp.is_folder else earlier[name]
        for parent, names in new.items():
            # The host may delete or replace anything meanwhile.
            with (
                suppress(FileChanged),
                open_folder(self.workspace / parent) as source,
                open_folder(self.root / parent) as target,
            ):
                for name in names:
                    with suppress(FileNotFoundError, PermissionError):
                        self._copy(name, wanted[name], source, target, contents.get(name), rewrite)

    def _is_current(self, name: str, present: Stamp, wanted: Stamp | None) -> bool:
        staged = self.staged.get(name)
        return bool(wanted and staged and staged.stamp == present and staged.original == wanted)

    def _remove(self, name: str, stamp: Stamp) -> None:
        path = self.root / name
        with open_folder(path.parent) as folder:
            if not stamp.is_folder:
                os.unlink(path.name, dir_fd=folder)
                return
            try:
                os.rmdir(path.name, dir_fd=folder)
            except OSError:
                sweeper.sweep(path)

    def _copy(
        self,
        name: str,
        stamp: Stamp,
        source: int,
        target: int,
        content: bytes | None,
        rewrite: Callable[[str, bytes], bytes],
    ) -> None:
        last, digest = name.rpartition("/")[2], hashlib.sha256()
        if stat.S_ISFIFO(stamp.mode):
            # A second name leads to the same pipe. On another disk there can be none.
            with suppress(OSError):
                os.link(last, last, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
                self.staged[name] = Staged(stamp)
            return
        if stamp.is_folder:
            os.mkdir(last, stat.S_IMODE(stamp.mode) | stat.S_IRWXU, dir_fd=target)
        elif stat.S_ISLNK(stamp.mode):
            digest.update(leads_to := os.fsencode(os.readlink(last, dir_fd=source)))
            os.symlink(leads_to, last, dir_fd=target)
        else:
            with _open(source, last, "rb") as original, _open(target, last, "xb") as file:
                if content is not None:
                    content = rewrite(name, content)
                elif stamp.size <= _CHUNK_BYTES:
                    digest.update(whole := original.read())
                    content = rewrite(name, whole)
                while content is None and (chunk := original.read(_CHUNK_BYTES)):
                    digest.update(chunk)
                    file.write(chunk)
                file.write(content or b"")
                os.fchmod(file.fileno(), stamp.mode & 0o777)
        if not stamp.is_folder:
            # Git and make go by these times.
            times = (stamp.modified, stamp.modified)
            os.utime(last, ns=times, dir_fd=target, follow_symlinks=False)
        is_settled = time.time_ns() - stamp.changed > SETTLED_NANOSECONDS
        made = Stamp.of(os.lstat(last, dir_fd=target))
        self.staged[name] = Staged(made, stamp if is_settled else None, digest.digest())


def _open(folder: int, name: str, mode: str) -> BinaryIO:
    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)

    return cast(BinaryIO, open(name, mode, opener=opener))
