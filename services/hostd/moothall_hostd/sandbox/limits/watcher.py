"""Watches one command, and kills it if it passes a limit that the kernel does not enforce."""

import threading
import time
from collections.abc import Callable, Sequence

import structlog

from moothall_hostd.sandbox.limits import kernel_limits, machine, memory
from moothall_hostd.sandbox.limits.disk import CommandDisk
from moothall_hostd.sandbox.limits.process_tree import Process, ProcessTree
from moothall_hostd.sandbox.limits.settings import RAISE, Limits, in_words

_QUICK_SECONDS = 0.05
_THOROUGH_SECONDS = 0.2
_SCARCE_MEMORY = 0.05
"""Of the machine's."""
_log = structlog.get_logger()


class Watcher:
    """It checks from two threads, so that a slow count of files never delays the quick checks."""

    def __init__(self, limits: Limits, disk: CommandDisk) -> None:
        self._limits, self._disk = limits, disk
        self._files = memory.HeldFiles(disk.devices)
        self._in_files = 0
        self._available_at_start = machine.memory().available
        self._processes: Sequence[Process] = ()
        self._done = threading.Event()
        self._threads: list[threading.Thread] = []
        self._killing = threading.Lock()
        self.exceeded = ""
        """Why the command was killed."""
        self.notes: list[str] = []
        """What else the model and the room should be told. It is complete once it is closed."""

    def around(self, mechanism: str, sandbox_prefix: Sequence[str]) -> list[str]:
        """What goes before the command."""
        processes, file_bytes = self._limits.processes, self._disk.largest_file
        inside = kernel_limits.resource_limits(mechanism, processes, file_bytes)
        return [*kernel_limits.low_priority(), *sandbox_prefix, *inside]

    def start(self, pid: int) -> None:
        tree = ProcessTree(pid)
        for seconds, check in ((_QUICK_SECONDS, self._quick), (_THOROUGH_SECONDS, self._thorough)):
            thread = threading.Thread(target=self._repeat, args=(seconds, check, tree), daemon=True)
            self._threads.append(thread)
            thread.start()

    def stop(self) -> None:
        self._done.set()

    def close(self) -> None:
        """It blocks."""
        self.stop()
        for thread in self._threads:
            thread.join()
        self._files.close()
        if note := self._disk.note(was_killed=bool(self.exceeded)):
            self.notes.append(note)

    def _repeat(
        self, seconds: float, check: Callable[[ProcessTree], str], tree: ProcessTree
    ) -> None:
        while not self._done.wait(seconds):
            try:
                why = check(tree)
            except Exception:  # If this thread ended, the command would go on with no limits.
                _log.exception("a command could not be measured")
                why = "Its use of memory and disk could not be measured."
            with self._killing:
                if why and not self._done.is_set():
                    self.exceeded = why
                    tree.kill(self._files.note_shared_files)
                    self.stop()

    def _quick(self, tree: ProcessTree) -> str:
        limits = self._limits
        self._processes = processes = tree.read()
        if sum(each.status["Threads"] for each in processes) > limits.processes:
            return f"It passed the limit of {limits.processes:,} processes and threads. {RAISE}"
        if memory.resident(processes, self._in_files, limits.memory) > limits.memory:
            return (
                f"It passed the limit of {in_words(limits.memory)} of memory, which includes files "
                f"in /tmp and /dev/shm that are kept in memory. {RAISE}"
            )
        return self._memory_shortage() or self._disk.shortage()

    def _thorough(self, tree: ProcessTree) -> str:
        began, held = time.monotonic(), self._files.measure(self._processes)
        self._in_files = held.in_memory + self._disk.scratch_in_memory(tree.paused)
        if not (why := self._disk.excess(held.on_disk, tree.paused)):
            # A large copy near its limit would otherwise be walked without a break.
            self._done.wait(time.monotonic() - began)
        return why

    def _memory_shortage(self) -> str:
        """For several commands that are each within the limit, and for memory that none shows."""
        total, available = machine.memory()
        scarce = total * _SCARCE_MEMORY
        if available < min(scarce, self._available_at_start - scarce / 2):
            return "The host's machine is running out of memory. Try again later, or use less."
        return ""
