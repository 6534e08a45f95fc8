"""Opens a file for the file tools, which work on text alone, as UTF-8."""

import codecs
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from moothall_hostd.errors import ToolError
from moothall_hostd.utf16 import utf16_codec, utf16_to_utf8
from moothall_hostd.workspace.replace import FileChanged, open_folder

MAX_FILE_BYTES = 4 << 20
"""A larger file can be read and searched, but not changed."""


class BinaryFile(ToolError):
    """The file is not text."""


@contextmanager
def open_file(real: Path) -> Iterator[BinaryIO]:
    """Open a regular file. Opening a FIFO does not wait, and a link put on the way is refused."""

    def opener(path: str, flags: int) -> int:
        return os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)

    with open(real, "rb", opener=opener) as file:
        if not _is_at(file.fileno(), real):
            raise ToolError(f"{real.name} was moved while it was being opened. Try again.")
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise ToolError(f"{real.name} is not a regular file.")
        if b"\0" in utf16_to_utf8(file.read(8192)):
            raise BinaryFile(
                f"{real.name} holds NUL bytes, so it is binary, UTF-32, or UTF-16 with no BOM."
            )
        file.seek(0)
        yield file


def _is_at(file: int, real: Path) -> bool:
    """False if a command put a link in place of one of its folders after the path was checked."""
    with suppress(OSError):
        if Path(f"/proc/self/fd/{file}").readlink() == real:
            return True
    with suppress(FileChanged, OSError), open_folder(real.parent) as folder:
        return os.path.samestat(os.fstat(file), os.lstat(real.name, dir_fd=folder))
    return False


def as_utf8(file: BinaryIO) -> BinaryIO:
    """`utf16_to_utf8`, for a file that may be too large to hold in memory."""
    is_utf16 = utf16_codec(file.read(4))
    file.seek(0)
    return (
        cast(BinaryIO, codecs.EncodedFile(file, "utf-8", "utf-16", "replace")) if is_utf16 else file
    )


def is_valid_text(content: bytes) -> bool:
    """Whether every byte is part of a character, in UTF-8 or in the UTF-16 that a BOM names."""
    try:
        content.decode(utf16_codec(content) or "utf-8")
    except UnicodeDecodeError:
        return False
    return True


def encoded_like(original: bytes, text: bytes) -> bytes:
    """UTF-8 text in the original file's encoding, and with a BOM if that had one."""
    if codec := utf16_codec(original):
        return original[:2] + text.decode("utf-8-sig").encode(codec)
    if original.startswith(codecs.BOM_UTF8):
        return codecs.BOM_UTF8 + text.removeprefix(codecs.BOM_UTF8)
    return text
