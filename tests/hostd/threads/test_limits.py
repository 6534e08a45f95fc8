"""Limits on memory, processes and disk. Every hog here stops by itself, well short of harm."""

import os
import shlex
import sys
from pathlib import Path
from secrets import token_hex

import pytest

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall_hostd.config_file import read_config
from moothall_hostd.sandbox.limits import disk, machine
from moothall_hostd.sandbox.limits.settings import GIB, MIB, Limits, LimitSettings
from support.models.scripted import call
from support.proposals import proposal_of
from support.rooms import refusal

SMALL = LimitSettings(memory="64 MiB", processes=24, disk="24 MiB", free_disk="1 MiB")
PYTHON = Path(sys.executable).resolve()
LINGER = "; sleep 5; echo survived"
MECHANISMS = [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]
under_both = pytest.mark.parametrize("mechanism", MECHANISMS)


def python(code):
    return f"{PYTHON} -S -c {shlex.quote('import os, time; ' + code)}"


def fill(path, mebibytes):
    return f"head -c {mebibytes}M /dev/zero > {path}"


class Thread:
    """A guest's thread, which makes one tool call for each prompt."""

    def __init__(self, room, guest):
        self.room, self.guest, self.id = room, guest, None

    async def does(self, tool, **arguments):
        self.room.model.replies = [call(tool, **arguments)]
        if self.id is None:
            self.id = await self.guest.run_thread()
        else:
            await self.guest.run(thread_id=self.id)
        return self.guest.seen("tool.finished")[-1].output

    async def runs(self, command):
        return await self.does("bash", command=command)


@pytest.fixture
def open_thread(open_room):
    async def start(mechanism, limits=SMALL):
        room = await open_room(sandbox_with=mechanism, threads="open", limits=limits)
        return Thread(room, await room.admit())

    return start


@pytest.mark.threat("B14")
@under_both
async def test_too_many_processes_end_one_command_and_no_other(open_thread, mechanism):
    thread = await open_thread(mechanism)
    room, marker = thread.room, f"5.{int(token_hex(4), 16)}"
    waiting = "echo waiting; until [ -e go ]; do sleep 0.05; done; echo went on"
    room.model.scripts["otter"] = [call("bash", command=waiting)]
    other = await room.host.start_thread("otter")
    await room.host.next("tool.output", text="waiting\n")

    # Each leaves the command's session, and loses its parent.
    output = await thread.runs(f"for _ in $(seq 60); do (setsid sleep {marker} &); done{LINGER}")

    assert "It passed the limit of 24 processes and threads" in output
    assert "survived" not in output
    assert "processes and threads" in str(room.model.requests[-1])
    left = [x for x in Path("/proc").glob("*/cmdline") if marker in machine.read(x)]
    assert not left
    (room.folder.path / "copies/threads" / other.thread_id / "tree/go").touch()
    assert "went on" in (await room.host.next("tool.finished", run_id=other.run_id)).output
    assert await thread.runs("nice; cat /proc/self/oom_score_adj") == f"{os.nice(0) + 10}\n1000\n"
    # The kernel's own limit, which binds every user but root.
    most = int(await thread.runs("ulimit -u"))
    assert most == 40 if mechanism == "bubblewrap" else most < machine.tasks() + 2000


@pytest.mark.threat("B14")
@under_both
async def test_memory_counts_wherever_a_command_keeps_it(open_thread, mechanism):
    thread, shared = await open_thread(mechanism), Path("/dev/shm", f"hog-{token_hex(4)}")
    holding = python("held = b'x' * (30 << 20); time.sleep(5)")
    hogs = {
        "spread over processes": f"{holding} & {holding} & {holding}",
        "memfds": python(
            "[os.write(os.memfd_create('x'), bytes(10 << 20)) for _ in range(9)]; time.sleep(5)"
        ),
        "shared memory": "; ".join(
            f"exec {n}>{shared}-{n}; head -c 18M /dev/zero >&{n}" for n in range(3, 8)
        ),
    }
    if mechanism == "bubblewrap":
        hogs["its own /tmp"] = "; ".join(fill(f"/tmp/{n}", 18) for n in range(5))

    for name, hog in hogs.items():
        output = await thread.runs(f"{hog}; sleep 5; echo survived")
        assert "It passed the limit of 64 MiB of memory" in output, name

    assert not list(shared.parent.glob(f"{shared.name}*"))
    # Forks share their pages, and address space that is only reserved is free.
    sharing = python(
        "import mmap; space = mmap.mmap(-1, 1 << 34, mmap.MAP_PRIVATE, 0); "
        "held = b'x' * (25 << 20); os.fork(); os.fork(); time.sleep(0.3)"
    )
    assert await thread.runs(f"{sharing}; echo survived") == "survived\n"


@pytest.mark.threat("B14")
@under_both
async def test_a_thread_over_its_disk_limit_can_only_delete(open_thread, mechanism):
    thread = await open_thread(mechanism)
    over = "of disk, and its limit is 24 MiB"

    assert f"\n{24 * MIB}\n" in await thread.runs(f"{fill('one', 60)}; wc -c < one; rm one")
    reserving = python("os.posix_fallocate(os.open('.', os.O_TMPFILE | os.O_RDWR), 0, 1)")
    assert await thread.runs(f"{reserving} && echo reserved") == "reserved\n"
    assert await thread.runs("touch f; fallocate -n -l 60M f 2>/dev/null; du f") == "0\tf\n"
    unnamed = "; ".join(f"exec {n}>gone; rm gone; head -c 10M /dev/zero >&{n}" for n in (3, 4, 5))
    scratch = "; ".join(fill(f"$TMPDIR/{n}", 18) for n in range(5))
    assert over in await thread.runs(unnamed + LINGER)
    assert "survived" not in await thread.runs(scratch + LINGER)

    output = await thread.runs(
        f"mkdir big; for n in 1 2 3 4; do {fill('big/$n', 10)}; done{LINGER}"
    )
    assert over in output
    assert "survived" not in output
    assert over in await thread.does("write", path="note", content="one more")
    assert "commands can delete files but not write" in await thread.runs("echo more > note")
    assert "The next command can write" in await thread.runs("test ! -s note && rm -r big note")
    assert await thread.runs("echo again > note; cat note") == "again\n"
    # Only root could measure this folder as it is.
    hidden = f"mkdir -m 300 shut; for n in 1 2 3; do {fill('shut/$n', 10)}; done"
    assert over in await thread.runs(hidden)


@pytest.mark.threat("B14")
async def test_file_tools_alone_cannot_pass_the_disk_limit(open_thread):
    thread = await open_thread("landlock", LimitSettings(disk="1 MiB", free_disk="1 MiB"))
    outputs = [await thread.does("write", path=f"{n}", content="word\n" * 60_000) for n in range(4)]
    assert ["its limit is 1 MiB" in each for each in outputs] == [False, False, False, True]


@pytest.mark.threat("B14")
@under_both
async def test_free_space_is_kept_for_the_log(open_thread, mechanism, monkeypatch):
    """The disk is made to look 40 MiB large, and to hold only the thread's `big` files."""
    thread = await open_thread(mechanism, LimitSettings(free_disk="20 MiB"))
    copies = thread.room.folder.path / "copies"

    def free_space(_folder):
        return 40 * MIB - sum(x.stat().st_size for x in copies.glob("threads/*/tree/big*"))

    monkeypatch.setattr(disk, "free_space", free_space)
    kept = "20 MiB is kept for the room"

    output = await thread.runs(f"for n in 1 2; do {fill('big$n', 18)}; done{LINGER}")

    assert kept in output
    assert "survived" not in output
    assert kept in await thread.does("write", path="note", content="one more")
    assert kept in await Thread(thread.room, thread.guest).runs("true")
    assert "The next command can write" in await thread.runs("rm big*")


@pytest.mark.threat("B14")
@under_both
async def test_in_the_main_thread_a_guests_command_is_limited_and_the_hosts_is_not(
    open_thread, mechanism
):
    thread = await open_thread(mechanism)
    room = thread.room
    for member, seconds in ((thread.guest, 5), (room.host, 0.3)):
        hog = python(f"held = b'x' * (90 << 20); time.sleep({seconds})")
        room.model.replies = [call("bash", command=hog)]
        run_id = await member.prompt()
        await room.host.answer()
        await room.host.next("run.finished", run_id=run_id)

    guests, hosts = room.host.seen("tool.finished")
    assert "64 MiB of memory" in guests.output
    assert hosts.outcome == ev.TOOL_OUTCOME_SUCCEEDED


@pytest.mark.threat("B14")
async def test_the_hosts_check_is_limited(open_room):
    check = python("held = b'x' * (90 << 20); time.sleep(5)")
    room = await open_room(threads="open", limits=SMALL, check=check)

    proposal = await proposal_of(room, await room.admit(), "touch new")

    assert not proposal.check.passed
    assert "64 MiB of memory" in proposal.check.output


async def test_a_command_is_killed_when_the_whole_machine_runs_short(open_thread, monkeypatch):
    thread = await open_thread("landlock")
    guest = thread.guest
    for module, name, reading, why in (
        (machine, "memory", lambda: machine.Memory(GIB, available=MIB), "running out of memory"),
        (disk, "free_space", lambda _folder: 0, "Killed. The host's disk has 0 MiB free"),
    ):
        thread.room.model.replies = [call("bash", command=f"echo started{LINGER}")]
        started = await guest.start_thread()
        await guest.next("tool.output", run_id=started.run_id)

        monkeypatch.setattr(module, name, reading)

        await guest.next("run.finished", run_id=started.run_id)
        assert why in guest.seen("tool.finished")[-1].output
    assert (await refusal(guest.call("thread.diff", thread_id=started.thread_id))).reason == (
        "disk_full"
    )


def test_the_defaults_fit_a_container_and_the_config_file_replaces_them(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text(f"{GIB}\n")
    (tmp_path / "memory.stat").write_text(f"anon {500 * MIB}\nfile {GIB}\nshmem {12 * MIB}\n")
    (tmp_path / "pids.max").write_text("400\n")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)

    def limits(table):
        (tmp_path / "config.toml").write_text(f"[limits]\n{table}")
        return Limits.of(read_config(tmp_path, None, None).limits, tmp_path)

    assert machine.memory() == (GIB, 512 * MIB)
    assert (limits("").memory, limits("").processes) == (256 * MIB, 100)
    assert limits('memory = "2 GiB"\ndisk = "500MB"').disk == 500_000_000
    for table, advice in {
        "memory = 4": "a size with its unit",
        'disk = "4096"': "a size with its unit",
        'disk = "lots"': "'limits', 'disk'",
        'disk = "1,5 GB"': "a size with its unit",
        'disk = "1 GB 500 MB"': "a size with its unit",
        'check = "make test"': "Move it above the heading",
        "processes = 0": "greater than or equal to 16",
        "cpu = 1": "There are: memory, processes, disk, free_disk",
    }.items():
        with pytest.raises(Invalid, match=advice):
            limits(table)
