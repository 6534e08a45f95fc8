"""A tainted run's commands, in the real sandboxes. The other modules here test each one."""

import asyncio
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall_hostd.sandbox.mechanisms.kernel import Kernel
from support.models.scripted import call
from support.rooms import refusal

pytestmark = pytest.mark.threat("B3")
each_mechanism = pytest.mark.parametrize(
    "mechanism", [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]
)


@pytest.fixture(autouse=True)
def python_on_path(monkeypatch):
    """A sandbox opens the toolchains on PATH, and no others."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


def connecting(family, address):
    code = f"import socket; socket.socket(socket.{family}).connect({address!r})"
    return shlex.join([sys.executable, "-c", code])


async def succeeds(room, guest, command, **answer):
    room.model.replies += [call("bash", command=command), ""]
    await guest.prompt()
    await room.host.answer(**answer)
    await room.host.next("run.finished")
    return room.host.seen("tool.finished")[-1].outcome == ev.TOOL_OUTCOME_SUCCEEDED


@each_mechanism
async def test_a_guests_command_works_inside_and_reaches_nothing_else(
    open_room, mechanism, workspace, tmp_path, user
):
    (user / ".ssh/id_rsa").write_text("key")
    room = await open_room(sandbox_with=mechanism)
    guest = await room.admit()

    assert await succeeds(room, guest, 'echo a > made && echo b > "$TMPDIR/x" && git --version')
    assert (workspace / "made").read_text() == "a\n"
    assert mechanism in room.host.seen("approval.requested")[0].reach
    assert await succeeds(room, guest, f"{sys.executable} -c 'import socket'")
    for attempt in (
        f"cat {user}/.ssh/id_rsa",
        f"cat {room.ready.token_file}",
        connecting("AF_UNIX", room.ready.socket),
    ):
        assert not await succeeds(room, guest, attempt), attempt
        assert not await succeeds(room, guest, attempt, network=True), attempt
    await succeeds(room, guest, "touch ../escaped")
    assert not (tmp_path / "escaped").exists()


@each_mechanism
async def test_only_the_card_grants_the_network_and_for_one_call(open_room, mechanism):
    room = await open_room(sandbox_with=mechanism)
    guest = await room.admit()
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = connecting("AF_INET", server.getsockname())
        reached = [await succeeds(room, guest, command, network=x) for x in (False, True, False)]
    assert reached == [False, True, False]
    assert "sandbox" in room.model.told()[0]


@each_mechanism
async def test_a_protected_file_is_masked(open_room, mechanism, workspace):
    (workspace / ".env").write_text("COLOUR=mauve\n")
    room = await open_room(sandbox_with=mechanism)
    await succeeds(room, await room.admit(), "cat .env")
    assert "mauve" not in room.model.told()[0]
    assert "cat: .env:" in room.model.told()[0]


@pytest.mark.needs("bwrap", "git")
async def test_a_guests_git_shows_no_credential_and_the_room_hears_what_was_set_aside(
    open_room, workspace
):
    setup = "git init -q && git config sendemail.smtpPass mauve"
    subprocess.run(setup, shell=True, cwd=workspace, check=True)
    room = await open_room(sandbox_with="bubblewrap")
    command = "rev .git/config && git init -q sub && git -C sub config core.pager planted"
    assert await succeeds(room, await room.admit(), command)
    (told,) = room.model.told()
    assert ("]eroc[" in told, "evuam" in told) == (True, False)
    assert "Set aside: sub/.git/config.disabled-" in told


async def test_with_no_sandbox_the_card_says_so(open_room):
    room = await open_room(sandbox_with="none", model=[call("bash", command="true")])
    await (await room.admit()).prompt()
    assert "no sandbox" in (await room.host.next("approval.requested")).warnings[0]


async def test_where_no_sandbox_works_a_command_that_needs_one_is_refused_with_no_card(
    open_room, workspace, tmp_path, monkeypatch
):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (tmp_path / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    monkeypatch.setattr(Kernel, "running", lambda: Kernel(0))
    model = [call("bash", command="touch own"), "", call("bash", command="touch guests"), ""]
    room = await open_room(mode="auto", model=model)
    assert "bwrap: No permissions" in room.ready.sandbox_warning
    await room.host.run()
    await (await room.admit()).run()
    assert [path.name for path in workspace.iterdir()] == ["own"]
    assert not room.host.seen("approval.requested")
    refused = room.host.seen("tool.finished")[-1]
    assert refused.outcome == ev.TOOL_OUTCOME_REFUSED
    assert "--sandbox-with none" in refused.output


async def test_a_command_that_ends_while_hostd_is_suspended_gives_its_true_result(
    moothall, start_model, workspace
):
    os.mkfifo(workspace / "held")
    # It prints more than a pipe holds, so it cannot be gone before hostd is back.
    command = "{ echo begun >&2; sleep 2.5; } > held; seq 50000"
    model = await start_model(call("bash", command=command, timeout_seconds=2), "")
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai"), "--mode", "auto")
    host = await moothall("host", "--json", *flags)
    hostd = (await host.event("room.ready"))["pid"]
    await host.call("prompt.submit", text="go on")
    with await asyncio.to_thread((workspace / "held").open) as held:
        await host.event("tool.output")
        os.kill(hostd, signal.SIGSTOP)
        try:
            await asyncio.to_thread(held.read)
        finally:
            os.kill(hostd, signal.SIGCONT)
    finished = await host.event("tool.finished")
    assert finished["outcome"] == "TOOL_OUTCOME_SUCCEEDED"
    assert finished["output"].endswith("\n50000\n")


@pytest.mark.parametrize("sandbox", ["tainted", "always"])
async def test_the_hosts_own_commands_are_sandboxed_by_a_setting(open_room, sandbox, tmp_path):
    room = await open_room(mode="auto", sandbox=sandbox, model=[call("bash", command="touch ../x")])
    await room.host.run()
    assert (tmp_path / "x").exists() == (sandbox == "tainted")


async def test_a_sandboxed_command_that_wants_the_network_asks_even_in_auto_mode(open_room):
    model = [call("bash", command="true", network=True)]
    room = await open_room(mode="auto", allow=["true"], sandbox="always", model=model)
    await room.host.prompt()
    card = await room.host.next("approval.requested")
    assert card.wants_network
    assert ev.CHOICE_ALWAYS not in card.choices
    muddled = {"approval_id": "a1", "choice": "CHOICE_REJECT", "network": True}
    assert isinstance(await refusal(room.host.call("approval.decide", muddled)), Invalid)


@each_mechanism
async def test_output_is_live_and_an_abort_leaves_the_room_usable(open_room, mechanism):
    model = [call("bash", command="echo begun; sleep 600")]
    room = await open_room(sandbox_with=mechanism, model=model)
    guest = await room.admit()
    await guest.prompt()
    await room.host.answer()
    assert (await guest.next("tool.output")).text == "begun\n"
    await guest.call("run.abort")
    await room.host.next("run.finished")
    assert await succeeds(room, guest, "true")
