"""Unix sockets: a command reaches those that it has bound itself, and no other."""

import errno
import io
import os
import socket
import struct

from moothall_hostd.sandbox.mechanisms.supervisor.calls import failure, libc
from moothall_hostd.sandbox.mechanisms.supervisor.table import Kept

_FAMILY = struct.pack("=H", socket.AF_UNIX)


def path_in(address: bytes) -> bytes:
    """Empty for an abstract address."""
    return address[len(_FAMILY) :].partition(b"\0")[0]


def bind(kept: Kept, path: bytes, process: str) -> None:
    """We are in the same sandbox as the command, so the file goes only where it can write."""
    with open(f"{process}/status", "rb") as status:
        os.umask(next(int(line.split()[1], 8) for line in status if line.startswith(b"Umask:")))
    os.chdir(f"{process}/cwd")
    path = _as_seen_by(process, path)
    libc("bind", kept.socket.fileno(), _FAMILY + path, len(_FAMILY + path))
    file = io.FileIO(os.open(path, os.O_PATH | os.O_NOFOLLOW))
    # The command may have put the host's socket there meanwhile. Its own does not listen yet.
    with socket.socket(socket.AF_UNIX, kept.socket.type | socket.SOCK_NONBLOCK) as probe:
        is_silent = probe.connect_ex(_path_of(file)) == errno.ECONNREFUSED
    # There are datagram sockets only where the kernel itself keeps them from the host's.
    if is_silent or kept.socket.type == socket.SOCK_DGRAM:
        kept.file = file


def find_server(
    own: socket.socket, address: bytes, process: str, bound: list[Kept]
) -> tuple[Kept, bytes]:
    """The command's socket at that address, and an address that can lead to no other."""
    if path := path_in(address):
        found = os.stat(os.path.join(f"{process}/cwd".encode(), _as_seen_by(process, path)))
        for server in bound:
            if server.file and os.path.samestat(found, os.fstat(server.file.fileno())):
                return server, _FAMILY + _path_of(server.file)
    else:
        # Each type of socket has abstract names of its own.
        for server in bound:
            name = server.socket.getsockname()
            if server.socket.type == own.type and name == address[len(_FAMILY) :]:
                return server, address
    raise failure(errno.ECONNREFUSED)


def _path_of(file: io.FileIO) -> bytes:
    return f"/proc/self/fd/{file.fileno()}".encode()


def _as_seen_by(process: str, path: bytes) -> bytes:
    """Programs get round the limit on a socket's path by way of /proc/self/fd."""
    inner = path.removeprefix(b"/proc/self/")
    return path if inner == path else f"{process}/".encode() + inner
