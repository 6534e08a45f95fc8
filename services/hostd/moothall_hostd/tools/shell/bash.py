"""`bash`: one command, with no input, no terminal and none of the host's keys."""

import asyncio
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, nullcontext, suppress
from dataclasses import replace
from io import FileIO
from typing import NamedTuple

from moothall.errors import MoothallError
from moothall_hostd.errors import ToolError
from moothall_hostd.policy.actions import Command
from moothall_hostd.policy.shell.judge import WHOLE_COMMAND, arguments
from moothall_hostd.redaction.environment import command_environment
from moothall_hostd.redaction.finders.finder import MARK
from moothall_hostd.sandbox.confinement import Confinement
from moothall_hostd.sandbox.copy.placement import as_if_in_workspace
from moothall_hostd.sandbox.limits.watcher import Watcher
from moothall_hostd.sandbox.network.gate import Gate
from moothall_hostd.sandbox.network.link import ProxyLink
from moothall_hostd.sandbox.network.proxy import Proxy
from moothall_hostd.sandbox.view import Secrecy
from moothall_hostd.spawning import uninterrupted
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Permit, Plan, Result
from moothall_hostd.tools.shell.exposure import exposure
from moothall_hostd.tools.shell.output import Output
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.secret_scan import ScanResult

# Starts a watchdog that kills the group when standard input ends, as it does if hostd is killed.
_WITH_WATCHDOG = (
    'exec 3<&0 </dev/null; ({ read -r _ <&3; kill -KILL 0; } >/dev/null 2>&1 &); exec "$@" 3<&-'
)
_LAST_OUTPUT_SECONDS = 0.2
_TICK_SECONDS = 0.2
# A tick that ends this much too late means that hostd was not running.
_ASLEEP_SECONDS = 0.8


class _Launch(NamedTuple):
    """What a command runs inside."""

    confinement: Confinement
    watcher: Watcher | None = None
    """Set if it has limits on its memory, processes and disk."""


class _Exit(asyncio.SubprocessProtocol):
    """Says when a process has exited."""

    def __init__(self) -> None:
        self.exited = asyncio.Event()

    def process_exited(self) -> None:
        self.exited.set()


def bash(context: ToolContext, command: str, timeout_seconds: int, wants_network: bool) -> Plan:
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if mark := MARK.search(command):
        raise ToolError(f"Not run: {mark[0]} stands for a secret, and is not its value.")
    workspace, found = context.workspace, context.scan.latest

    async def run(permit: Permit) -> Result:
        return await run_command(context, command, permit, timeout_seconds)

    action = command_action(workspace, command, lambda: found)
    return Plan(replace(action, wants_network=wants_network), run)


async def run_command(context: ToolContext, command: str, permit: Permit, seconds: int) -> Result:
    """Run a command that has been allowed. Raises `ToolError` if it cannot be started."""
    proxy = _proxy_for(context, permit)
    async with (
        proxy.serving() if proxy else nullcontext() as link,
        _confined(context, permit, link) as launch,
    ):
        output = Output(context.output_masker.stream(), permit.on_output)
        if redirect := launch.confinement.redirect:
            command = redirect.command(command)
        result = await _run(context.workspace, command, launch, output, seconds, permit.gate)
    if redirect:
        result = replace(result, output=as_if_in_workspace(result.output, redirect))
    notes = [note for part in (*launch, proxy) if part for note in part.notes]
    return replace(result, output="\n".join([result.output, *(f"[{note}]" for note in notes)]))


def command_action(workspace: Workspace, command: str, scan: Callable[[], ScanResult]) -> Command:
    """With what the rules cannot tell from a name: where links lead, and what the host protects."""
    doubts = {}
    for argument in arguments(command):
        try:
            if argument != os.devnull:
                workspace.resolve(argument)
        except ToolError as error:
            doubts[argument] = f"{str(error).rpartition('. ')[0]}."
    if reason := exposure(workspace, command, scan):
        doubts[WHOLE_COMMAND] = reason
    return Command(command, root=str(workspace.origin), doubts=doubts)


def _proxy_for(context: ToolContext, permit: Permit) -> Proxy | None:
    if not (context.network and permit.sandboxed) or permit.network:
        return None
    return Proxy(permit.gate or Gate(context.network.project), context.network.dialer)


@asynccontextmanager
async def _confined(
    context: ToolContext, permit: Permit, link: ProxyLink | None
) -> AsyncIterator[_Launch]:
    environment = command_environment(os.environ, offline=permit.sandboxed and not permit.network)
    if not permit.sandboxed:
        yield _Launch(Confinement([], environment))
        return

    def enter() -> _Launch:
        masked = context.hidden_from_commands()
        secrecy = Secrecy(context.workspace.tainted, context.workspace.closed_paths())
        try:
            confinement = stack.enter_context(
                context.sandbox.confine(
                    network=permit.network,
                    masked=masked,
                    environment=environment,
                    proxy=link,
                    secrecy=secrecy,
                )
            )
        except MoothallError as error:
            raise ToolError(f"Not run. {error.message}") from None
        if not (context.limiter and (context.copy or permit.limited)):
            return _Launch(confinement)
        watcher = context.limiter.watcher(context.copy, context.workspace.root, confinement.scratch)
        stack.callback(watcher.close)
        prefix = watcher.around(context.sandbox.name, confinement.prefix)
        return _Launch(replace(confinement, prefix=prefix), watcher)

    # One thread, so that leaving follows entering even if the run is aborted between them.
    stack, thread = ExitStack(), ThreadPoolExecutor(1)
    try:
        yield await asyncio.wrap_future(thread.submit(enter))
    finally:
        leaving = thread.submit(stack.close)
        thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(leaving))


@asynccontextmanager
async def _process(
    workspace: Workspace, command: str, launch: _Launch, output: Output
) -> AsyncIterator[tuple[asyncio.SubprocessTransport, _Exit]]:
    confinement, watcher = launch
    loop = asyncio.get_running_loop()
    # uvloop's own "pipes" are sockets, which a command cannot open as /dev/stdout or /dev/stderr.
    read_end, write_end = os.pipe()
    with FileIO(write_end, "w") as writing, FileIO(read_end) as reading:
        reader, _ = await loop.connect_read_pipe(lambda: output, reading)
        with closing(reader):
            process, end = await loop.subprocess_exec(
                _Exit,
                # Bash reads ~/.bashrc even for -c, if its input is a socket or it is under SSH.
                *("bash", "--norc", "-c", _WITH_WATCHDOG, "moothall"),
                *(*confinement.prefix, "bash", "-c", command),
                stdin=subprocess.PIPE,
                stdout=writing,
                stderr=writing,
                cwd=workspace.root,
                env=confinement.environment,
                pass_fds=confinement.pass_fds,
                start_new_session=True,
            )
            try:
                writing.close()
                if watcher:
                    watcher.start(process.get_pid())
                yield process, end
            finally:
                if watcher:
                    watcher.stop()
                _kill_group(process.get_pid())
                process.close()


async def _run(
    workspace: Workspace,
    command: str,
    launch: _Launch,
    output: Output,
    seconds: int,
    gate: Gate | None,
) -> Result:
    try:
        async with uninterrupted(_process(workspace, command, launch, output)) as (process, end):
            await _wait_while_awake(end.exited, seconds, gate)
            status = process.get_returncode()
            _kill_group(process.get_pid())
            # A child that left the group may hold the pipe open for ever.
            await _wait_while_awake(output.ended, _LAST_OUTPUT_SECONDS)
            printed = output.finish()
    finally:
        output.live.stop()
    if launch.watcher and launch.watcher.exceeded:
        ending = f"Killed. {launch.watcher.exceeded}"
    elif status == 0:
        return Result(printed or "[It printed nothing.]")
    else:
        ending = f"Stopped after {seconds} s." if status is None else f"Exit status {status}."
    return Result(f"{printed.rstrip()}\n[{ending}]".lstrip("\n"), failed=True)


async def _wait_while_awake(event: asyncio.Event, seconds: float, gate: Gate | None = None) -> None:
    """Wait for the event, or for that long. Time in which hostd did not run is not counted.

    After a sleep or a suspension, a single timer would fire before the command's end is noticed.
    Nor is time counted in which the gate waits for the host.
    """
    loop = asyncio.get_running_loop()
    while seconds > 0 and not event.is_set():
        began = loop.time()
        with suppress(TimeoutError):
            async with asyncio.timeout(_TICK_SECONDS):
                await event.wait()
        passed = loop.time() - began
        if passed < _TICK_SECONDS + _ASLEEP_SECONDS and not (gate and gate.is_waiting):
            seconds -= passed


def _kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
