"""The system calls that a command waits in, as seccomp's user notification gives them."""

import ctypes
import errno
import fcntl
import io
import os
import struct
from contextlib import suppress

_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_ADD_AS_RESULT = 1 << 1
_MAX_PATH_BYTES = 4096
_ADDRESS_BYTES = range(2, 129)

_libc = ctypes.CDLL(None, use_errno=True)


def libc(function: str, *arguments: int | bytes) -> int:
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Call:
    """The next call that one of the command's threads waits in."""

    def __init__(self, listener: int) -> None:
        received = bytearray(_NOTIFICATION.size)
        fcntl.ioctl(listener, _RECEIVE, received)
        self._id, thread, _, self.number, _, _, *self._registers = _NOTIFICATION.unpack(received)
        self._listener = listener
        self.process = f"/proc/{thread}"

    def integer(self, place: int) -> int:
        return ctypes.c_int(self._registers[place]).value

    def address(self) -> bytes:
        """A copy of the one that `bind` or `connect` was given."""
        if self.integer(2) not in _ADDRESS_BYTES:
            raise failure(errno.EINVAL)
        return self.memory(1, self.integer(2))

    def is_set(self, place: int) -> bool:
        """Whether that argument is not a null pointer."""
        return bool(self._registers[place])

    def memory(self, place: int, size: int) -> bytes:
        """A copy of what that argument points to."""
        if len(found := self._read(place, size)) != size:
            raise failure(errno.EFAULT)
        return found

    def text(self, place: int) -> bytes:
        text, end, _ = self._read(place, _MAX_PATH_BYTES).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG)
        return text

    def _read(self, place: int, most: int) -> bytes:
        with io.FileIO(f"{self.process}/mem") as memory:
            return os.pread(memory.fileno(), most, self._registers[place])

    def answer(self, error: int = 0) -> None:
        with suppress(OSError):  # Its thread may have been killed.
            fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", self._id, 0, -error, 0))

    def answer_with(self, descriptor: int, flags: int) -> int:
        """Returns the number that the descriptor has in the command."""
        added = bytearray(struct.pack("=QIIII", self._id, _ADD_AS_RESULT, descriptor, 0, flags))
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, added))
