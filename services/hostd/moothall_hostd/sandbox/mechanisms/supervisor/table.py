"""The supervisor's copies of the command's sockets, until each is connected or closed.

`pidfd_getfd` would fetch a copy when it is needed, but a container's default profile refuses it.
"""

import errno
import io
import os
import socket
from contextlib import suppress

from moothall_hostd.sandbox.mechanisms.supervisor.calls import Call, failure


class Kept:
    """A copy of one socket. It closes with the last reference to it, whichever thread has that."""

    def __init__(self, made: socket.socket, seen_at: str) -> None:
        self.socket = made
        self.name = f"socket:[{os.fstat(made.fileno()).st_ino}]"
        self.seen_at = seen_at
        """A descriptor of the command's, under /proc, that last led to it."""
        self.is_bound = False
        self.file: io.FileIO | None = None
        """A Unix socket's, held open so that no other file can take its inode."""
        self.reservation: socket.socket | None = None
        """Holds a TCP server's address, so that nobody else can listen there."""


class Table:
    """The copies, by what a link under /proc calls each."""

    def __init__(self) -> None:
        self._kept: dict[str, Kept] = {}

    def __len__(self) -> int:
        return len(self._kept)

    def add(self, kept: Kept) -> None:
        self._kept[kept.name] = kept

    def drop(self, kept: Kept) -> None:
        self._kept.pop(kept.name, None)

    def find(self, call: Call, if_connected: int) -> Kept:
        """The socket that the call is about. One that is connected gives that error."""
        descriptor = f"{call.process}/fd/{call.integer(0)}"
        name = _target(descriptor)
        if kept := self._kept.get(name):
            kept.seen_at = descriptor
            return kept
        if name.startswith("socket:"):
            raise failure(if_connected)
        raise failure(errno.ENOTSOCK if name else errno.EBADF)

    def bound(self) -> list[Kept]:
        """Those with an address that the command still has open. The others give theirs up."""
        return self._still_open([kept for kept in list(self._kept.values()) if kept.is_bound])

    def drop_closed(self) -> None:
        self._still_open(list(self._kept.values()))

    def _still_open(self, among: list[Kept]) -> list[Kept]:
        moved = [kept for kept in among if _target(kept.seen_at) != kept.name]
        descriptors = _open_descriptors() if moved else {}
        for kept in moved:
            if kept.name in descriptors:
                kept.seen_at = descriptors[kept.name]
            else:
                self.drop(kept)
        return [kept for kept in among if kept.name in self._kept]


def _target(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _open_descriptors() -> dict[str, str]:
    """By what they lead to. The sandbox lets us read those of the command's processes alone."""
    found: dict[str, str] = {}
    for process in filter(str.isdigit, os.listdir("/proc")):
        if int(process) != os.getpid() and _target(f"/proc/{process}/exe"):
            with suppress(OSError):
                folder = f"/proc/{process}/fd"
                links = [f"{folder}/{number}" for number in os.listdir(folder)]
                found |= {_target(link): link for link in links}
    return found
