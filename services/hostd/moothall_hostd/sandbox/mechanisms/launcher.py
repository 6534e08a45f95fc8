"""Confines itself, then becomes the command. It runs alone, on the standard library.

Arguments: `keep` or `exec`, the proxy's channel and port, the seccomp filter in hex, Landlock's
handled rights, its scopes, any number of `RIGHTS:PATH`, `--`, and the command.
"""

import ctypes
import os
import signal
import struct
import sys
from contextlib import suppress

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_SET_PDEATHSIG, _SET_SECCOMP, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 1, 22, 36, 38
_FILTER_MODE = 2
_CAPABILITY_VERSION = 0x20080522
_O_PATH = 0o10000000
_CANNOT_START = 126


def _call(function: str, *arguments: int | bytes | None) -> int:
    widened = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")
    return result


_libc = ctypes.CDLL(None, use_errno=True)


def landlock_version() -> int:
    """0 where the kernel lacks Landlock, has it turned off, or a container refuses it."""
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def _restrict_files(handled: int, scopes: int, grants: list[str]) -> None:
    attributes = struct.pack("=QQQ", handled, 0, scopes)
    ruleset = _call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for grant in grants:
        rights, _, path = grant.partition(":")
        try:
            file = os.open(path, _O_PATH | os.O_NOFOLLOW)
        except (FileNotFoundError, PermissionError):
            continue
        rule = struct.pack("=Qi", int(rights), file)
        _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(file)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _restrict_calls(program: bytes) -> None:
    steps = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(steps))
    _call("prctl", _SET_SECCOMP, _FILTER_MODE, header, 0, 0)


def _listen_for_proxy(channel_number: int, port: int) -> None:
    """On the command's own loopback. hostd gets the socket, and takes its connections."""
    import socket  # Here, so that a command with no proxy starts sooner.

    with (
        socket.socket(fileno=channel_number) as channel,
        socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN) as listener,
    ):
        socket.send_fds(channel, [b"L"], [listener.fileno()])


def _exit_as(status: int) -> None:
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _fork_under_keeper() -> None:
    """Returns in a grandchild. The child adopts, and in the end kills, all that it leaves.

    The keeper stands outside the process group, so it outlives a kill of the group and learns
    of that from the death of its parent.
    """
    launcher = os.getpid()
    if keeper := os.fork():
        _exit_as(os.waitpid(keeper, 0)[1])
    group = os.getpgrp()
    awaited = {signal.SIGCHLD, signal.SIGHUP}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    _call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _call("prctl", _SET_PDEATHSIG, signal.SIGHUP, 0, 0, 0)
    os.setpgid(0, 0)
    command = os.fork()
    if not command:
        os.setpgid(0, group)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return
    ended, status = 0, int(signal.SIGKILL)
    while ended != command and os.getppid() == launcher:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if not ended:
            signal.sigwait(awaited)
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _kill_children()
    _exit_as(status)


def _kill_children() -> None:
    # A child's id cannot pass to another process until we have waited for it.
    killed = []
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with suppress(ChildProcessError):
            if not os.waitpid(process, os.WNOHANG)[0]:
                os.kill(process, signal.SIGKILL)
                killed.append(process)
    for process in killed:
        os.waitpid(process, 0)


def _launch(arguments: list[str]) -> None:
    end = arguments.index("--")
    mode, channel, port, program, handled, scopes, *grants = arguments[:end]
    # Python ignores or catches these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    if channel:
        _listen_for_proxy(int(channel), int(port))
    if mode == "keep":
        _fork_under_keeper()
    _call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if int(handled) or int(scopes):
        _restrict_files(int(handled), int(scopes), grants)
    # With root's capabilities a command could read any process's memory, Landlock or not.
    _call("capset", struct.pack("=Ii", _CAPABILITY_VERSION, 0), bytes(24))
    _restrict_calls(bytes.fromhex(program))
    os.execv(arguments[end + 1], arguments[end + 1 :])


if __name__ == "__main__":
    try:
        _launch(sys.argv[1:])
    except OSError as error:
        print(f"The sandbox did not start: {error}", file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
