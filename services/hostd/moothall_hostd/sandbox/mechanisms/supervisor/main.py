"""Starts the command under the filter, and ends as the command does.

Arguments: the filter in hex, one for where that cannot be used, the numbers of `seccomp` and of the
four calls, `internet` or `loopback`, the proxy's channel and port, the folders in which the command
may change files' attributes, `--`, and the command.
"""

import ctypes
import os
import resource
import signal
import socket
import struct
import sys
import threading
from contextlib import suppress

from moothall_hostd.sandbox.mechanisms.supervisor.answers import Supervisor
from moothall_hostd.sandbox.mechanisms.supervisor.attributes import Attributes
from moothall_hostd.sandbox.mechanisms.supervisor.calls import libc

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_YAMA_ADMIN_ONLY = 2
_CANNOT_START = 126


def _install(seccomp: int, program: str, flags: int) -> int:
    steps = ctypes.create_string_buffer(bytes.fromhex(program))
    header = struct.pack("HP", len(steps) // 8, ctypes.addressof(steps))
    return libc("syscall", seccomp, _SET_FILTER, flags, header)


def _may_read_memory() -> bool:
    with suppress(OSError), open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
        return int(scope.read()) < _YAMA_ADMIN_ONLY
    return True


def _confine(seccomp: int, trapping: str, refusing: str, parent: socket.socket) -> None:
    """Linux before 5.19 has no such listener, and a process can be under only one."""
    with suppress(OSError):
        if _may_read_memory():
            listener = _install(seccomp, trapping, _NEW_LISTENER | _WAIT_KILLABLE)
            socket.send_fds(parent, [b"."], [listener])
            return
    _install(seccomp, refusing, 0)


def _supervise(arguments: list[str]) -> None:
    end = arguments.index("--")
    trapping, refusing, calls, reach, channel_number, proxy_port, *writable = arguments[:end]
    command = arguments[end + 1 :]
    seccomp, *numbers = map(int, calls.split(","))
    channel = socket.socket(fileno=int(channel_number)) if channel_number else None
    if channel:
        channel.set_inheritable(False)
    # The command must not trace us. We must stay its ancestor, or Yama would hide its memory.
    libc("prctl", _SET_DUMPABLE, 0, 0, 0, 0)
    libc("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ours, theirs = socket.socketpair()
    if not (child := os.fork()):
        _confine(seccomp, trapping, refusing, theirs)
        # Python ignores or catches these, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.execv(command[0], command)
    theirs.close()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    internet = reach == "internet"
    supervisor = Supervisor(internet=internet, channel=channel, proxy_port=int(proxy_port))
    for listener in socket.recv_fds(ours, 1, 1)[1]:
        served = (listener, numbers, Attributes(writable))
        threading.Thread(target=supervisor.serve, args=served, daemon=True).start()
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


def main() -> None:
    try:
        _supervise(sys.argv[1:])
    except OSError as error:
        print(f"The sandbox did not start: {error}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
