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
        with io.FileIO(f"{self.process}/mem") as memory:
            return os.pread(memory.fileno(), self.integer(2), self._registers[1])

    def answer(self, error: int = 0) -> None:
        with suppress(OSError):  # Its thread may have been killed.
            fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", self._id, 0, -error, 0))

    def answer_with(self, descriptor: int, flags: int) -> int:
        """Returns the number that the descriptor has in the command."""
        added = bytearray(struct.pack("=QIIII", self._id, _ADD_AS_RESULT, descriptor, 0, flags))
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, added))
