"""An abort, or the room's closing, can come at any step of a child process's life."""

import asyncio
import os
import subprocess

import pytest

from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.sandbox.confinement import Unconfined
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.mcp.entry import ServerEntry
from moothall_hostd.tools.mcp.transports import StderrTail, over_stdio
from moothall_hostd.tools.plan import Permit
from moothall_hostd.tools.shell.bash import _Exit, bash
from moothall_hostd.workspace.paths import Workspace
from support.rooms import PATIENCE

STEPS = range(6)


def cancel_after(steps, task):
    if steps:
        asyncio.get_running_loop().call_soon(cancel_after, steps - 1, task)
    else:
        task.cancel()


async def run_command(command, workspace, home):
    context = ToolContext.of(Workspace(workspace, home), Redactor(), Unconfined())
    await bash(context, command, 600, False).run(Permit())
    await asyncio.Event().wait()


async def run_server(command, workspace, _home):
    entry = ServerEntry(command="sh", args=("-c", command))
    last_words = StderrTail(Redactor().stream(), lambda: None)
    async with over_stdio(entry, workspace, os.defpath, last_words):
        await asyncio.Event().wait()


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("run", [run_command, run_server])
async def test_what_is_stopped_as_it_starts_ends_with_its_children(
    run, steps, workspace, home, monkeypatch
):
    os.mkfifo(workspace / "held")
    held = []

    class Slow(subprocess.Popen):
        """As on a busy machine, the process has a child before hostd takes its next step."""

        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            held.append((workspace / "held").open())
            cancel_after(steps, task)

    monkeypatch.setattr(subprocess, "Popen", Slow)
    task = asyncio.create_task(run("sleep 60 3> held & cat", workspace, home))
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled()
    with held[0] as pipe:
        # It reads as ended only when no process holds it open.
        assert await asyncio.wait_for(asyncio.to_thread(pipe.read), PATIENCE) == ""


@pytest.mark.parametrize("steps", STEPS)
async def test_a_stop_is_not_lost_as_a_command_ends(steps, workspace, home, monkeypatch):
    def process_exited(end):
        end.exited.set()
        cancel_after(steps, task)

    monkeypatch.setattr(_Exit, "process_exited", process_exited)
    task = asyncio.create_task(run_command("true", workspace, home))
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled()
