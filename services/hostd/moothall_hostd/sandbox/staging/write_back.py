"""Carries what a command changed in a staging copy over to the workspace. It all blocks.

Nothing is written over a save of the host's, and whatever is left out is named.
"""

import errno
import os
import stat
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from moothall_hostd.policy.protected import folded, is_protected_path
from moothall_hostd.sandbox import sweeper
from moothall_hostd.sandbox.staging.git_data import GitData
from moothall_hostd.sandbox.staging.object_store import STAND_IN
from moothall_hostd.sandbox.staging.tree import BYTECODE, Stamp, Tree, digest_of, listing
from moothall_hostd.sandbox.view import Access, View
from moothall_hostd.workspace.host_paths import names_below
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.replace import (
    Entry,
    FileChanged,
    open_folder,
    read_entry,
    replace_entry,
)

MAX_FILE_BYTES = 512 << 20
_NAMED = 5
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
# Other people's code, whose keys are test fixtures and whose certificates programs need.
_PACKAGES = frozenset({"node_modules", "site-packages"})
_CLOSED = "they are protected or private"
_CONTROLS = "a sandboxed command may not change git's hooks or settings"
_CONFLICT = "the host changed them meanwhile"
_GIT_CONFLICT = "the host used git meanwhile, so no commit, branch or staged change was kept"
_GIT_GONE = "a repository cannot be moved or deleted in the sandbox"
_MOVED = "they were moved to a name that could not be written"
_AFTER_FAILURE = "an earlier write failed"
_FORGED = "they are not what git would have stored"
_NO_OBJECTS = "git's objects could not all be kept"
_KEEPS_STASH = "a stash is dropped only if all else is written"
_WITH_GIT = "they follow a stash or a switch of branch that was not kept"
_WITHHELD = "git's content for them is that of a protected or private file"


class _LeftOut(Exception):
    """One change is not written. The argument says why, to follow "because"."""


class WriteBack:
    """Writes one command's changes. `kept` is the folders that stay in the staging copy."""

    def __init__(
        self,
        tree: Tree,
        view: View,
        git: GitData,
        kept: Collection[str],
        rewrite: Callable[[bytes], bytes],
    ) -> None:
        self._tree, self._view, self._git = tree, view, git
        self._now = listing(tree.root, kept, is_own=True)
        self._to_workspace = rewrite
        # By folded names, since on some disks .GIT/hooks is .git/hooks.
        self._closed = {
            access: {
                folded(name)
                for name in names_below(
                    tree.workspace, (path for path, its in view.rules.items() if its is access)
                )
            }
            for access in (Access.HIDDEN, Access.READ)
        }
        self._left_out: dict[str, list[str]] = {}
        self._unwritten_inodes: set[int] = set()
        self._has_failed = False
        """If so nothing more is removed, as it may hold the only copy of what was not written."""

    def run(self) -> list[str]:
        """Returns what the room should be told."""
        changed = [name for name in {**self._tree.staged, **self._now} if self._is_changed(name)]
        gits = [name for name in changed if self._git.holds(name)]
        files = [name for name in changed if not self._git.holds(name)]
        # Objects go first, so that no branch ever names a commit that is missing.
        has_objects = self._apply([name for name in gits if self._git.is_object(name)])
        state = [name for name in gits if self._is_git_state(name)]
        # The host's uncommitted work must at every moment be in its files or in its repository.
        if any(map(self._is_dropped_stash, state)):
            is_whole = self._apply(files)
            self._apply_git(state, "" if is_whole and has_objects else _KEEPS_STASH)
        elif self._apply_git(state, "" if has_objects else _NO_OBJECTS):
            self._apply(files)
        elif any(
            name.endswith(("/HEAD", "/refs/stash")) and "/logs/" not in name for name in state
        ):
            self._left_out[_WITH_GIT] = files
        else:
            self._apply(files)
        return [
            f"Its changes to these were not kept, because {why}: {_first_few(names)}."
            for why, names in self._left_out.items()
            if names
        ]

    def _apply_git(self, state: list[str], objection: str) -> bool:
        if why := objection or self._why_git_is_left(state):
            self._left_out.setdefault(why, []).extend(state)
            return False
        return self._apply(state, in_order=True)

    def _is_dropped_stash(self, name: str) -> bool:
        staged, now = self._tree.staged.get(name), self._now.get(name)
        if not staged or not name.endswith("/logs/refs/stash"):
            return False
        return not now or now.size < staged.stamp.size

    def _is_changed(self, name: str) -> bool:
        staged, now = self._tree.staged.get(name), self._now.get(name)
        if staged and stat.S_ISFIFO(staged.stamp.mode):
            return False
        if staged and now:
            return staged.stamp.mode != now.mode if now.is_folder else staged.stamp != now
        return True

    def _is_git_state(self, name: str) -> bool:
        if self._git.in_store(name) is not None or name.endswith(".lock"):
            return False
        if self._git.is_index(name) and name in self._now:
            with suppress(_LeftOut, FileChanged, OSError):
                if self._git.is_same_index(name, self._staged_entry(name).content):
                    # It now knows the staged files, which spares the next command reading them all.
                    staged = self._tree.staged
                    staged[name] = replace(staged[name], stamp=self._now[name])
                    return False
        return True

    def _why_git_is_left(self, names: list[str]) -> str:
        """Half of a commit is worse than none, so git's files go together or not at all."""
        if any(head in names and head not in self._now for head in self._git.heads()):
            return _GIT_GONE
        for name in names:
            path = self._tree.workspace / name
            if name in self._now and stat.S_ISLNK(self._now[name].mode):
                return _FORGED
            if path in self._view.rules or (name in self._now and self._now[name].is_folder):
                continue
            try:
                self._original(name)
            except FileChanged:
                return _GIT_CONFLICT
            if os.path.lexists(f"{path}.lock"):
                return _GIT_CONFLICT
        return ""

    def _apply(self, names: list[str], *, in_order: bool = False) -> bool:
        """Returns whether all were applied. With `in_order`, a failed write stops the rest.

        Old names are removed last, so that a moved file always has one, unless in the way.
        """
        staged, now = self._tree.staged, self._now
        retyped = {
            name
            for name in names
            if name in staged
            and name in now
            and staged[name].stamp.is_folder != now[name].is_folder
        }
        gone = sorted((name for name in names if name not in now or name in retyped), reverse=True)
        steps = [(self._remove, name) for name in gone if is_within(name, retyped)]
        steps += [(self._write, name) for name in sorted(names, key=_order) if name in now]
        steps += [(self._remove, name) for name in gone if not is_within(name, retyped)]
        is_whole = True
        for step, name in steps:
            try:
                if self._has_failed and (in_order or step == self._remove):
                    raise _LeftOut(_AFTER_FAILURE)
                self._check_open(name)
                step(name)
                continue
            except _LeftOut as refusal:
                why = str(refusal)
            except FileChanged:
                why = _CONFLICT
            except OSError as error:
                why = f"the write failed ({error.strerror})"
                self._has_failed |= in_order or error.errno in _DISK_FAULTS
            is_whole = False
            self._left_out.setdefault(why, []).append(name)
            if name in now:
                self._unwritten_inodes.add(now[name].inode)
        return is_whole

    def _check_open(self, name: str) -> None:
        if is_within(folded(name), self._closed[Access.HIDDEN]):
            raise _LeftOut(_CLOSED)
        if is_within(folded(name), self._closed[Access.READ]):
            raise _LeftOut(_CONTROLS)
        parts = name.split("/")
        if name in self._tree.staged or self._git.holds(name) or _PACKAGES.intersection(parts):
            return
        # `python -m venv .env` is common, and makes nothing secret.
        is_virtualenv = parts[0] == ".env" and ".env/pyvenv.cfg" in self._now
        if is_protected_path(parts[is_virtualenv:]):
            raise _LeftOut(_CLOSED)

    def _write(self, name: str) -> None:
        root, now = self._tree.workspace, self._now[name]
        path, staged = root / name, self._tree.staged.get(name)
        if now.is_folder:
            with open_folder(path, make_below=root) as folder, suppress(PermissionError):
                Path(f"/proc/self/fd/{folder}").chmod(stat.S_IMODE(now.mode))
            return
        entry = self._staged_entry(name)
        if path in self._view.copies:
            self._view.copy_files[path].write_bytes(entry.content)
            return
        is_object = self._git.is_object(name)
        if is_object and os.path.lexists(path):
            return
        if not is_object:
            entry = entry._replace(content=self._content_for(name, entry))
        elif not self._git.is_genuine(self._tree.root, name):
            raise _LeftOut(_FORGED)
        was_file = staged is not None and not staged.stamp.is_folder
        is_same = staged and (staged.digest, staged.stamp.mode) == (digest_of(entry[0]), now.mode)
        if staged and is_same and staged.stamp.modified == now.modified:
            return
        before = self._original(name) if was_file else None
        if not was_file and not entry.is_link and _PACKAGES.intersection(path.parts):
            _create(path, entry.content, now)
        elif not is_same:
            replace_entry(path, before, entry, root=root, permissions=lambda _: now.mode & 0o777)
        with open_folder(path.parent) as folder, suppress(OSError):
            times = (now.modified, now.modified)
            os.utime(path.name, ns=times, dir_fd=folder, follow_symlinks=False)

    def _content_for(self, name: str, entry: Entry) -> bytes:
        if entry.content.startswith(STAND_IN):
            raise _LeftOut(_WITHHELD)
        content = self._to_workspace(entry.content)
        if not folded(name).endswith("objects/info/alternates"):
            return content
        if entry.is_link or (borrowed := self._git.real_alternates(content)) is None:
            raise _LeftOut(_CONTROLS)
        return borrowed

    def _remove(self, name: str) -> None:
        path, stamp = self._tree.workspace / name, self._tree.staged[name].stamp
        if not os.path.lexists(path):
            return
        if stamp.inode in self._unwritten_inodes and name not in self._now:
            raise _LeftOut(_MOVED)
        if not stamp.is_folder:
            replace_entry(path, self._original(name), None, root=self._tree.workspace)
            return
        with open_folder(path):
            if (path / BYTECODE).is_dir():
                sweeper.sweep(path / BYTECODE)
        # A folder stays if it holds what the command could not see, or the host has added to it.
        with open_folder(path.parent) as folder, suppress(OSError):
            os.rmdir(path.name, dir_fd=folder)

    def _original(self, name: str) -> Entry | None:
        """What the workspace has. Raises `FileChanged` unless that is what the command got."""
        path, staged = self._tree.workspace / name, self._tree.staged.get(name)
        if not staged and os.path.lexists(path):
            raise FileChanged
        if not staged or staged.stamp.is_folder:
            return None
        with suppress(FileNotFoundError), open_folder(path.parent) as folder:
            entry = read_entry(folder, path.name, max(MAX_FILE_BYTES, staged.stamp.size))
            if entry and digest_of(entry.content) == staged.digest:
                return entry
            if entry and self._git.is_same_index(name, entry.content):
                return entry
        raise FileChanged

    def _staged_entry(self, name: str) -> Entry:
        path = self._tree.root / name
        with open_folder(path.parent) as folder:
            entry = read_entry(folder, path.name, MAX_FILE_BYTES)
        if entry is None:
            raise _LeftOut(f"they are pipes, or are over {MAX_FILE_BYTES >> 20} MB")
        return entry


def _create(path: Path, content: bytes, stamp: Stamp) -> None:
    """Without waiting for the disk, as one install makes tens of thousands of files."""
    with open_folder(path.parent) as folder:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(path.name, flags, stat.S_IMODE(stamp.mode) & 0o777, dir_fd=folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(content)
        except OSError:
            os.unlink(path.name, dir_fd=folder)
            raise


def _order(name: str) -> tuple[bool, str]:
    """Git's HEAD goes last, so that it never names a branch that is not yet written."""
    return name.endswith("/HEAD"), name


def _first_few(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return os.fsencode(", ".join(sorted(names)[:_NAMED])).decode(errors="replace") + more
