"""The git objects that copies are made from and compared in. No thread can reach them."""

import re
import shutil
import subprocess
import threading
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

from moothall.errors import Conflict
from moothall_hostd.workspace.git import run_git
from moothall_hostd.workspace.git_objects import (
    Change,
    create_git_dir,
    environment_for,
    joined,
    parse_changes,
    read_sides,
    split,
)

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_GIT_SECONDS = 600
_MAX_PACKS = 4
_SPARE_BYTES = 128 << 20
_FULL_DISK = re.compile("No space left|Out of diskspace|quota exceeded")
_PIPE_BUFFER_BYTES = 1 << 16
# With no compression and no deltas, storing a file and checking it out are both plain copying.
_CONFIG = """\
compression = 0
[pack]
window = 0
[checkout]
workers = 0
"""


class CopyError(Conflict):
    """A copy cannot be made, read or changed."""


class ObjectStore:
    """Trees and blobs. A file in a tree is a *side* of a `Change`: "MODE BLOB_ID"."""

    def __init__(self, folder: Path, program: str | None) -> None:
        self.folder = folder
        self._program = program
        self._users = 0
        self._idle = threading.Condition()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Makes the store if need be, and holds `prune` off. Any number may use it at once."""
        with self._idle:
            if not (self.folder / "HEAD").exists():
                create_git_dir(self.folder, _CONFIG)
            self._users += 1
        try:
            yield
        finally:
            with self._idle:
                self._users -= 1
                self._idle.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Waits until nobody uses the store, and keeps it so."""
        with self._idle:
            self._idle.wait_for(lambda: not self._users)
            yield

    def prune(self, wanted: Collection[str]) -> None:
        """Deletes what these objects do not lead to. The caller must be `alone`."""
        heads = sorted({*wanted} - {EMPTY_TREE})
        (refs := self.folder / "packed-refs").unlink(missing_ok=True)
        self.git("prune", "--expire=now", *heads)
        # Packs hold the workspace's files, which the next thread is likely to need again.
        if len(list(self.folder.glob("objects/pack/*.pack"))) > _MAX_PACKS:
            refs.write_text("".join(f"{each} refs/wanted/{each}\n" for each in heads))
            self.git("repack", "-a", "-d", "-n", "--no-write-bitmap-index")

    def check_room_for(self, size: int) -> None:
        """Before writing that much. A disk that fills up would stop the room's log too."""
        if size and shutil.disk_usage(self.folder).free < size + _SPARE_BYTES:
            raise CopyError(
                f"The host's disk has no room for a copy of the project, which needs "
                f"{(size >> 20) + 1:,} MiB. Free some space, or close a thread."
            )

    def add(self, files: Iterable[tuple[str, bytes]], *, packed: bool = False) -> list[str]:
        """Stores each mode and content, and returns them as sides.

        Many files are far cheaper `packed`, and those that are not can be pruned one by one.
        """
        files, modes = iter(files), []
        if not (first := next(files, None)):
            return []
        limit = f"fastimport.unpackLimit={0 if packed else 1 << 30}"
        command = [self.program, "-c", limit, "fast-import", "--quiet", "--depth=0"]
        # What it prints goes to files, so that it never waits for this end to read.
        with TemporaryFile() as printed, TemporaryFile() as errors:
            with suppress(BrokenPipeError), self._started(command, printed, errors) as git:
                assert git.stdin
                for mode, content in chain([first], files):
                    modes.append(mode)
                    git.stdin.write(b"blob\nmark :1\ndata %d\n" % len(content))
                    git.stdin.write(content)
                    git.stdin.write(b"\nget-mark :1\n")
            printed.seek(0)
            errors.seek(0)
            done = subprocess.CompletedProcess(command, git.wait(), printed.read(), errors.read())
        ids = _output(done).decode().split()
        return [f"{mode} {blob}" for mode, blob in zip(modes, ids, strict=True)]

    def contents(self, sides: Iterable[str]) -> Generator[bytes, None, None]:
        """Of each side in turn, and empty where there is no file."""
        damaged = CopyError("The thread's stored files are damaged. Start a new thread.")
        return read_sides(self.program, self.folder, sides, damaged)

    def files(self, tree: str) -> dict[str, str]:
        """The side of each path."""
        listed = (x.partition("\t") for x in split(self.git("ls-tree", "-r", "-z", tree)))
        return {path: f"{facts[:6]} {facts[-40:]}" for facts, _, path in listed}

    def files_holding(self, tree: str, texts: Iterable[bytes]) -> list[str]:
        """The paths of the files that hold any of these, none of which has a line end."""
        search = "grep", "--files-with-matches", "--fixed-strings", "-z", "-f", "-", tree
        done = self.attempt(*search, given=b"\n".join(texts))
        listed = b"" if done.returncode == 1 else _output(done)
        return [name.removeprefix(f"{tree}:") for name in split(listed)]

    def changes(self, before: str, after: str) -> list[Change]:
        """Between two trees, in the order of their paths."""
        if before == after:
            return []
        return parse_changes(self.git("diff-tree", "-r", "-z", before, after))

    def with_changes(self, tree: str, changes: Sequence[Change]) -> str:
        """The tree with each path set to its change's `after`, whatever it was."""
        if not changes:
            return tree
        deletions_first = sorted(changes, key=lambda change: bool(change.after))
        entries = (f"{x.after or '0 ' + '0' * 40}\t{x.path}" for x in deletions_first)
        with self.scratch() as scratch:
            index = str(scratch / "index")
            self.git("read-tree", tree, GIT_INDEX_FILE=index)
            listing = joined(entries)
            self.git("update-index", "-z", "--index-info", given=listing, GIT_INDEX_FILE=index)
            return self.git("write-tree", GIT_INDEX_FILE=index).decode().strip()

    def check_out(self, tree: str, folder: Path, index: Path) -> None:
        """Into an empty folder that no thread can reach yet. `index` then describes the files."""
        for stale in (index, index.with_suffix(".lock")):
            stale.unlink(missing_ok=True)
        self.reset(tree, folder, index)

    def reset(self, tree: str, folder: Path, index: Path) -> None:
        """Turns an earlier checkout, which no thread has reached, into one of this tree."""
        where = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(folder)}
        self.git("read-tree", "--reset", "-u", tree, given=b"", **where)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="scratch-", dir=self.folder) as folder:
            yield Path(folder)

    @property
    def program(self) -> str:
        if self._program is None:
            raise CopyError("Threads need git. The host can install it, and restart the room.")
        return self._program

    def git(self, *arguments: str, given: bytes = b"", **variables: str) -> bytes:
        return _output(self.attempt(*arguments, given=given, **variables))

    def attempt(
        self, *arguments: str, given: bytes = b"", **variables: str
    ) -> subprocess.CompletedProcess[bytes]:
        """For a command whose exit status is an answer."""
        folder = Path(variables.get("GIT_WORK_TREE", self.folder))
        environment = environment_for(self.folder) | variables
        try:
            return run_git([self.program, *arguments], environment, folder, given, _GIT_SECONDS)
        except TimeoutError as error:
            raise CopyError(f"The work on a copy was given up, as {error}.") from None

    def _started(
        self, command: list[str], stdout: IO[bytes], stderr: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            command,
            bufsize=_PIPE_BUFFER_BYTES,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            env=environment_for(self.folder),
            start_new_session=True,
        )


def _output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if not done.returncode:
        return done.stdout
    lines = done.stderr.decode(errors="replace").splitlines() or [f"status {done.returncode}"]
    if any(map(_FULL_DISK.search, lines)):
        raise CopyError("The host's disk is full. Free some space, or close a thread.")
    said = next((line for line in lines if line.startswith(("fatal:", "error:"))), lines[0])
    raise CopyError(f"Git failed on a copy of the project ({said[:300]}).")
