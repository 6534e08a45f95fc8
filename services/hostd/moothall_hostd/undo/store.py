"""Snapshots of the workspace, in a git directory of Moothall's own. Everything here blocks."""

import os
import stat
import subprocess
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from moothall_hostd.protected import folded
from moothall_hostd.tools.workspace import Workspace

FORMAT = 1
MAX_FILE_BYTES = 10 << 20
MAX_NEW_BYTES = 2 << 30
"""What one snapshot may add."""
LINK, EXECUTABLE, PLAIN = "120000", "100755", "100644"
_GIT_SECONDS = 120
_PACKED_FROM = 200
_FILE_CLOCK_LAG_NS = 20_000_000
_WATCHED_PER_FOLDER, _WATCHED = 200, 1000
_CONFIG = """\
[core]
repositoryformatversion = 0
filemode = true
hooksPath = /dev/null
fsmonitor = false
protectNTFS = false
compression = 1
[user]
name = Moothall
email = moothall@invalid
"""
# This file outranks every .gitattributes, so bytes are stored as they are.
_ATTRIBUTES = "* -text -eol -crlf -filter -ident !working-tree-encoding\n"


class StoreError(Exception):
    """The message is for the room."""


class Change(NamedTuple):
    """Each side is a mode and a blob's id with a space between, or "" where there is no file."""

    path: str
    before: str
    after: str


@dataclass(frozen=True)
class Snapshot:
    tree: str
    left_out: dict[str, tuple[str, str]]
    """Why each path is not in the tree, and its stamp. A folder's path ends with a slash."""
    begun_ns: int = 0


class Store:
    def __init__(self, folder: Path, workspace: Workspace, git: str | None) -> None:
        self.folder = folder
        self.workspace = workspace
        self._program = git
        self._dir = folder / "git"
        self._tree = ""
        """That of the index and HEAD, when it is known that they agree."""
        self._secret_stamps: set[str] = set()

    def snapshot(self) -> Snapshot:
        begun_ns = time.time_ns()
        tree, self._tree = self._tree or self._open(), ""
        entered: set[str] = set()
        while True:
            listed = self._status()
            left_out, kept, gone, nested = self._sort(listed)
            if gone:
                self._git("update-index", "--force-remove", "-z", "--stdin", given=_listed(gone))
            if kept:
                # Many small files are far cheaper in one pack than each on its own.
                packed = ["-c", "core.bigFileThreshold=1"] * (len(kept) >= _PACKED_FROM)
                adding = "update-index", "--add", "--remove", "--replace", "-z", "--stdin"
                self._git(*packed, *adding, given=_listed(kept))
            tree = "" if gone or kept else tree
            if not (fresh := set(nested) - entered):
                break
            # Git looks into another repository only where the index has a path in it already.
            # The next round finds that this one does not exist, and drops it.
            entered |= fresh
            empty = self._git("hash-object", "-w", "--stdin").decode().strip()
            marks = (f"{PLAIN} {empty}\t{folder}.moothall-{empty}" for folder in fresh)
            self._git("update-index", "--replace", "-z", "--index-info", given=_listed(marks))
        self._tree = tree or self._commit()
        return Snapshot(self._tree, left_out, begun_ns)

    def between(self, before: Snapshot, after: Snapshot) -> list[Change]:
        if before.tree == after.tree:
            return []
        fields = self._git("diff-tree", "-r", "-z", before.tree, after.tree).split(b"\0")
        changes = []
        for facts, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old, new, kind = facts.decode()[1:].split()
            sides = f"{old_mode} {old}" * (kind != "A"), f"{new_mode} {new}" * (kind != "D")
            changes.append(Change(os.fsdecode(path), *sides))
        return changes

    def contents(self, sides: Iterable[str]) -> Generator[bytes, None, None]:
        """Of each side in turn, and empty where there is no file."""
        with subprocess.Popen(
            self._command("cat-file", "--batch"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self.folder,
            env=self._environment(),
        ) as git:
            assert git.stdin
            assert git.stdout
            for side in sides:
                if not side:
                    yield b""
                    continue
                git.stdin.write(f"{side.split()[1]}\n".encode())
                git.stdin.flush()
                header = git.stdout.readline().split()
                if header[1:2] != [b"blob"]:
                    raise StoreError("the room's snapshots are damaged")
                yield git.stdout.read(int(header[2]) + 1)[:-1]

    def stamp(self, path: str) -> str:
        """It changes when the file does, and not when it is moved."""
        try:
            return _stamp(os.lstat(f"{self.workspace.root}/{path.rstrip('/')}"))
        except OSError:
            return ""

    def predates(self, path: str, snapshot: Snapshot) -> bool:
        """It was last written before that snapshot, wherever it then was."""
        try:
            written = os.lstat(f"{self.workspace.root}/{path}").st_mtime_ns
        except OSError:
            return False
        return written < snapshot.begun_ns - _FILE_CLOCK_LAG_NS

    def check_format(self) -> None:
        with suppress(FileNotFoundError):
            if (self.folder / "format").read_bytes().strip() not in (b"", b"%d" % FORMAT):
                raise StoreError("the room's snapshots are from a later Moothall. Upgrade it")

    def _open(self) -> str:
        self._command()
        self.check_format()
        self.folder.mkdir(mode=0o700, exist_ok=True)
        for name in ("objects", "refs", "info"):
            (self._dir / name).mkdir(parents=True, exist_ok=True)
        (self.folder / "format").write_text(f"{FORMAT}\n")
        (self._dir / "config").write_text(_CONFIG)
        (self._dir / "info/attributes").write_text(_ATTRIBUTES)
        (self._dir / "HEAD").write_text("ref: refs/heads/none\n")
        # The room's lock is ours, so this one was left by a crash.
        (self._dir / "index.lock").unlink(missing_ok=True)
        if not (self._dir / "index").exists():
            return ""
        try:
            return self._commit()
        except StoreError:
            (self._dir / "index").unlink()
            return ""

    def _commit(self) -> str:
        """With HEAD at the index, `git status` has only the workspace's changes to list."""
        tree = self._git("write-tree").decode().strip()
        (self._dir / "HEAD").write_bytes(self._git("commit-tree", "-m", "snapshot", tree))
        return tree

    def _status(self) -> list[tuple[str, str]]:
        flags = "--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames"
        lines = os.fsdecode(self._git("status", *flags, "--ignore-submodules=all")).split("\0")
        return [(line[1], line[3:]) for line in lines if line and line[1] != " "]

    def _sort(
        self, listed: list[tuple[str, str]]
    ) -> tuple[dict[str, tuple[str, str]], list[str], list[str], list[str]]:
        """Into what is left out, what is stored, what leaves the index, and other repositories."""
        left_out: dict[str, tuple[str, str]] = {}
        kept, gone, nested, total = [], [], [], 0
        root, is_shut, budget = self.workspace.root, guard(self.workspace), _WATCHED
        for state, path in listed:
            try:
                found = None if state == "D" else os.lstat(f"{root}/{path}")
            except OSError:
                found = None
            reason = ""
            if found is None:
                pass
            elif is_shut(path) or _stamp(found) in self._secret_stamps:
                reason = "protected"
                self._secret_stamps.add(_stamp(found))
            elif state == "!":
                reason = "ignored"
            elif stat.S_ISDIR(found.st_mode):
                nested.append(f"{path.rstrip('/')}/")
            elif found.st_size > MAX_FILE_BYTES:
                reason = "too large"
            elif stat.S_ISLNK(found.st_mode) or (
                stat.S_ISREG(found.st_mode) and os.access(f"{root}/{path}", os.R_OK)
            ):
                kept.append(path)
                total += found.st_size
                continue
            else:
                reason = "unreadable"
            if found and reason:
                left_out[path] = reason, _stamp(found)
                if path.endswith("/") and budget > 0:
                    inside = list(islice(_stamps_under(f"{root}/{path}"), _WATCHED_PER_FOLDER))
                    left_out[path] = reason, f"{_stamp(found)} {hash(frozenset(inside))}"
                    budget -= len(inside)
            if state not in "?!":
                gone.append(path)
        if total > MAX_NEW_BYTES:
            raise StoreError(
                f"the workspace has over {MAX_NEW_BYTES >> 30} GiB of new files. "
                "Name the bulky ones in a .gitignore"
            )
        return left_out, kept, gone, nested

    def _command(self, *arguments: str) -> list[str]:
        if self._program is None:
            raise StoreError("there is no git outside the workspace. Install it, and restart")
        return [self._program, *arguments]

    def _environment(self) -> dict[str, str]:
        """Nothing of the user's, so that no setting of theirs or the workspace's is read."""
        return {
            "GIT_DIR": str(self._dir),
            "GIT_WORK_TREE": str(self.workspace.root),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "HOME": str(self._dir),
            "PATH": os.defpath,
            "LC_ALL": "C",
        }

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        try:
            done = subprocess.run(
                self._command(*arguments),
                input=given,
                capture_output=True,
                cwd=self.workspace.root,
                env=self._environment(),
                timeout=_GIT_SECONDS,
                check=False,
                # Ctrl+C in the host's terminal must not spoil the last snapshot.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise StoreError(f"git took over {_GIT_SECONDS} s") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise StoreError(f"git failed ({said[:300]})")
        return done.stdout


def guard(workspace: Workspace) -> Callable[[str], bool]:
    """Tells whether a path is protected or git's own, or is in a folder that is."""

    @cache
    def is_shut(path: str) -> bool:
        folder, slash, name = path.rstrip("/").rpartition("/")
        return (
            (bool(slash) and is_shut(f"{folder}/"))
            or folded(name) == ".git"
            or workspace.is_protected(workspace.root / path, is_folder=path.endswith("/"))
        )

    return is_shut


def _listed(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _stamp(found: os.stat_result) -> str:
    return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}"


def _stamps_under(top: str) -> Iterator[tuple[int, int, int]]:
    """Shallow ones first. Numbers, since those hash alike after a restart."""
    folders = deque([top])
    while folders:
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                found = entry.stat(follow_symlinks=False)
                yield found.st_ino, found.st_size, found.st_mtime_ns
                if stat.S_ISDIR(found.st_mode):
                    folders.append(entry.path)
