"""The memory that a command holds: in its processes, and in files that live in memory."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from moothall_hostd.sandbox.limits import machine
from moothall_hostd.sandbox.limits.process_tree import COMMAND_DEPTH, Process

SHARED_MEMORY = Path("/dev/shm")
_BLOCK_BYTES = 512
_EMPTY_FILE_BYTES = 1024
"""About how much of the kernel's memory one takes in a tmpfs."""


@dataclass(frozen=True)
class Held:
    """The bytes in files that no walk of a copy's folder would find."""

    in_memory: int = 0
    on_disk: int = 0


def resident(processes: Sequence[Process], in_files: int, limit: int) -> int:
    """It is exact only above `limit`: sharing out the pages that forks have in common is slow."""

    def total(sizes: list[dict[str, int]], private: Sequence[str], shared: str) -> int:
        own = sum(each.get(name, 0) for each in sizes for name in private)
        # Shared memory that is mapped is mostly that of the same files.
        return own + max(in_files, sum(each.get(shared, 0) for each in sizes))

    rough = total([x.status for x in processes], ("RssAnon", "VmSwap", "VmPTE"), "RssShmem")
    if rough <= limit:
        return rough
    return total([_shares(x) for x in processes], ("Pss_Anon", "SwapPss", "VmPTE"), "Pss_Shmem")


def _shares(process: Process) -> dict[str, int]:
    shares = machine.figures(f"{process.folder}/smaps_rollup")
    if "Pss_Anon" not in shares:
        # It has ended, or has made itself unreadable and so is charged for all that it maps.
        now = machine.figures(f"{process.folder}/status")
        names = {"Pss_Anon": "RssAnon", "Pss_Shmem": "RssShmem", "SwapPss": "VmSwap"}
        shares = {share: now.get(whole, 0) for share, whole in names.items()}
    return shares | {"VmPTE": process.status.get("VmPTE", 0)}


class HeldFiles:
    """Measures a command's own tmpfs mounts, its files in /dev/shm, and its deleted open files."""

    def __init__(self, disks: set[int]) -> None:
        """`disks` are the devices on which a deleted file counts as disk, and not as memory."""
        self._disks = disks
        self._mounts: dict[int, int] | None = None
        """An open folder on each of the sandbox's own tmpfs mounts, by device."""
        self._shared_before = set(_shared_files())
        self._shared_made: set[tuple[int, int]] = set()

    def measure(self, processes: Sequence[Process]) -> Held:
        if self._mounts is None:
            self._mounts = _own_mounts(processes)
        mounts = self._mounts or {}
        opened = {(x.st_dev, x.st_ino): x for each in processes for x in _open_files(each)}
        deleted = [x for x in opened.values() if not x.st_nlink and x.st_dev not in mounts]
        on_disk = sum(_size(x) for x in deleted if x.st_dev in self._disks)
        in_memory = sum(map(_size, deleted)) - on_disk + sum(map(_used, mounts.values()))
        if not mounts:
            in_memory += self._in_shared_memory(processes, set(opened))
        return Held(in_memory, on_disk)

    def note_shared_files(self, processes: Sequence[Process]) -> None:
        """Find the new files in /dev/shm that they have open, for `close` to delete."""
        if new := _shared_files().keys() - self._shared_before:
            opened = {(x.st_dev, x.st_ino) for each in processes for x in _open_files(each)}
            self._shared_made |= new & opened

    def close(self) -> None:
        """Free what would otherwise outlast the command."""
        for folder in (self._mounts or {}).values():
            os.close(folder)
        for key, (path, _) in _shared_files().items():
            if key in self._shared_made:
                with suppress(OSError):
                    path.unlink()

    def _in_shared_memory(self, processes: Sequence[Process], opened: set[tuple[int, int]]) -> int:
        """With no mounts of its own, a command shares /dev/shm with the host and other threads.

        A new file there is its own if it was seen to have it open. It is charged for the other new
        ones up to the number of bytes that it has written.
        """
        new = {x: size for x, (_, size) in _shared_files().items() if x not in self._shared_before}
        self._shared_made |= new.keys() & opened
        if not (total := sum(new.values())):
            return 0
        own = sum(size for key, size in new.items() if key in self._shared_made)
        written = sum(machine.figures(f"/proc/{x.pid}/io").get("wchar", 0) for x in processes)
        return max(own, min(total, written))


def _open_files(process: Process) -> Iterator[os.stat_result]:
    with suppress(OSError), os.scandir(f"{process.folder}/fd") as entries:
        for entry in entries:
            with suppress(OSError):
                if stat.S_ISREG((found := entry.stat()).st_mode):
                    yield found


def _shared_files() -> dict[tuple[int, int], tuple[Path, int]]:
    files = {}
    with suppress(OSError):
        for path in SHARED_MEMORY.iterdir():
            with suppress(OSError):
                found = path.lstat()
                files[found.st_dev, found.st_ino] = path, _size(found)
    return files


def _own_mounts(processes: Sequence[Process]) -> dict[int, int] | None:
    """None until the command has started, as the sandbox is still making them."""
    command = next((each for each in processes if each.depth == COMMAND_DEPTH), None)
    if command is None:
        return None
    # The command could change its own root, but not its parent's.
    parent, mounts = f"/proc/{command.status['PPid']}", {}
    hosts = writable_tmpfs("/proc/self")
    for device, path in writable_tmpfs(parent).items():
        if device not in hosts:
            with suppress(OSError):
                folder = os.open(f"{parent}/root{path}", os.O_RDONLY | os.O_DIRECTORY)
                # Another mount may cover it.
                if os.fstat(folder).st_dev == device:
                    mounts[device] = folder
                else:
                    os.close(folder)
    return mounts


def writable_tmpfs(process_folder: str) -> dict[int, str]:
    """A mount point for each device."""
    found: dict[int, str] = {}
    for line in machine.read(f"{process_folder}/mountinfo").split("\n"):
        if " - tmpfs " in line:
            _, _, device, _, path, options, *_ = line.split(" ")
            if options.startswith("rw"):
                found.setdefault(os.makedev(*map(int, device.split(":"))), _unescaped(path))
    return found


def _unescaped(mount_point: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), mount_point)


def _used(folder: int) -> int:
    usage = os.fstatvfs(folder)
    blocks, files = usage.f_blocks - usage.f_bfree, usage.f_files - usage.f_ffree
    return blocks * usage.f_frsize + files * _EMPTY_FILE_BYTES


def _size(file: os.stat_result) -> int:
    return file.st_blocks * _BLOCK_BYTES
