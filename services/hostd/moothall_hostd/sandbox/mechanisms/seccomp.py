"""A system call filter, for the ways out of a sandbox that are not files."""

import errno
import platform
import socket
import struct
from collections.abc import Collection

from moothall.errors import Invalid
from moothall_hostd.sandbox.mechanisms.supervisor.attributes import NUMBERS as ATTRIBUTE_CALLS

_MACHINES = ("x86_64", "aarch64")
# Each pair is for the machines above, in their order.
_AUDIT_ARCH = (0xC000003E, 0xC00000B7)
_SOCKET = (41, 198)
_SOCKETPAIR = (53, 199)
_BIND = (49, 200)
_LISTEN = (50, 201)
_CONNECT = (42, 203)
_SETSOCKOPT = (54, 208)
_PRCTL = (157, 167)
_PRLIMIT = (302, 261)
_SECCOMP = (317, 277)
_FALLOCATE = (285, 47)
_IOCTL = (16, 29)
# With the place of each one's flags.
_SENDS = {"sendto": ((44, 206), 3), "sendmsg": ((46, 211), 2), "sendmmsg": ((307, 269), 3)}
# With the place of each one's process id.
_TAKING_CONTROL = {"ptrace": ((101, 117), 1), "process_vm_writev": ((311, 271), 0)}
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
    # Or it could fill a tmpfs that is mounted nowhere, and so cannot be measured.
    "fsopen": (430, 430),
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
_NEWER_ATTRIBUTE_CALLS = (463, 466, 469)
"""`setxattrat`, `removexattrat` and `file_setattr`, on both machines. Programs do without them."""
_ATTRIBUTE_IOCTLS = (0x40086602, 0x401C5820, 0x40087602, 0x40086604, 0x40806685, 0x800C6613)
"""They set a file's flags or its version, or turn on verity or encryption for it."""

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16
_X32_CALLS = 0x40000000
_SOCKET_TYPE_MASK = 0xF
_MSG_FASTOPEN, _TCP_FASTOPEN_CONNECT = 0x20000000, 30
_NEW_LISTENER, _SET_DUMPABLE = 1 << 3, 4
_PUNCH_HOLE_AND_KEEP_SIZE = 3
_RESERVING_IOCTLS = (0x40305828, 0x4030582A, 0x40305839)
"""FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE."""

IP = (2, 10)
INTERNET = (*IP, 16)
"""IPv4, IPv6, and netlink, by which the C library lists addresses."""


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


_ALLOW = _step(_RETURN, 0x7FFF0000)
_REFUSE = _step(_RETURN, 0x00050000 | errno.EPERM)
_UNSUPPORTED = _step(_RETURN, 0x00050000 | errno.EOPNOTSUPP)
_MISSING = _step(_RETURN, 0x00050000 | errno.ENOSYS)
_IGNORE = _step(_RETURN, 0x00050000)
_NOTIFY = _step(_RETURN, 0x7FC00000)
_KILL = _step(_RETURN, 0x80000000)


def _when(value: int, *steps: bytes) -> bytes:
    body = b"".join(steps)
    return _step(_IF_EQUAL, value, 0, len(body) // len(_ALLOW)) + body


def _when_set(bits: int, verdict: bytes) -> bytes:
    return _step(_IF_ANY_BIT, bits, 0, 1) + verdict


def _argument(place: int, *, high_half: bool = False) -> bytes:
    return _step(_LOAD, _ARGUMENTS + 8 * place + (4 if high_half else 0))


def _machine() -> int:
    if platform.machine() not in _MACHINES:
        raise Invalid(f"there is no system call filter for {platform.machine()}")
    return _MACHINES.index(platform.machine())


def _on_other_processes(machine: int, *, namespaced: bool) -> list[bytes]:
    if namespaced:
        # The first process is bubblewrap's own, and is not under this filter.
        return [
            _when(numbers[machine], _argument(place), _when(1, _REFUSE), _ALLOW)
            for numbers, place in _TAKING_CONTROL.values()
        ]
    # Landlock lets a command set the limits of any of the user's processes, and so end hostd.
    only_reads = _argument(2), _when(0, _argument(2, high_half=True), _when(0, _ALLOW))
    return [_when(_PRLIMIT[machine], _argument(0), _when(0, _ALLOW), *only_reads, _REFUSE)]


def program(families: Collection[int], *, namespaced: bool, unix_datagrams: bool) -> bytes:
    """Classic BPF that allows sockets of these families only.

    A command that is `namespaced` has its own processes and its own System V IPC.
    """
    machine = _machine()
    refused = _ALWAYS_REFUSED if namespaced else _ALWAYS_REFUSED | _IPC
    # A datagram socket can send to any address. A stream must connect first.
    streams = (
        *(_argument(1), _step(_AND, _SOCKET_TYPE_MASK)),
        *(_when(kind, _ALLOW) for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)),
        _REFUSE,
    )
    unix = _when(socket.AF_UNIX, *([_ALLOW] if unix_datagrams else streams))
    allowed = (unix if family == socket.AF_UNIX else _when(family, _ALLOW) for family in families)
    freeing = _when(_PUNCH_HOLE_AND_KEEP_SIZE, _ALLOW)
    reserving = (_when(request, _UNSUPPORTED) for request in _RESERVING_IOCTLS)
    steps = [
        # The 32-bit calls have other numbers, and would pass unseen.
        _step(_LOAD, _ARCH),
        _step(_IF_EQUAL, _AUDIT_ARCH[machine], 1, 0),
        _KILL,
        _step(_LOAD, _NUMBER),
        _step(_IF_AT_LEAST, _X32_CALLS, 0, 1),
        _REFUSE,
        *(_when(numbers[machine], _REFUSE) for numbers in refused.values()),
        *_on_other_processes(machine, namespaced=namespaced),
        _when(_SOCKET[machine], _argument(0), *allowed, _REFUSE),
        _when(_SOCKETPAIR[machine], _argument(0), unix, _REFUSE),
        # These fill a disk faster than any watcher can notice. The C library falls back on writing.
        _when(_FALLOCATE[machine], _argument(1), freeing, _UNSUPPORTED),
        _when(_IOCTL[machine], _argument(1), *reserving, _ALLOW),
        _ALLOW,
    ]
    return b"".join(steps)


def supervised_calls() -> list[int]:
    """The numbers of `seccomp`, `socket`, `bind`, `listen` and `connect`."""
    return [numbers[_machine()] for numbers in (_SECCOMP, _SOCKET, _BIND, _LISTEN, _CONNECT)]


def trapping(*, internet: bool, sockets: bool, attributes: bool) -> bytes:
    """Hands the supervisor the calls on sockets, or on attributes. It goes on top of `program`."""
    machine = _machine()
    seccomp, *socket_calls = supervised_calls()
    trapped = [*(socket_calls if sockets else ()), *(ATTRIBUTE_CALLS if attributes else ())]
    flags = (_when(request, _REFUSE) for request in _ATTRIBUTE_IOCTLS)
    other_ways_to_attributes = [
        *(_when(number, _MISSING) for number in _NEWER_ATTRIBUTE_CALLS),
        _when(_IOCTL[machine], _argument(1), *flags, _ALLOW),
    ]
    # TCP Fast Open connects in the course of a send.
    fast_open = [
        _when(numbers[machine], _argument(flags), _when_set(_MSG_FASTOPEN, _UNSUPPORTED), _ALLOW)
        for numbers, flags in _SENDS.values()
    ]
    deferred = _when(socket.IPPROTO_TCP, _argument(2), _when(_TCP_FASTOPEN_CONNECT, _UNSUPPORTED))
    fast_open.append(_when(_SETSOCKOPT[machine], _argument(1), deferred, _ALLOW))
    steps = [
        _step(_LOAD, _NUMBER),
        *(_when(number, _NOTIFY) for number in trapped),
        # Or the command could kill the supervisor, and answer its own calls.
        _when(seccomp, _argument(1), _when_set(_NEW_LISTENER, _REFUSE), _ALLOW),
        # The supervisor could not read the calls of a process that had hidden its memory.
        _when(_PRCTL[machine], _argument(0), _when(_SET_DUMPABLE, _IGNORE), _ALLOW),
        *([] if internet else fast_open),
        *(other_ways_to_attributes if attributes else []),
        _ALLOW,
    ]
    return b"".join(steps)
