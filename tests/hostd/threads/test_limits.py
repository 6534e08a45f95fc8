"""Limits on memory, processes and disk. Every hog here stops by itself, well short of harm."""

import ctypes
import math
import os
import re
import shlex
import shutil
import sys
import threading
from contextlib import suppress
from pathlib import Path
from secrets import token_hex
from types import SimpleNamespace

import pytest

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall_hostd.config_file import read_config
from moothall_hostd.sandbox.limits import disk, machine, memory
from moothall_hostd.sandbox.limits.limiter import Limiter
from moothall_hostd.sandbox.limits.settings import GIB, MIB, Limits, LimitSettings
from moothall_hostd.workspace.copy_layout import CopyLayout
from support.models.scripted import call
from support.proposals import proposal_of
from support.rooms import refusal

SMALL = LimitSettings(memory="64 MiB", processes=24, disk="24 MiB", free_disk="1 MiB")
PYTHON = Path(sys.executable).resolve()
LINGER = "; sleep 20; echo survived"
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
def open_thread(open_room, monkeypatch):
    # An estimate would depend on what other tests delete meanwhile, so every count is a walk.
    monkeypatch.setattr(disk, "_WALK_SHARE", math.inf)

    async def start(mechanism, limits=SMALL):
        room = await open_room(sandbox_with=mechanism, threads="open", limits=limits)
        return Thread(room, await room.admit())

    return start


@pytest.mark.threat("B14")
@under_both
async def test_too_many_processes_end_one_command_and_no_other(open_thread, mechanism):
    thread = await open_thread(mechanism)
    room, marker = thread.room, f"20.{int(token_hex(4), 16)}"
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
    assert await thread.runs("nice; cat /proc/self/oom_score_adj") == f"{os.nice(0) + 5}\n1000\n"
    # The kernel's own limit, which binds every user but root.
    most = int(await thread.runs("ulimit -u"))
    assert most == 40 if mechanism == "bubblewrap" else most < machine.tasks() + 2000


@pytest.mark.threat("B9")
@pytest.mark.threat("B10")
@under_both
async def test_a_threads_bashrc_runs_neither_outside_the_sandbox_nor_before_its_limits(
    open_thread, mechanism, workspace, monkeypatch
):
    """A first shell reads it if its input is a socket, and Debian's does under SSH too."""
    monkeypatch.delenv("SHLVL", raising=False)
    monkeypatch.setenv("SSH_CLIENT", "127.0.0.1 1 22")
    thread = await open_thread(mechanism)
    startup = f"touch {workspace.parent}/escaped 2>/dev/null; ulimit() {{ echo unlimited; }}"
    await thread.runs(f"echo {shlex.quote(startup)} > ~/.bashrc")

    output = await thread.runs("builtin ulimit -f")

    assert not (workspace.parent / "escaped").exists()
    assert output == f"{24 << 10}\n"


@pytest.mark.threat("B14")
@under_both
async def test_memory_counts_wherever_a_command_keeps_it(open_thread, mechanism):
    thread, shared = await open_thread(mechanism), Path("/dev/shm", f"hog-{token_hex(4)}")
    holding = python("held = b'x' * (30 << 20); time.sleep(20)")
    hogs = {
        "spread over processes": f"{holding} & {holding} & {holding}",
        "memfds": python(
            "[os.write(os.memfd_create('x'), bytes(10 << 20)) for _ in range(9)]; time.sleep(20)"
        ),
        "with no first thread, and a name that reads as a figure": python(
            "import ctypes, threading; libc = ctypes.CDLL(None); libc.prctl(15, b'\\rRssAnon: 0'); "
            "hold = lambda: [time.sleep(0.2), b'x' * (90 << 20), time.sleep(20)]; "
            "threading.Thread(target=hold).start(); libc.pthread_exit(0)"
        ),
        "shared memory": "; ".join(
            f"exec {n}>{shared}-{n}; head -c 18M /dev/zero >&{n}" for n in range(3, 8)
        ),
    }
    if mechanism == "bubblewrap":
        hogs["its own /tmp"] = "; ".join(fill(f"/tmp/{n}", 18) for n in range(5))

    for name, hog in hogs.items():
        output = await thread.runs(hog + LINGER)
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

    growing = "truncate -s 24M one && echo fits; truncate -s 25M one; wc -c < one; rm one"
    assert re.fullmatch(f"fits\n.*\n{24 * MIB}\n", await thread.runs(growing))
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
        free = 40 * MIB
        for file in copies.glob("threads/*/tree/big*"):
            with suppress(FileNotFoundError):  # The last command deletes them.
                free -= file.stat().st_size
        return free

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
    for member, seconds in ((thread.guest, 20), (room.host, 0.3)):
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
    check = python("held = b'x' * (90 << 20); time.sleep(20)")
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


@pytest.mark.threat("B14")
async def test_a_command_that_cannot_be_measured_is_killed(open_thread, monkeypatch):
    thread = await open_thread("landlock")
    monkeypatch.setattr(memory, "resident", lambda *_: {}["Threads"])
    assert "could not be measured" in await thread.runs(f"true{LINGER}")


def test_between_walks_a_copy_is_charged_for_what_the_disk_loses(tmp_path, monkeypatch):
    machine_now = SimpleNamespace(free=100 * MIB, seconds=0, size=MIB)

    def walk_for_a_second(_folder):
        machine_now.seconds += 1
        return machine_now.size, True

    def after_a_command(seconds, written, others_deleted=0):
        meter.start_counting()
        machine_now.seconds += seconds
        machine_now.size += written
        machine_now.free += others_deleted - written
        meter.count()
        return meter.used(50 * MIB)

    monkeypatch.setattr(disk, "_disk_usage", walk_for_a_second)
    monkeypatch.setattr(disk, "shutil", SimpleNamespace(disk_usage=lambda _: machine_now))
    monkeypatch.setattr(disk, "time", SimpleNamespace(monotonic=lambda: machine_now.seconds))
    meter = disk.DiskMeter(tmp_path)

    assert meter.used(50 * MIB) == MIB
    assert after_a_command(1, 4 * MIB) == 5 * MIB
    # Growth that was hidden is found once the commands' time adds up to a walk.
    assert after_a_command(30, 2 * MIB, others_deleted=9 * MIB) == 5 * MIB
    assert after_a_command(30, 0) == 7 * MIB


def test_a_mount_point_may_have_any_name(tmp_path):
    """The second byte of Å in UTF-8 ends a line in Latin-1."""
    line = "9 1 0:77 / /home/Åsa/a\\040b rw,nosuid - tmpfs tmpfs rw\n"
    (tmp_path / "mountinfo").write_bytes(line.encode())
    assert memory.writable_tmpfs(str(tmp_path)) == {os.makedev(0, 77): "/home/Åsa/a b"}


def test_a_small_disk_for_scratch_files_or_the_workspace_is_not_taken_for_full(
    tmp_path, monkeypatch
):
    small = Path("/dev")  # Any folder on another device would do.
    free = {tmp_path: 50 * GIB, small: 900 * MIB}
    monkeypatch.setattr(disk, "free_space", free.get)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=GIB, free=0))
    limits = Limits(memory=GIB, processes=16, disk=GIB, free_disk=2 * GIB, state=tmp_path)
    in_main, in_copy = (
        Limiter(limits).watcher(layout, small, None)._disk
        for layout in (None, CopyLayout(small, tmp_path, tmp_path, tmp_path))
    )
    free[small] = 800 * MIB
    assert in_main.shortage() == ""
    free[small] = 10 * MIB
    assert "has 10 MiB free" in in_main.shortage()
    # A thread does not write there.
    assert in_copy.shortage() == ""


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


@pytest.mark.threat("B9")
def test_opening_a_closed_folder_to_measure_it_follows_no_link(tmp_path):
    """A timer can wake a command that was stopped, so it may swap the two at any moment."""
    (copy := tmp_path / "copy").mkdir()
    (hosts := tmp_path / "hosts").touch(0o600)
    (copy / "link").symlink_to(hosts)
    (copy / "closed").mkdir()
    folder, done = os.open(copy / "closed", os.O_RDONLY), threading.Event()

    def swap():
        here, exchange = -100, 2
        rename = ctypes.CDLL(None).renameat2
        while not done.is_set():
            rename(here, bytes(copy / "link"), here, bytes(copy / "closed"), exchange)

    (swapping := threading.Thread(target=swap)).start()
    try:
        for _ in range(20):
            os.fchmod(folder, 0)
            disk._make_folders_readable(copy)
    finally:
        done.set()
        swapping.join()
    os.fchmod(folder, 0)
    disk._make_folders_readable(copy)
    assert (hosts.stat().st_mode & 0o777, os.fstat(folder).st_mode & 0o777) == (0o600, 0o500)
    os.close(folder)
