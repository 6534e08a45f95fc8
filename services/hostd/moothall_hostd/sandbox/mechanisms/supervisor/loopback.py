"""TCP for a command that shares the host's loopback: its own servers, and its proxy."""

import errno
import socket
import struct
from contextlib import suppress

from moothall_hostd.sandbox.mechanisms.supervisor.calls import failure, libc
from moothall_hostd.sandbox.mechanisms.supervisor.table import Kept

_HAND_OVER_SECONDS = 5
_REUSE = socket.SOL_SOCKET, socket.SO_REUSEADDR
_IPV6_ONLY = socket.IPPROTO_IPV6, socket.IPV6_V6ONLY
_AS_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def parse(address: bytes, own: socket.socket, otherwise: int) -> tuple[str, int]:
    """The host and port. An address that is not on loopback gives that error."""
    family, port = struct.unpack_from("=H", address)[0], int.from_bytes(address[2:4])
    if family != own.family:
        raise failure(errno.EAFNOSUPPORT)
    packed = address[4:8] if family == socket.AF_INET else address[8:24]
    host = _unmapped(socket.inet_ntop(family, packed))
    host = _AS_LOOPBACK.get(host, host)
    if host != "::1" and not host.startswith("127."):
        raise failure(otherwise)
    return host, port


def pack(own: socket.socket, host: str, port: int) -> bytes:
    start = struct.pack("=H", own.family) + port.to_bytes(2)
    if own.family == socket.AF_INET:
        return start + socket.inet_aton(host) + bytes(8)
    mapped = host if ":" in host else f"::ffff:{host}"
    return start + bytes(4) + socket.inet_pton(socket.AF_INET6, mapped) + bytes(4)


def listen(kept: Kept, backlog: int) -> None:
    """With a second socket on the address, which the command cannot touch.

    Or it could share a port of the host's by SO_REUSEPORT, or stop listening while its connection
    is under way, and so reach whatever listens there next.
    """
    own = kept.socket
    if own.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
        own.listen(backlog)
        return
    if not own.getsockname()[1]:
        own.bind(("", 0))
    kept.reservation, reservation = None, socket.socket(own.family)
    if own.family == socket.AF_INET6:
        reservation.setsockopt(*_IPV6_ONLY, own.getsockopt(*_IPV6_ONLY))
    for each in (own, reservation):
        each.setsockopt(*_REUSE, 1)
    reservation.bind(address := own.getsockname())
    own.listen(backlog)
    reservation.setsockopt(*_REUSE, 0)
    # If it has listened there all this while, nobody else has begun to.
    if own.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) and own.getsockname() == address:
        kept.reservation = reservation


def serves(kept: Kept, host: str, port: int) -> bool:
    if not (reservation := kept.reservation) or reservation.getsockname()[1] != port:
        return False
    bound = _unmapped(reservation.getsockname()[0])
    if bound == "::":
        return host == "::1" or not reservation.getsockopt(*_IPV6_ONLY)
    return bound == host or (bound == "0.0.0.0" and host != "::1")


def hand_over(own: socket.socket, channel: socket.socket) -> None:
    """Connect the socket, and send hostd the other end. So the proxy has no port to be found."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(_HAND_OVER_SECONDS)
        address = pack(own, *listener.getsockname())
        with suppress(BlockingIOError):
            libc("connect", own.fileno(), address, len(address))
        host, port = own.getsockname()[:2]
        while True:
            accepted, peer = listener.accept()
            with accepted:
                if peer == (_unmapped(host), port):
                    socket.send_fds(channel, [b"C"], [accepted.fileno()])
                    return


def _unmapped(host: str) -> str:
    return host.removeprefix("::ffff:")
