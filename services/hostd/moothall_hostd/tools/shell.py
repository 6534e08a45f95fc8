"""`bash`: one command, with no input, no terminal and none of the host's keys."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress

from moothall.v1 import events_pb2 as ev
from moothall_hostd.secrecy.environment import command_environment
from moothall_hostd.tools.plan import MAX_OUTPUT_CHARACTERS, Plan, Result, ToolError
from moothall_hostd.tools.workspace import Workspace

# Starts a watchdog that kills the group when standard input ends, as it does if hostd is killed.
_TETHERED = (
    "exec 3<&0 </dev/null; ({ read -r <&3; kill -KILL 0; } >/dev/null 2>&1 &); "
    'exec bash -c "$0" 3<&-'
)
_KEPT_BYTES = MAX_OUTPUT_CHARACTERS // 2
_LAST_OUTPUT_SECONDS = 0.2


def bash(workspace: Workspace, command: str, timeout_seconds: int = 120) -> Plan:
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    shown = ev.ApprovalRequested(command=command)
    return Plan(command, lambda: _run(workspace, command, timeout_seconds), shown)


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start and the end of what a command prints, however much that is."""

    def __init__(self) -> None:
        self.exited = asyncio.Event()
        self.ended = asyncio.Event()
        self._start = self._end = b""
        self._total = 0

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        self._total += len(data)
        room = _KEPT_BYTES - len(self._start)
        self._start += data[:room]
        self._end = (self._end + data[room:])[-_KEPT_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.ended.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        dropped = self._total - len(self._start) - len(self._end)
        gap = f"\n[{dropped:,} bytes left out]\n".encode() if dropped else b""
        return (self._start + gap + self._end).decode(errors="replace").replace("\0", "\ufffd")


async def _run(workspace: Workspace, command: str, seconds: int) -> Result:
    process, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *("bash", "-c", _TETHERED, command),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=workspace.root,
        env=command_environment(os.environ),
        start_new_session=True,
    )
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(output.exited.wait(), seconds)
        status = process.get_returncode()
        _kill_group(process.get_pid())
        # A child that left the group may hold the pipe open for ever.
        with suppress(TimeoutError):
            await asyncio.wait_for(output.ended.wait(), _LAST_OUTPUT_SECONDS)
    finally:
        _kill_group(process.get_pid())
        process.close()
    if status == 0:
        return Result(output.text() or "[It printed nothing.]")
    ending = f"Stopped after {seconds} s" if status is None else f"Exit status {status}"
    return Result(f"{output.text().rstrip()}\n[{ending}.]".lstrip("\n"), failed=True)


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
