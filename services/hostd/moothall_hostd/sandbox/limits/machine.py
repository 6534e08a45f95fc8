"""What the machine has and has left, or the container if hostd runs in one."""

import os
import re
import resource
from pathlib import Path
from typing import NamedTuple

CGROUP = Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the limit, the statistics, and those of them that cannot be reclaimed.
_MEMORY_CONTROLLERS = (
    ("memory.max", "memory.stat", ("anon", "shmem")),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", ("total_rss", "total_shmem")),
)
_KERNEL = Path("/proc/sys/kernel")
_FIGURE = re.compile(r"^(\w+):?[ \t]+(\d+)( kB)?$", re.MULTILINE)


class Memory(NamedTuple):
    """In bytes."""

    total: int
    available: int


def read(path: Path | str) -> str:
    """A file of the kernel's. Empty if this system lacks it, or its process has gone."""
    try:
        # Text mode would take a carriage return in a process's name for the end of a line.
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def figures(path: Path | str) -> dict[str, int]:
    """The lines such as `MemTotal: 16 kB` in a file of the kernel's, with sizes in bytes."""
    found = _FIGURE.findall(read(path))
    return {name: int(number) * (1024 if unit else 1) for name, number, unit in found}


def memory() -> Memory:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    available = figures("/proc/meminfo").get("MemAvailable", total)
    for limit_file, statistics_file, kinds in _MEMORY_CONTROLLERS:
        if (limit := _number(CGROUP / limit_file)) and limit < total:
            statistics = figures(CGROUP / statistics_file)
            used = sum(statistics.get(kind, 0) for kind in kinds)
            return Memory(limit, min(available, limit - used))
    return Memory(total, available)


def most_tasks() -> int:
    """How many processes and threads this user can have."""
    files = [CGROUP / "pids.max", CGROUP / "pids/pids.max"]
    files += [_KERNEL / "pid_max", _KERNEL / "threads-max"]
    own = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    return min((x for x in (own, *map(_number, files)) if x > 0), default=1 << 22)


def tasks() -> int:
    """How many processes and threads there are, outside a container too. 0 if unknown."""
    found = re.search(r"/(\d+) ", read("/proc/loadavg"))
    return int(found[1]) if found else 0


def _number(path: Path) -> int:
    text = read(path).strip()
    return int(text) if text.isdigit() else 0
