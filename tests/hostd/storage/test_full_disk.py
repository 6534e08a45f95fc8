"""The host's home is a small disk of its own, which fills up under a real hostd."""

import asyncio
import errno
import json
import os
from pathlib import Path

import pytest

from support.clients.hosts import finished, hosting, using
from support.clients.programs import MOOTHALL, Program
from support.models.scripted import call

pytestmark = pytest.mark.needs("bwrap", "nsenter")
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)


class Disk:
    """A tmpfs, in a mount namespace that lasts as long as the test."""

    async def mount(self, stack, home, workspace):
        self._stack, self._home, self._workspace = stack, home, workspace
        home.mkdir()
        mounts = ["--dev-bind", "/", "/", "--size", str(4 << 20), "--tmpfs", home]
        holder = await asyncio.create_subprocess_exec(
            "bwrap", "--unshare-user", *mounts, "sh", "-c", "echo $$; exec cat", **PIPES
        )
        stack.push_async_callback(Program(holder).quit)
        self._pid = int(await Program(holder).expect("\n"))
        self.path = Path(f"/proc/{self._pid}/root{home}")
        return self

    async def moothall(self, *arguments):
        enter = ["nsenter", f"--target={self._pid}", "-U", "-m", "--preserve-credentials"]
        process = await asyncio.create_subprocess_exec(
            *enter,
            *("env", f"--chdir={self._workspace}"),
            MOOTHALL,
            *map(str, arguments),
            env=os.environ | {"MOOTHALL_HOME": str(self._home)},
            **PIPES,
        )
        self._stack.push_async_callback((program := Program(process)).stop)
        return program

    def fill(self, leaving=0):
        with (self.path / "ballast").open("wb", buffering=0) as ballast:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                while True:
                    ballast.write(bytes(1 << 16))
            ballast.truncate(ballast.tell() - leaving)

    def free(self):
        (self.path / "ballast").unlink()


@pytest.fixture
async def disk(stack, tmp_path, workspace):
    return await Disk().mount(stack, tmp_path / "small", workspace)


def said(lines):
    return [line["data"]["text"] for line in lines if line.get("event") == "chat.posted"]


async def stored_chat(disk, room):
    shown = await finished(disk.moothall, "audit", "show", room, "--events")
    return said(map(json.loads, shown.out.splitlines()))


async def test_a_room_stops_with_all_that_it_acknowledged_and_resumes_when_there_is_space(
    disk, moothall, start_model
):
    host = await hosting(disk.moothall, *using(await start_model()))
    guest = await moothall("join", host.link, "--name", "gus", "--json")
    knock = await host.event("join.requested")
    await host.call("join.decide", request_id=knock["request_id"], allow=True)
    await guest.event("room.joined")

    disk.fill(leaving=100 << 10)
    acknowledged = []
    for number in range(50):
        if "error" in (reply := await guest.call("chat.post", text=f"line {number}")):
            break
        acknowledged.append(f"line {number}")
    assert acknowledged
    assert reply["error"]["reason"] == "log_failed"
    assert "disk is full" in reply["error"]["message"]
    await guest.event("connection.lost")
    assert await host.exit_status() == 1
    assert "free space and resume" in host.out + host.err

    disk.fill()
    assert await stored_chat(disk, host.room) == said(guest.lines) == acknowledged
    early = await finished(disk.moothall, "hostd", "--resume", host.room, status=1)
    assert "space" in early.err
    assert "Link" not in early.out

    disk.free()
    assert (await hosting(disk.moothall, "--resume", host.room)).link == host.link
    await guest.event("connection.restored")
    assert "output" in await guest.call("chat.post", text="back")
    assert await stored_chat(disk, host.room) == [*acknowledged, "back"]


async def test_an_approval_that_cannot_be_stored_runs_nothing(disk, start_model, workspace):
    model = await start_model(call("write", path="made", content="x"))
    host = await hosting(disk.moothall, *using(model))
    await host.call("prompt.submit", text="go on")
    card = await host.event("approval.requested")
    disk.fill()
    reply = await host.call(
        "approval.decide", approval_id=card["approval_id"], choice="CHOICE_ONCE"
    )
    assert reply["error"]["reason"] == "log_failed"
    assert await host.exit_status() == 1

    disk.free()
    host = await hosting(disk.moothall, "--resume", host.room)
    assert (await host.event("approval.decided"))["answer"] == "ANSWER_WITHDRAWN"
    assert (await host.event("run.finished"))["outcome"] == "RUN_OUTCOME_INTERRUPTED"
    assert list(workspace.iterdir()) == []


async def test_a_closed_room_is_read_on_a_full_disk_and_no_half_room_is_made(
    disk, start_model, tmp_path
):
    flags = using(await start_model())
    host = await hosting(disk.moothall, *flags)
    await host.call("chat.post", text="kept")
    assert await host.quit() == 0

    disk.fill()
    await finished(disk.moothall, "rooms", "export", host.room, "--output", tmp_path / "room.md")
    assert "kept" in (tmp_path / "room.md").read_text()
    for command in (("rooms", "fork", host.room), ("hostd", *flags)):
        assert "space" in (await finished(disk.moothall, *command, status=1)).err
    assert sorted(each.name for each in disk.path.iterdir()) == ["ballast", "rooms"]
    assert [each.name for each in (disk.path / "rooms").iterdir()] == [host.room]
