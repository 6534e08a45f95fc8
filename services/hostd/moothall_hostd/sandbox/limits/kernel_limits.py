"""The limits that the kernel enforces by itself, and the priority of a limited command.

There is none on memory: RLIMIT_AS counts address space, of which Node and the JVM reserve far more
than they use.
"""

import platform
import re
import resource
import shutil
import stat
from pathlib import Path

from moothall_hostd.sandbox.limits import machine

_BASH = "/bin/bash" if Path("/bin/bash").exists() else "bash"
# Where sessions are scheduled as groups, a nice value counts only within its own.
_LOW_PRIORITY = (
    "{ echo 1000 >/proc/self/oom_score_adj; echo 5 >/proc/self/autogroup; } 2>/dev/null; "
    'exec nice -n 5 "$@"'
)
# Without this, .NET 7 to 9 begin by making a sparse file of 2 TB, and the limit on size kills them.
_NO_SPARSE_FILE = "DOTNET_EnableWriteXorExecute=0"
_SPARE_PROCESSES = 16
"""The kernel's limit is above the watcher's, which ends the command and says why."""


def low_priority() -> list[str]:
    """Goes before the sandbox. The host's work gets the processor first, and is killed last."""
    return _then_exec(_LOW_PRIORITY)


def resource_limits(mechanism: str, processes: int, file_bytes: int | None) -> list[str]:
    """Goes between the sandbox and the command. Root is exempt from the limit on processes."""
    settings = ["-c 0"]
    if _counts_processes_apart(mechanism):
        settings.append(f"-u {_within(resource.RLIMIT_NPROC, processes + _SPARE_PROCESSES)}")
    elif others := machine.tasks():
        # The user's other processes count too, and may grow in number while it runs.
        settings.append(f"-u {_within(resource.RLIMIT_NPROC, others + 2 * processes + 256)}")
    if file_bytes is not None:
        settings.append(f"-f {_within(resource.RLIMIT_FSIZE, file_bytes) >> 10}")
    return _then_exec(f'ulimit {" ".join(settings)} && {_NO_SPARSE_FILE} exec "$@"')


def _then_exec(script: str) -> list[str]:
    """With these options, bash first runs neither ~/.bashrc nor what the environment names."""
    return [_BASH, "--norc", "-pc", script, "moothall"]


def _counts_processes_apart(mechanism: str) -> bool:
    """Since Linux 5.14 each user namespace has its own count. A setuid bwrap may make none."""
    if mechanism != "bubblewrap" or not (bwrap := shutil.which("bwrap")):
        return False
    version = tuple(map(int, re.findall(r"\d+", platform.release())[:2]))
    return version >= (5, 14) and not Path(bwrap).stat().st_mode & stat.S_ISUID


def _within(kind: int, wanted: int) -> int:
    inherited = resource.getrlimit(kind)[0]
    return wanted if inherited == resource.RLIM_INFINITY else min(wanted, inherited)
