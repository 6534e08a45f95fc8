"""Reads one of the host's folders of git objects, and keeps a copy of part of it. It all blocks."""

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from moothall_hostd.sandbox import sweeper
from moothall_hostd.workspace.git import run_git
from moothall_hostd.workspace.host_paths import children
from moothall_hostd.workspace.repositories import worktree_folders
from moothall_hostd.workspace.walk import entries_under

STAND_IN = b"Moothall withholds this protected or private file from the sandbox.\n\0"
"""How a withheld file's content starts. With the NUL git takes it for binary, and merges none."""
_SECONDS = 300
_MAX_PACKS = 50
_MAX_LFS_POINTER_BYTES = 1024
_ID_AT_LINE_START = re.compile(r"^[0-9a-f]{40,64}\b", re.MULTILINE)
_PLAIN_GIT = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull,
    "GIT_ALLOW_PROTOCOL": "none",
}


class Unreadable(Exception):
    """Git failed. Its words are not passed on, since they can quote a file that a link leads to."""


class ObjectStore:
    """What a ref, a reflog or an index leads to in one repository, and a copy of that.

    Nothing else is copied: a file that was staged and then unstaged has no name to be judged by.
    """

    def __init__(self, git: str, store: Path, copy: Path) -> None:
        self._program, self._store = git, store
        self.copy = copy
        self.names: defaultdict[str, set[str]] = defaultdict(set)
        """Each path that was ever recorded, with the ids of what it held."""
        self.unjudged: set[str] = set()
        """Those that have got new ids since the caller emptied this."""
        self.withholds_lfs = False
        self._files: set[object] = set()
        self._tips: set[str] = set()
        self._reachable: set[str] = set()
        self._packed: set[str] = set()
        self._stand_ins: set[str] = set()

    def read(self) -> None:
        """Catches up with the repository."""
        files: set[object] = {x.path for x in entries_under(self._store) if x.is_file()}
        files.add(_text(self._store.with_name("shallow")))
        # Git stores no object that it finds in the copy, so none may outlast the real one.
        if not self._files <= files:
            self.forget()
        self._files = files
        self.copy.joinpath("pack").mkdir(parents=True, exist_ok=True)
        listing = "rev-list", "--ignore-missing", "--all", "--stdin"
        tips = set(self._git(*listing, "--reflog", "--no-walk", given=self._heads()).split())
        revisions = [*tips, *(f"^{tip}" for tip in self._tips)]
        everything = "--objects", "--indexed-objects", "--missing=allow-any"
        commits, named = [], []
        for line in self._git(*listing, *everything, given=revisions).split("\n")[:-1]:
            object_id, has_name, name = line.partition(" ")
            self._reachable.add(object_id)
            if not has_name:
                commits.append(object_id)
            elif name:
                named.append((name, object_id))
        # That listing gives an object only one of its names.
        for name, object_id in (*named, *self._changes(commits)):
            if object_id not in self.names[name]:
                self.names[name].add(object_id)
                self.unjudged.add(name)
        self._tips = tips

    def update_copy(self, secret: Collection[str]) -> None:
        """A secret file gets a stand-in, as git commits nothing while an object is missing."""
        sizes = self._file_sizes(self._reachable.intersection(secret))
        withheld = set(sizes)
        is_wrong = not (self._stand_ins <= withheld and self._packed.isdisjoint(withheld))
        if is_wrong or len(children(self.copy / "pack")) > 2 * _MAX_PACKS:
            self._empty_copy()
        if new := self._reachable - self._packed - withheld:
            # Deltas that exist are kept, and no time goes into finding more.
            packing = "pack-objects", "--quiet", "--window=1", "--delta-base-offset"
            self._git(*packing, str(self.copy / "pack/pack"), given=new, into_copy=True)
            self._packed |= new
        added = withheld - self._stand_ins
        if small := [each for each in added if sizes[each] < _MAX_LFS_POINTER_BYTES]:
            self.withholds_lfs |= "\noid sha256:" in self._git("cat-file", "--batch", given=small)
        for object_id in added:
            content = STAND_IN + object_id.encode()
            (self.copy / object_id[:2]).mkdir(exist_ok=True)
            loose = zlib.compress(b"blob %d\0%b" % (len(content), content))
            (self.copy / object_id[:2] / object_id[2:]).write_bytes(loose)
        self._stand_ins = withheld

    def forget(self) -> None:
        self._empty_copy()
        self.names.clear()
        self.unjudged.clear()
        self._tips, self._reachable = set(), set()

    def _empty_copy(self) -> None:
        if self.copy.exists():
            sweeper.sweep(self.copy)
        self.copy.joinpath("pack").mkdir(parents=True)
        self._packed, self._stand_ins, self.withholds_lfs = set(), set(), False

    def _heads(self) -> list[str]:
        """The commits that files such as FETCH_HEAD and MERGE_HEAD name."""
        folders = worktree_folders(self._store.parent)
        files = (file for folder in folders for file in folder.glob("*_HEAD"))
        return [found for file in files for found in _ID_AT_LINE_START.findall(_text(file))]

    def _changes(self, commits: list[str]) -> Iterator[tuple[str, str]]:
        """With -c, a merge lists the files that none of its parents had."""
        options = "--stdin", "-r", "-c", "--root", "--raw", "-z", "--no-commit-id", "--no-renames"
        fields = self._git("diff-tree", *options, given=commits).split("\0") if commits else []
        for change, name in zip(fields[::2], fields[1::2], strict=False):
            if (object_id := change.split()[-2]) in self._reachable:
                yield name, object_id

    def _file_sizes(self, ids: Collection[str]) -> dict[str, int]:
        """Of those that are files, and are not empty."""
        lines = self._git("cat-file", "--batch-check", given=ids).splitlines() if ids else []
        rows = (line.split() for line in lines)
        return {row[0]: int(row[2]) for row in rows if row[1] == "blob" and row[2] != "0"}

    def _git(self, *words: str, given: Iterable[str], into_copy: bool = False) -> str:
        variables = {"GIT_DIR": str(self._store.parent), "GIT_OBJECT_DIRECTORY": str(self._store)}
        if into_copy:
            escaped = re.sub(r'["\\]', r"\\\g<0>", str(self._store))
            variables["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{escaped}"'
            variables["GIT_OBJECT_DIRECTORY"] = str(self.copy)
        command = [self._program, "-c", "core.fsmonitor=", *words]
        lines = "".join(f"{line}\n" for line in given).encode()
        done = run_git(command, _PLAIN_GIT | variables, self.copy, lines, _SECONDS)
        if done.returncode:
            raise Unreadable
        return os.fsdecode(done.stdout)


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file() and not file.is_symlink():
            return file.read_text(errors="replace")
    return ""
