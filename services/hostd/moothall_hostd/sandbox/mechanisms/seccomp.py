"""A system call filter, for the ways out of a sandbox that are not files."""

import errno
import platform
import socket
import struct
from collections.abc import Collection

from moothall.errors import Invalid

_MACHINES = ("x86_64", "aarch64")
# Each pair is for the machines above, in their order.
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_SOCKET = (41, 198)
_SOCKETPAIR = (53, 199)
_ALWAYS_REFUSED = {
    "io_uring_setup": (425, 425),  # Its requests make sockets without passing this filter.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # In a namespace of its own, a command could shed the mounts that keep files in their places.
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "move_mount": (429, 429),
}
_IPC = {
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_X32_CALLS = 0x40000000
_SOCKET_TYPE_MASK = 0xF

INTERNET = (2, 10, 16)
"""IPv4, IPv6, and netlink, by which the C library lists addresses."""


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


_ALLOW = _step(_RETURN, 0x7FFF0000)
_REFUSE = _step(_RETURN, 0x00050000 | errno.EPERM)
_KILL = _step(_RETURN, 0x80000000)


def _when(value: int, *steps: bytes) -> bytes:
    body = b"".join(steps)
    return _step(_IF_EQUAL, value, 0, len(body) // len(_ALLOW)) + body


def program(families: Collection[int], *, ipc: bool) -> bytes:
    """Classic BPF that allows sockets of these families only, and System V IPC if `ipc`."""
    if platform.machine() not in _MACHINES:
        raise Invalid(f"there is no system call filter for {platform.machine()}")
    machine = _MACHINES.index(platform.machine())
    refused = _ALWAYS_REFUSED if ipc else _ALWAYS_REFUSED | _IPC
    allowed_family = b"".join(_when(family, _ALLOW) for family in families)
    family = _step(_LOAD, _FIRST_ARGUMENT) + allowed_family
    # A pair of datagram sockets can send to any address. A pair of streams cannot.
    connected_pair = _when(
        socket.AF_UNIX,
        _step(_LOAD, _SECOND_ARGUMENT),
        _step(_AND, _SOCKET_TYPE_MASK),
        _when(socket.SOCK_STREAM, _ALLOW),
        _when(socket.SOCK_SEQPACKET, _ALLOW),
    )
    steps = [
        # The 32-bit calls have other numbers, and would pass unseen.
        _step(_LOAD, _ARCH),
        _step(_IF_EQUAL, _AUDIT_ARCH[machine], 1, 0),
        _KILL,
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32_CALLS, 0, 1),
        _REFUSE,
        *(_when(numbers[machine], _REFUSE) for numbers in refused.values()),
        _when(_SOCKET[machine], family, _REFUSE),
        _when(_SOCKETPAIR[machine], family, connected_pair, _REFUSE),
        _ALLOW,
    ]
    return b"".join(steps)
