"""What a thread costs in a real room: its start beside `git worktree add`, and its apply.

    PYTHONPATH=tests python -m bench.threads [FILES ...]

Each thread's model writes a file at once, and each time is counted from the prompt. The first
thread is cold: nobody has joined, so hostd has prepared nothing. The others start once hostd has
made its spare copy, as it does when a guest joins, and the host has then edited 20 files.

Then a proposal of five files is applied, from the host's call to its answer, beside `git status`.
It fails if a goal is missed.
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moothall.clock import SYSTEM_CLOCK
from support import rooms
from support.models.scripted import call
from support.proposals import decide, proposal_of
from support.repositories import git

SIZES, ROUNDS, FIRST_REQUEST_SECONDS = (5_000, 50_000), 3, 0.3
APPLIES, TIMES_GIT_STATUS = 7, 3


@dataclass(frozen=True)
class Start:
    """What one thread's start took, in seconds, and what `git worktree add` took just after."""

    first_request: float
    recording: float
    copy: float
    worktree: float
    disk_bytes: int


class TimedRequests(list[object]):
    """A scripted model's requests, with the time at which each came."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def append(self, request: object) -> None:
        self.times.append(time.perf_counter())


def make_project(root: Path, files: int) -> None:
    sources = (root / f"part{n // 500}/module{n // 20}/file{n}.py" for n in range(files))
    packages = (root / f"node_modules/package{n // 20}/file{n}.js" for n in range(files // 5))
    for number, path in enumerate([*sources, *packages]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    (root / ".gitignore").write_text("node_modules/\n")
    (root / "AGENTS.md").write_text("Run the tests.\n")
    # Git reads a file again while it is as new as the index.
    time.sleep(1.1)
    git(root, "init")
    git(root, "-c", "core.bigFileThreshold=1", "add", ".")
    git(root, "-c", "gc.auto=0", "commit", "--quiet", "--message", "Start")


def disk_bytes(folder: Path) -> int:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) << 10


def add_worktree(root: Path, folder: Path) -> float:
    began = time.perf_counter()
    git(root, "worktree", "add", "--detach", folder)
    return time.perf_counter() - began


def wait_for_spare(room: Any) -> None:
    while not any(room.folder.path.glob("copies/threads/spare-*/tree/.git")):
        time.sleep(0.1)


async def start_thread(room: Any) -> Start:
    for file in room.workspace.glob("part1/module25/*"):
        file.write_text(f"{file.read_text()}# The host's edit\n")
    room.model.requests = requests = TimedRequests()
    room.model.replies[:] = [call("write", path="new.py", content="")]
    await asyncio.to_thread(subprocess.run, ["sync"], check=True)
    began = time.perf_counter()
    started = await room.host.start_thread()
    recorded = time.perf_counter()
    await room.host.next("thread.copied", thread_id=started.thread_id)
    copied = time.perf_counter()
    await room.host.next("run.finished", run_id=started.run_id)

    await asyncio.to_thread(wait_for_spare, room)
    size = disk_bytes(room.folder.path / "copies/threads" / started.thread_id)
    await asyncio.to_thread(subprocess.run, ["sync"], check=True)
    beside = room.workspace.with_name(started.thread_id)
    worktree = await asyncio.to_thread(add_worktree, room.workspace, beside)
    return Start(requests.times[0] - began, recorded - began, copied - began, worktree, size)


def git_status(root: Path) -> float:
    began = time.perf_counter()
    git(root, "status")
    return time.perf_counter() - began


async def apply_five_files(room: Any, thread_id: str) -> tuple[float, float]:
    """What the apply took, and what `git status` took just before."""
    command = "echo '# edited' | tee -a part0/module0/file[0-4].py"
    proposal = await proposal_of(room, room.host, command, thread_id)
    await asyncio.to_thread(subprocess.run, ["sync"], check=True)
    # The first one refreshes git's index.
    await asyncio.to_thread(git_status, room.workspace)
    status = await asyncio.to_thread(git_status, room.workspace)
    began = time.perf_counter()
    await decide(room.host, proposal)
    return time.perf_counter() - began, status


async def measure(files: int, folder: Path) -> bool:
    make_project(folder / "project", files)
    async with AsyncExitStack() as stack:
        room = await rooms.OpenRoom(stack, folder / "home", folder / "project", SYSTEM_CLOCK).open()
        # The model's client is loaded by the room's first request, in whichever thread.
        await room.host.run()
        cold, *warm = [await start_thread(room) for _ in range(1 + ROUNDS)]
        threads = sum(each.disk_bytes for each in (cold, *warm))
        shared = disk_bytes(room.folder.path / "copies") - threads
        applies = [await apply_five_files(room, "t1") for _ in range(APPLIES)]

    worktree = statistics.median(each.worktree for each in (cold, *warm))
    request = statistics.median(each.first_request for each in warm)
    recording = statistics.median(each.recording for each in warm)
    copy = statistics.median(each.copy for each in warm)
    apply, status = map(statistics.median, zip(*applies, strict=True))
    cells = [
        f"{files:,}",
        f"{cold.first_request:.2f} s, {request:.2f} s",
        f"{cold.recording:.2f} s, {recording:.2f} s",
        f"{cold.copy:.2f} s, {copy:.2f} s",
        f"{worktree:.2f} s",
        f"{cold.disk_bytes >> 20} MiB",
        f"{shared >> 20} MiB",
        f"{apply * 1000:.0f} ms",
        f"{status * 1000:.0f} ms",
    ]
    print(f"| {' | '.join(cells)} |")
    is_prompt = max(cold.first_request, request) <= FIRST_REQUEST_SECONDS
    return is_prompt and max(cold.copy, copy) <= worktree and apply <= TIMES_GIT_STATUS * status


def main() -> None:
    rooms.PATIENCE = 300
    print(
        "| Files | First request: cold, warm | Base recorded: cold, warm | Copy ready: cold, warm "
        "| `git worktree add` | Disk for a thread | Disk shared | Apply | `git status` |"
    )
    print("|---" * 9 + "|")
    within = True
    for files in map(int, sys.argv[1:] or SIZES):
        with tempfile.TemporaryDirectory() as folder:
            within &= asyncio.run(measure(files, Path(folder).resolve()))
    sys.exit(0 if within else "A goal was missed.")


if __name__ == "__main__":
    main()
