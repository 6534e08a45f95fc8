"""Snapshots of the workspace, in a git directory of Moothall's own. Everything here blocks."""

import os
import shutil
import stat
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from pathlib import Path

from moothall.errors import MoothallError
from moothall_hostd.workspace.git import run_git
from moothall_hostd.workspace.git_objects import (
    PLAIN,
    Change,
    create_git_dir,
    environment_for,
    joined,
    parse_changes,
    read_sides,
    split,
)
from moothall_hostd.workspace.ignored import Ignored, IgnoreError, folders_of, ignored_in
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.project import ProjectFile
from moothall_hostd.workspace.undo.scan import LeftOut, Scanner, private_inodes

FORMAT = 2
MAX_NEW_BYTES = 2 << 30
"""What one snapshot may add."""
_GIT_SECONDS = 120
_PACKED_FROM = 200
_READABLE_BY_ALL = stat.S_IRGRP | stat.S_IROTH
_CONFIG = "compression = 1\n"


class StoreError(Exception):
    """A snapshot cannot be taken or read. The message is for the room."""


@dataclass(frozen=True)
class Snapshot:
    """The workspace at one moment: a git tree, and notes on what was left out of it."""

    tree: str
    left_out: LeftOut
    begun_ns: int = 0
    permissions: dict[str, int] = field(default_factory=dict)
    """Of the stored files that not everyone may read."""
    repositories: Sequence[str] = ()
    """The folders of nested repositories."""
    private_inodes: frozenset[int] | None = None
    """None if they are not known."""


class Store:
    """Takes and compares one room's snapshots."""

    def __init__(self, folder: Path, workspace: Workspace) -> None:
        self.folder = folder
        self.workspace = workspace
        self._dir = folder / "git"
        self._scanner = Scanner(workspace)
        self._is_prepared = False
        self._tree = ""
        """That of the index, or empty if the index may have changed since."""
        self._indexed: set[str] = set()
        self._permissions: dict[str, int] = {}

    @property
    def git(self) -> str:
        if self.workspace.git is None:
            raise StoreError("there is no git outside the workspace. Install it, and restart")
        return self.workspace.git

    def listing(self) -> Ignored:
        """What git ignores. A file that stays private although git has stopped counts too."""
        root = self.workspace.root
        try:
            listed = ignored_in(root, self.git)
            kept_private = ProjectFile(self.workspace.home, root).read().kept_private
        except (IgnoreError, MoothallError) as error:
            raise StoreError(str(error).removesuffix(".")) from None
        kept = Ignored(frozenset(f"{x}/" if (root / x).is_dir() else x for x in kept_private))
        others = frozenset(filterfalse(kept.covers, listed.others)) if kept.paths else listed.others
        # Git also lists a folder if each file in it is ignored, though a new one would not be.
        holders = {x for path in listed.paths for x in folders_of(path.rstrip("/"))}
        return Ignored(listed.paths - holders | kept.paths, others, listed.repositories)

    def snapshot(self) -> Snapshot:
        begun_ns = time.time_ns()
        self.prepare()
        tree, self._tree = self._tree, ""
        if tree:
            # Both go through the whole workspace, so they run side by side.
            with ThreadPoolExecutor(1) as thread:
                modified = thread.submit(self._git, "diff-files", "--name-only", "-z")
                listing, suspect = self.listing(), _paths(modified.result())
        else:
            suspect = self._indexed = self._read_index()
            listing = self.listing()
        new = listing.others - self._indexed
        stored, left_out = self._scanner.sort(new | (listing.others & suspect), listing.paths)
        if sum(stored[path].st_size for path in stored.keys() & new) > MAX_NEW_BYTES:
            raise StoreError(
                f"the workspace has over {MAX_NEW_BYTES >> 30} GiB of new files. "
                "Name the bulky ones in a .gitignore"
            )
        gone = (self._indexed - listing.others) | (suspect - stored.keys())
        self._update_index(stored, gone)
        self._tree = (
            self._git("write-tree").decode().strip() if stored or gone or not tree else tree
        )
        return Snapshot(
            self._tree,
            left_out,
            begun_ns,
            dict(self._permissions),
            sorted(listing.repositories),
            private_inodes(self.workspace.root, left_out),
        )

    def add(self, mode: str, content: bytes) -> str:
        """Stores one file's content, and returns it as a side of a `Change`."""
        self.prepare()
        return f"{mode} {self._git('hash-object', '-w', '--stdin', given=content).decode().strip()}"

    def add_durably(self, contents: Iterable[bytes]) -> None:
        """Stores these so that they outlast a power cut."""
        self.prepare()
        incoming = self.folder / "incoming"
        incoming.mkdir(exist_ok=True)
        try:
            for number, content in enumerate(contents):
                (incoming / str(number)).write_bytes(content)
            names = [file.name for file in incoming.iterdir()]
            hashing = "hash-object", "-w", "--no-filters", "--"
            self._git("-C", str(incoming), "-c", "core.fsync=loose-object", *hashing, *names)
        finally:
            shutil.rmtree(incoming, ignore_errors=True)

    def journal_file(self, run_id: str) -> Path:
        return self.folder / f"{run_id}.json"

    def size(self) -> tuple[int, int]:
        """The bytes that the objects take on disk, and those of the largest pack."""
        counts = dict(x.split(": ") for x in self._git("count-objects", "-v").decode().splitlines())
        packs = (file.stat().st_size for file in self._dir.glob("objects/pack/*.pack"))
        return (int(counts["size"]) + int(counts["size-pack"])) << 10, max(packs, default=0)

    def keep_only(self, blobs: Iterable[str]) -> None:
        """Deletes every object but these and those of the latest snapshot."""
        self._indexed, self._tree = self._read_index(), ""
        entries = "".join(f"{PLAIN} blob {blob}\t{blob}\n" for blob in blobs)
        tree = self._git("mktree", given=entries.encode()).decode().strip()
        self._git("update-ref", "refs/kept", tree)
        self._git("repack", "-a", "-d", "-q", "-n", "--window=0", "--no-write-bitmap-index")
        self._git("prune", "--expire=now")

    def between(self, before: Snapshot, after: Snapshot) -> list[Change]:
        if before.tree == after.tree:
            return []
        return parse_changes(self._git("diff-tree", "-r", "-z", before.tree, after.tree))

    def contents(self, sides: Iterable[str]) -> Generator[bytes, None, None]:
        """Of each side in turn, and empty where there is no file."""
        damaged = StoreError("the room's snapshots are damaged")
        return read_sides(self.git, self._dir, sides, damaged)

    def check_format(self) -> None:
        known = (b"", *(b"%d" % each for each in range(1, FORMAT + 1)))
        with suppress(FileNotFoundError):
            if (self.folder / "format").read_bytes().strip() not in known:
                raise StoreError("the room's snapshots are from a later Moothall. Upgrade it")

    def prepare(self) -> None:
        """Makes the store, or raises an earlier one to today's format."""
        if self._is_prepared and self._dir.exists():
            return
        self.check_format()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        (self.folder / "format").write_text(f"{FORMAT}\n")
        create_git_dir(self._dir, _CONFIG)
        self._is_prepared, self._tree = True, ""

    def _read_index(self) -> set[str]:
        # The room's lock is ours, so this one was left by a crash.
        (self._dir / "index.lock").unlink(missing_ok=True)
        try:
            self._git("write-tree")
        except StoreError:
            # It is damaged, or names objects that are lost. It is only a cache.
            (self._dir / "index").unlink(missing_ok=True)
        return _paths(self._git("ls-files", "-z"))

    def _update_index(self, stored: dict[str, os.stat_result], gone: set[str]) -> None:
        if gone:
            self._git("update-index", "--force-remove", "-z", "--stdin", given=joined(sorted(gone)))
        if stored:
            # Many small files are far cheaper in one pack than each on its own.
            packed = ["-c", "core.bigFileThreshold=1"] if len(stored) >= _PACKED_FROM else []
            adding = "update-index", "--add", "--remove", "--replace", "-z", "--stdin"
            self._git(*packed, *adding, given=joined(sorted(stored)))
        if gone or stored:
            # Git is asked, because it passes over a file that was deleted after the scan.
            self._indexed = _paths(self._git("ls-files", "-z"))
        for path in (*gone, *stored):
            self._permissions.pop(path, None)
        for path, found in stored.items():
            if found.st_mode & _READABLE_BY_ALL != _READABLE_BY_ALL:
                self._permissions[path] = stat.S_IMODE(found.st_mode)

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        command, root = [self.git, *arguments], self.workspace.root
        environment = environment_for(self._dir) | {"GIT_WORK_TREE": str(root)}
        try:
            done = run_git(command, environment, root, given, _GIT_SECONDS)
        except TimeoutError as error:
            raise StoreError(str(error)) from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise StoreError(f"git failed ({said[:300]})")
        return done.stdout


def _paths(listed: bytes) -> set[str]:
    return set(split(listed))
