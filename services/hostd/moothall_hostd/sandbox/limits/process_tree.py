"""Finds all the processes of one command, on Linux.

Under bubblewrap and Landlock alike, the command's first process has a child that adopts every
orphan. So a process cannot leave the tree, whatever session or group it joins.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from moothall_hostd.sandbox.limits import machine

COMMAND_DEPTH = 2
"""The processes above this depth are the sandbox's own."""
_MOST_ROUNDS = 100


@dataclass(frozen=True)
class Process:
    """One process, as it was when the tree was read."""

    pid: int
    depth: int
    folder: str
    """Where in /proc its memory and its open files are."""
    status: dict[str, int]


class ProcessTree:
    """A process and its descendants."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._unrelated: set[tuple[int, int]] = set()
        """Each is read only once. Its inode in /proc tells it from a later one with its id."""

    def read(self) -> list[Process]:
        listed = _listed()
        unrelated = self._unrelated & listed
        statuses = {pid: machine.figures(f"/proc/{pid}/status") for pid, _ in listed - unrelated}
        children = defaultdict(list)
        for pid, status in statuses.items():
            if status and pid != self._root:
                children[status["PPid"]].append(pid)
        # One whose parent ended while we read is in neither set, and is read again next time.
        others = dict(_descend(children, [0, *(pid for pid, _ in unrelated)]))
        self._unrelated = {each for each in listed if each[0] in others}
        own = _descend(children, [self._root] if statuses.get(self._root) else [])
        return [_process(pid, depth, statuses[pid]) for pid, depth in own]

    @contextmanager
    def paused(self) -> Iterator[None]:
        stopped = self._stop()
        try:
            yield
        finally:
            _signal(stopped, signal.SIGCONT)

    def kill(self, last_look: Callable[[Sequence[Process]], None]) -> None:
        """They are stopped first, as a fork bomb can start processes faster than they die."""
        stopped = self._stop()
        last_look(self.read())
        _signal(stopped, signal.SIGKILL)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._root, signal.SIGKILL)

    def _stop(self) -> set[int]:
        stopped: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            found = {each.pid for each in self.read() if each.depth >= COMMAND_DEPTH}
            _signal(found, signal.SIGSTOP)
            if found <= stopped:
                return found
            stopped |= found
        return stopped


def _listed() -> set[tuple[int, int]]:
    with suppress(FileNotFoundError), os.scandir("/proc") as entries:
        return {(int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()}
    return set()


def _descend(children: dict[int, list[int]], level: list[int]) -> Iterator[tuple[int, int]]:
    """Each of these processes and of their descendants, with its depth."""
    depth = 0
    while level:
        yield from ((pid, depth) for pid in level)
        level = [child for pid in level for child in children.get(pid, ())]
        depth += 1


def _process(pid: int, depth: int, status: dict[str, int]) -> Process:
    folder = f"/proc/{pid}"
    # Once its first thread has ended, only the others show what the process holds.
    if "RssAnon" not in status and status["Threads"] > 1:
        with suppress(OSError):
            folder += f"/task/{os.listdir(f'{folder}/task')[-1]}"  # noqa: PTH208
            status = status | machine.figures(f"{folder}/status")
    return Process(pid, depth, folder, status)


def _signal(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)
