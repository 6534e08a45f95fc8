"""Modes, owners, times and extended attributes, which Landlock lets a command change anywhere.

The supervisor opens the file that a call names, checks where that very file is, and changes it
through the descriptor.
"""

import errno
import os
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from moothall_hostd.sandbox.mechanisms.supervisor.calls import Call, failure, libc

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_O_PATH = 0o10000000
_MAX_VALUE_BYTES = 65536
_OWN_PROCESS = ((b"/proc/self/", b"/"), (b"/proc/thread-self/", b"/"), (b"/dev/fd/", b"/fd/"))


def _mode(file: bytes, call: Call, at: int) -> None:
    libc("chmod", file, call.integer(at))


def _owner(file: bytes, call: Call, at: int) -> None:
    libc("chown", file, call.integer(at), call.integer(at + 1))


def _nanoseconds(file: bytes, call: Call, at: int) -> None:
    libc("utimensat", _AT_FDCWD, file, call.memory(at, 32) if call.is_set(at) else 0, 0)


def _microseconds(file: bytes, call: Call, at: int) -> None:
    libc("utimes", file, call.memory(at, 32) if call.is_set(at) else 0)


def _seconds(file: bytes, call: Call, at: int) -> None:
    os.utime(file, struct.unpack("=qq", call.memory(at, 16)) if call.is_set(at) else None)


def _set_attribute(file: bytes, call: Call, at: int) -> None:
    if not 0 <= (size := call.integer(at + 2)) <= _MAX_VALUE_BYTES:
        raise failure(errno.E2BIG)
    libc("setxattr", file, call.text(at), call.memory(at + 1, size), size, call.integer(at + 3))


def _remove_attribute(file: bytes, call: Call, at: int) -> None:
    libc("removexattr", file, call.text(at))


class _Form(NamedTuple):
    x86_64: int
    aarch64: int | None
    names: str
    """How its first arguments name the file: `path`, `link` (not followed), `fd`, or `at`."""
    change: Callable[[bytes, Call, int], None]
    flags_at: int | None = None


_FORMS = {
    "chmod": _Form(90, None, "path", _mode),
    "fchmod": _Form(91, 52, "fd", _mode),
    "fchmodat": _Form(268, 53, "at", _mode),
    "fchmodat2": _Form(452, 452, "at", _mode, flags_at=3),
    "chown": _Form(92, None, "path", _owner),
    "fchown": _Form(93, 55, "fd", _owner),
    "lchown": _Form(94, None, "link", _owner),
    "fchownat": _Form(260, 54, "at", _owner, flags_at=4),
    "utime": _Form(132, None, "path", _seconds),
    "utimes": _Form(235, None, "path", _microseconds),
    "futimesat": _Form(261, None, "at", _microseconds),
    "utimensat": _Form(280, 88, "at", _nanoseconds, flags_at=3),
    "setxattr": _Form(188, 5, "path", _set_attribute),
    "lsetxattr": _Form(189, 6, "link", _set_attribute),
    "fsetxattr": _Form(190, 7, "fd", _set_attribute),
    "removexattr": _Form(197, 14, "path", _remove_attribute),
    "lremovexattr": _Form(198, 15, "link", _remove_attribute),
    "fremovexattr": _Form(199, 16, "fd", _remove_attribute),
}
_IS_ARM = os.uname().machine == "aarch64"
CALLS = {form.aarch64 if _IS_ARM else form.x86_64: form for form in _FORMS.values()}
NUMBERS = [number for number in CALLS if number is not None]


class Attributes:
    """Carries out those calls for the files in the `writable` folders, and refuses the rest."""

    def __init__(self, writable: Sequence[str]) -> None:
        self._writable = tuple(os.fsencode(f"{folder.rstrip('/')}/") for folder in writable)

    def answer(self, call: Call) -> None:
        form = CALLS[call.number]
        descriptor = _open(call, form)
        try:
            file = b"/proc/self/fd/%d" % descriptor
            if not self._is_commands_own(file):
                raise failure(errno.EPERM)
            form.change(file, call, 2 if form.names == "at" else 1)
        finally:
            os.close(descriptor)
        call.answer()

    def _is_commands_own(self, file: bytes) -> bool:
        path, found = os.readlink(file), os.stat(file)
        # No folder has a pipe, a file in memory or a deleted file.
        if not path.startswith(b"/") or not found.st_nlink:
            return True
        # In a mount of the command's own making, a file of the host's could show any path.
        is_there = os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)
        is_there = is_there and os.path.samestat(found, os.lstat(path))
        return is_there and (path + b"/").startswith(self._writable)


def _open(call: Call, form: _Form) -> int:
    process = call.process.encode()
    folder = call.integer(0) if form.names in ("fd", "at") else _AT_FDCWD
    start = process + (b"/cwd" if folder == _AT_FDCWD else b"/fd/%d" % folder)
    flags = call.integer(form.flags_at) if form.flags_at else 0
    place = 1 if form.names == "at" else 0
    if folder != _AT_FDCWD and (form.names == "fd" or not call.is_set(place)):
        return _open_descriptor(start)
    if not (path := call.text(place)):
        if flags & _AT_EMPTY_PATH:
            return _open_descriptor(start)
        raise failure(errno.ENOENT)
    for prefix, rest in _OWN_PROCESS:
        if path.startswith(prefix):
            path = process + rest + path.removeprefix(prefix)
    is_link = form.names == "link" or flags & _AT_SYMLINK_NOFOLLOW
    return os.open(os.path.join(start, path), _O_PATH | (os.O_NOFOLLOW if is_link else 0))


def _open_descriptor(path: bytes) -> int:
    try:
        return os.open(path, _O_PATH)
    except FileNotFoundError:
        raise failure(errno.EBADF) from None
