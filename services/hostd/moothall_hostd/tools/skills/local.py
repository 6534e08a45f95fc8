"""Reads a folder, an archive or a lone SKILL.md. Nothing is unpacked to disk. It all blocks."""

import bz2
import gzip
import lzma
import os
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import Any

from moothall.errors import Invalid, NotFound
from moothall_hostd.policy.protected import folded, is_protected, is_protected_path
from moothall_hostd.tools.skills.fetched_files import (
    CLUTTER,
    MANIFEST,
    MAX_BYTES,
    MAX_PATH_BYTES,
    FetchedFiles,
    too_large,
)
from moothall_hostd.tools.skills.manifest import is_manifest

IsClosed = Callable[[Path], bool]

_MAX_SEARCHED = 100_000
_PACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, OSError, ValueError, RuntimeError, OverflowError, IndexError),
)


def read_path(real: Path, is_closed: IsClosed, shown: str) -> FetchedFiles:
    """`real` has no links in it. Errors call it `shown`."""
    try:
        if is_closed(real) or is_protected_path(real.parts):
            raise Invalid(
                f"{shown} is protected, as it may hold secrets. Keep the skill elsewhere."
            )
        if real.is_dir():
            return _read_folder(real, is_closed)
        content = _read_file(str(real), MAX_BYTES)
    except FileNotFoundError:
        raise NotFound(f"There is no {shown}. Give a folder, an archive or a git URL.") from None
    except OSError as error:
        # The walk names what is below `real` from its folder's descriptor.
        below = error.filename if isinstance(error.filename, str) else ""
        place = f"{below}, in {shown}," if below and not Path(below).is_absolute() else shown
        raise Invalid(f"{place} cannot be read: {error.strerror}. Put that right.") from None
    if real.suffix.lower() == ".md":
        # Without its neighbours, which in a folder of downloads are no part of it.
        name = real.parent.name if is_manifest(real.name) else real.stem
        return FetchedFiles(name, files={PurePosixPath(MANIFEST): content})
    fetched = FetchedFiles(real.name.partition(".")[0])
    try:
        (_read_zip if content.startswith((b"PK\3\4", b"PK\5\6")) else _read_tar)(content, fetched)
    except _DAMAGE:
        raise Invalid(
            f"{real.name} is not a zip or tar archive, or is damaged or encrypted. "
            "Unpack it yourself, and add the folder."
        ) from None
    return fetched


def _read_file(name: str, most: int, folder: int | None = None) -> bytes:
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
    with os.fdopen(os.open(name, flags, dir_fd=folder), "rb") as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise Invalid(f"{Path(name).name} is not a regular file. Give a folder or an archive.")
        content = file.read(most + 1)
    if len(content) > most:
        raise too_large()
    return content


def _read_folder(root: Path, is_closed: IsClosed) -> FetchedFiles:
    """By descriptors, so that a link that is put there meanwhile is not followed."""

    def fail(error: OSError) -> None:
        raise error

    fetched = FetchedFiles(root.name, lambda path: is_closed(root / path))
    searched, tops = 0, set()
    for top, folders, files, descriptor in os.fwalk(root, onerror=fail):
        here = Path(top).relative_to(root)
        if (searched := searched + len(folders) + len(files)) > _MAX_SEARCHED:
            raise too_large()
        if any(map(is_manifest, files)):
            tops.add(here)
        in_a_skill = not tops.isdisjoint([here, *here.parents])
        named = {x: os.lstat(x, dir_fd=descriptor) for x in sorted([*folders, *files])}
        folders.clear()
        for name, found in named.items():
            place = str(here / name)
            if folded(name) in CLUTTER:
                continue
            if stat.S_ISDIR(found.st_mode):
                # Nothing in it could be admitted, and the walk is recursive.
                if len(place) > MAX_PATH_BYTES:
                    fetched.leave_out(place, "It is too deep.")
                elif not (is_protected(name, (root / here).name) or is_closed(root / place)):
                    folders.append(name)
                elif in_a_skill:
                    fetched.leave_out(place, "It is protected, as it may hold secrets.")
            elif in_a_skill or stat.S_ISLNK(found.st_mode):
                is_plain = stat.S_ISREG(found.st_mode)
                if path := fetched.admit(place, found.st_size, is_plain=is_plain):
                    fetched.files[path] = _read_file(name, found.st_size, descriptor)
    return fetched


def _read_zip(content: bytes, fetched: FetchedFiles) -> None:
    with zipfile.ZipFile(BytesIO(content)) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(("/", "\\")):
                fetched.count()
                continue
            is_plain = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG)
            if path := fetched.admit(entry.filename, entry.file_size, is_plain=is_plain):
                # zipfile unpacks the other methods with no bound, whatever size is declared.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise Invalid("The zip is not packed with deflate. Add its unpacked folder.")
                with archive.open(entry) as file:
                    fetched.files[path] = file.read(entry.file_size + 1)


def _read_tar(content: bytes, fetched: FetchedFiles) -> None:
    # Unpacked here, since tarfile would read a header of any size into memory.
    if opener := next((each for x, each in _PACKERS.items() if content.startswith(x)), None):
        with opener(BytesIO(content)) as unpacked:
            content = unpacked.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise too_large()
    with tarfile.open(fileobj=BytesIO(content), mode="r:") as archive:
        for entry in archive:
            if entry.isdir():
                fetched.count()
                continue
            path = fetched.admit(entry.name, entry.size, is_plain=entry.isreg())
            if path and (file := archive.extractfile(entry)):
                fetched.files[path] = file.read()
