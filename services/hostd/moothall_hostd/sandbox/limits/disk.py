"""The disk that a copy takes, and the free space that is kept for the room's log."""

import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from moothall.errors import Restricted
from moothall_hostd.sandbox.limits.memory import writable_tmpfs
from moothall_hostd.sandbox.limits.settings import MIB, RAISE, Limits, in_words

_BYTES_PER_INODE = 64 << 10
_SLACK = MIB
"""What a command that only deletes may still add, in folders and the sandbox's own files."""
_WALK_SHARE = 0.02
"""How much of a command's time may go on walks that nothing has prompted."""
_ONLY_DELETING = "Until there is room, commands can delete files but not write them."
_SYSTEM_PATH = {"PATH": f"{os.defpath}:/run/current-system/sw/bin"}
# Unlike chmod it follows no link, which the command may have put in the folder's place.
_MAKE_READABLE_CODE = """import os, sys
if sys.platform == "linux":
    folder = os.open(sys.argv[1], os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
    os.chmod(f"/proc/self/fd/{folder}", os.stat(folder).st_mode | 0o500)
else:
    os.lchmod(sys.argv[1], os.lstat(sys.argv[1]).st_mode | 0o500)
"""
_MAKE_READABLE = (Path(sys.executable).resolve(), "-I", "-S", "-c", _MAKE_READABLE_CODE)

Pause = Callable[[], AbstractContextManager[None]]


def free_space(folder: Path) -> int:
    """In bytes. A disk that is running out of inodes counts as nearly full too."""
    disk = os.statvfs(folder)
    free = disk.f_bavail * disk.f_frsize
    return min(free, disk.f_favail * _BYTES_PER_INODE) if disk.f_files else free


def check_free_space(limits: Limits, at_least: int) -> None:
    if (free := free_space(limits.state)) < at_least:
        raise Restricted(nearly_full(limits, free), reason="disk_full")


def nearly_full(limits: Limits, free: int) -> str:
    return (
        f"The host's disk has {in_words(free)} free, and {in_words(limits.free_disk)} is kept for "
        "the room. Delete files or close a thread, or ask the host to free space."
    )


def too_large(limits: Limits, used: int) -> str:
    return (
        f"The thread's files take {in_words(used)} of disk, and its limit is "
        f"{in_words(limits.disk)}. {RAISE} Or delete some."
    )


class DiskMeter:
    """How much one folder takes. Its methods block.

    Walking a large folder is slow. So between walks, all that the disk loses while a command runs
    there is taken to be the folder's, and it is walked again once that would matter.
    """

    def __init__(self, folder: Path, at_most: float = math.inf) -> None:
        self.folder = folder
        self.at_most = at_most
        self._walk_seconds = self._counted_at = 0.0
        self._estimated_seconds = 0.0
        """How long commands have run there since the last walk."""
        self._free = 0

    def start_counting(self) -> None:
        self._free, self._counted_at = shutil.disk_usage(self.folder).free, time.monotonic()

    def count(self) -> None:
        """Add what the disk has lost since the last call."""
        free_before, counted_before = self._free, self._counted_at
        self.start_counting()
        self.add(free_before - self._free)
        self._estimated_seconds += self._counted_at - counted_before
        # What others delete at the same moment hides as much of the folder's growth.
        if self._estimated_seconds * _WALK_SHARE > self._walk_seconds:
            self._walk()

    def add(self, size: int) -> None:
        self.at_most += max(size, 0)

    def used(self, limit: int, pause: Pause = nullcontext) -> int:
        """At most this much. It is exact above `limit`. `pause` holds the folder's writers."""
        if self.at_most > limit and not self._walk():
            # The owner of a folder that they cannot read is able to hide any amount in it.
            with pause():
                _make_folders_readable(self.folder)
                self.at_most, _ = _disk_usage(self.folder)
        return int(self.at_most)

    def _walk(self) -> bool:
        """False if some of the folder could not be read."""
        began = time.monotonic()
        size, is_whole = _disk_usage(self.folder)
        self._counted_at = time.monotonic()
        self._walk_seconds, self._estimated_seconds = self._counted_at - began, 0.0
        self.at_most = size if is_whole else max(size, self.at_most)
        return is_whole


class CommandDisk:
    """What one command may write. Its methods block, and give a reason to kill it or nothing."""

    def __init__(
        self,
        limits: Limits,
        scratch: Path | None,
        *,
        copy: DiskMeter | None = None,
        workspace: Path | None = None,
    ) -> None:
        """It writes to a thread's copy, or else to the workspace."""
        self._limits, self._copy = limits, copy
        self._scratch = DiskMeter(scratch, at_most=0) if scratch else None
        in_memory = writable_tmpfs("/proc/self")
        self._scratch_is_memory = scratch is not None and scratch.stat().st_dev in in_memory
        folders = [workspace, None if self._scratch_is_memory else scratch, limits.state]
        disks = {folder.stat().st_dev: folder for folder in folders if folder}
        self.devices = set(disks)
        self._least_free = {folder: _least_free(limits, folder) for folder in disks.values()}
        self._allowed = limits.disk
        self.largest_file: int | None = None
        """A copy with no room left gets 0, so that its commands can still delete."""
        if copy:
            spare = free_space(limits.state) - limits.free_disk
            # The bound will do, unless the free space is what the copy would run out of first.
            used = copy.used(limits.disk if spare > limits.disk else 0)
            self._allowed = max(min(limits.disk, used + spare), used + _SLACK)
            self.largest_file = self._allowed if used < limits.disk and spare > 0 else 0
        for meter in filter(None, (copy, self._scratch)):
            meter.start_counting()

    def shortage(self) -> str:
        """Once half of the space that is kept has gone, there is no time to find who took it."""
        for folder, least in self._least_free.items():
            if (free := free_space(folder)) < least:
                return nearly_full(self._limits, free)
        return ""

    def scratch_in_memory(self, pause: Pause) -> int:
        if not (self._scratch and self._scratch_is_memory):
            return 0
        self._scratch.count()
        # It is added to the processes' memory, so a bound would not do.
        return self._scratch.used(_SLACK, pause)

    def excess(self, deleted_but_open: int, pause: Pause) -> str:
        meters = [x for x in (self._copy, None if self._scratch_is_memory else self._scratch) if x]
        for meter in meters:
            meter.count()
        if deleted_but_open + sum(meter.at_most for meter in meters) <= self._allowed:
            return ""
        used = deleted_but_open + sum(meter.used(0, pause) for meter in meters)
        return self._why(used) if used > self._allowed else ""

    def note(self, *, was_killed: bool) -> str:
        """After the command: why the copy has no room left, or had none."""
        if not self._copy:
            return ""
        limits = self._limits
        self._copy.count()
        used = self._copy.used(limits.disk - 1)
        if used >= limits.disk or free_space(limits.state) <= limits.free_disk:
            return _ONLY_DELETING if was_killed else f"{self._why(used)} {_ONLY_DELETING}"
        return "" if self.largest_file else "It could only delete. The next command can write."

    def _why(self, used: int) -> str:
        if used >= self._limits.disk:
            return too_large(self._limits, used)
        return nearly_full(self._limits, free_space(self._limits.state))


def _least_free(limits: Limits, folder: Path) -> int:
    """The free space on that folder's disk below which a command that starts now is killed."""
    kept = limits.free_disk
    if folder != limits.state:
        # Another disk, such as one for /tmp, may be smaller than all that is kept on the room's.
        kept = min(kept, shutil.disk_usage(folder).total // 10)
    return min(kept // 2, free_space(folder) - _SLACK)


def _disk_usage(folder: Path) -> tuple[int, bool]:
    """du copes with any depth, follows no link, and counts a file with several names once."""
    done = _run("du", "-skx", folder)
    kibibytes = done.stdout.partition(b"\t")[0]
    return int(kibibytes or 0) << 10, not done.returncode


def _make_folders_readable(folder: Path) -> None:
    closed = ("-type", "d", "!", "-perm", "-500")
    _run("find", folder, "-xdev", *closed, "-execdir", *_MAKE_READABLE, "{}", ";")


def _run(*command: str | Path) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(
        command,
        env=_SYSTEM_PATH,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        check=False,
    )
