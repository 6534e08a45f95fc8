"""Records the workspace as a tree that holds nothing protected or private."""

import os
import stat
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse

from moothall_hostd.copies.disk import MAX_RECORDED_BYTES
from moothall_hostd.copies.ignore_rules import unignored_dependencies
from moothall_hostd.copies.store import CopyError, ObjectStore
from moothall_hostd.workspace.git_objects import PLAIN, joined, split
from moothall_hostd.workspace.host_paths import names_below
from moothall_hostd.workspace.ignored import Ignored, IgnoreError, folders_of, ignored_in
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.build_output import is_build_output
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.secret_scan import ScanResult, SecretScan
from moothall_hostd.workspace.walk import hard_links

MAX_NEW_BYTES = 4 << 30
"""What one recording may add."""
_PACKED_FROM = 200
_BLOCK_BYTES = 4096


@dataclass(frozen=True)
class Recording:
    """The workspace at one moment."""

    tree: str
    left_out: dict[str, str]
    """The files that git does not ignore and the tree lacks, and why."""
    dependencies: list[str]
    """The dependency and build folders, and compilers' files among the source."""
    links: list[str]
    """The ignored links outside those."""
    size: int
    """About how much disk the tree's files take."""


class Recorder:
    """Keeps a git index of the workspace, so that a recording reads only what has changed."""

    def __init__(self, store: ObjectStore, workspace: Workspace, scan: SecretScan) -> None:
        self._store, self._workspace, self._scan = store, workspace, scan
        self._lock = threading.Lock()
        self._indexed: dict[str, int] = {}
        """The disk that each file takes."""
        self.tree = ""
        """That of the index, or empty if the index cannot be trusted."""

    def record(self) -> Recording:
        with self._lock, self._store.in_use(), ThreadPoolExecutor(2) as threads:
            tree, self.tree = self.tree, ""
            if not tree:
                self._forget()
            # Each goes through the whole workspace, so they run side by side.
            modified = threads.submit(self._git, "diff-files", "--name-only", "-z")
            scanned = threads.submit(self._scan.run)
            listed, found = self._listing(), scanned.result()
            if found.problem:
                raise CopyError(f"The project cannot be copied. {found.problem}")
            wanted, left_out = self._without_secrets(listed, found)
            unsure = (wanted - self._indexed.keys()) | (wanted & {*split(modified.result())})
            stored = self._storable(unsure, left_out)
            gone = self._indexed.keys() - (wanted - unsure) - stored.keys()
            self._update_index(stored, gone)
            if stored or gone or not tree:
                tree = self._git("write-tree").decode().strip()
            self.tree = tree
            dependencies, links = self._dependencies_and_links(listed, found)
            return Recording(tree, left_out, dependencies, links, sum(self._indexed.values()))

    def _forget(self) -> None:
        """The index is only a cache, and an earlier start may have protected fewer paths."""
        for name in ("index", "index.lock"):
            (self._store.folder / name).unlink(missing_ok=True)
        self._indexed = {}

    def _listing(self) -> Ignored:
        try:
            listed = ignored_in(self._workspace.root, self._store.program)
            folders = unignored_dependencies(self._workspace, listed.others)
        except IgnoreError as error:
            raise CopyError(f"The project cannot be copied, as {error}.") from None
        if not folders:
            return listed
        others = frozenset(filterfalse(Ignored(frozenset(folders)).covers, listed.others))
        return Ignored(listed.paths | folders, others)

    def _without_secrets(
        self, listed: Ignored, found: ScanResult
    ) -> tuple[set[str], dict[str, str]]:
        """The files to record, and the others with a reason. It covers those in the index too."""
        root, project = self._workspace.root, self._scan.private_files.project.read()
        hidden = [*found.protected, *(root / path for path in found.private)]
        protected = {*names_below(root, [*found.protected, *hard_links(root, hidden)])}
        # Read after the listing, in case a tainted call has just edited a .gitignore.
        private = self._scan.private_files.without(project.kept_private, project.shared)
        left_out: dict[str, str] = {}
        for reason, names in (("private", private), ("protected", protected)):
            folders = tuple(f"{name}/" for name in names if (root / name).is_dir())
            inside = (x for x in listed.others if x.startswith(folders)) if folders else ()
            left_out |= dict.fromkeys([*(listed.others & names), *inside], reason)
        return set(listed.others - left_out.keys()), left_out

    def _storable(self, paths: Iterable[str], left_out: dict[str, str]) -> dict[str, int]:
        """With the disk that each takes. Any other that still exists is added to `left_out`."""
        root, is_closed = self._workspace.root, self._workspace.closed_paths()
        stored = {}

        @cache
        def is_plain(folder: str) -> bool:
            """Git still lists a tracked file when a link has taken the place of its folder."""
            return not any((root / each).is_symlink() for each in folders_of(f"{folder}/"))

        for path in paths:
            whole = f"{root}/{path}"
            try:
                found = os.lstat(whole)
            except OSError:
                continue
            if stat.S_ISDIR(found.st_mode) or not is_plain(path.rpartition("/")[0]):
                continue
            is_readable = stat.S_ISREG(found.st_mode) and os.access(whole, os.R_OK)
            if is_closed(path):
                left_out[path] = "protected"
            elif found.st_size > MAX_RECORDED_BYTES:
                left_out[path] = f"over {MAX_RECORDED_BYTES >> 20} MiB"
            elif not (is_readable or stat.S_ISLNK(found.st_mode)):
                left_out[path] = "unreadable"
            else:
                stored[path] = max(found.st_size, _BLOCK_BYTES)
        if (size := sum(stored.values())) > MAX_NEW_BYTES:
            raise CopyError(
                f"The project has over {MAX_NEW_BYTES >> 30} GiB of files, too much to copy. "
                "The host can name the bulky ones in a .gitignore."
            )
        self._store.check_room_for(size)
        return stored

    def _update_index(self, stored: dict[str, int], gone: set[str]) -> None:
        if gone:
            self._git("update-index", "--force-remove", "-z", "--stdin", given=joined(gone))
        if stored:
            # Git would write a file for each object, and its own way to pack them is quadratic.
            if len(stored) >= _PACKED_FROM:
                self._store.add(self._contents(stored), packed=True)
            adding = "update-index", "--add", "--remove", "--replace", "-z", "--stdin"
            self._git(*adding, given=joined(sorted(stored)))
        if gone or stored:
            # Git is asked, because it passes over a file that was deleted after the listing.
            sizes = self._indexed | stored
            self._indexed = {
                path: sizes[path] for path in split(self._git("ls-files", "-z")) if path in sizes
            }

    def _contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Of the regular files. Git stores any that this passes over, or that then changes."""
        root, flags = self._workspace.root, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        for path in sorted(paths):
            try:
                with os.fdopen(os.open(f"{root}/{path}", flags), "rb", buffering=0) as file:
                    content = file.read()
            except OSError:
                continue
            yield PLAIN, content or b""

    def _dependencies_and_links(
        self, listed: Ignored, found: ScanResult
    ) -> tuple[list[str], list[str]]:
        root = self._workspace.root
        passed = {*names_below(root, found.protected), *self._scan.private_files.by_rule}
        dependencies, links = [], []
        for path in sorted(listed.paths):
            if is_within(name := path.rstrip("/"), passed):
                continue
            if (root / name).is_symlink():
                links.append(name)
            elif is_build_output(str(root), path):
                dependencies.append(name)
                passed.add(name)
        return dependencies, links

    def _git(self, *arguments: str, given: bytes = b"") -> bytes:
        return self._store.git(*arguments, given=given, GIT_WORK_TREE=str(self._workspace.root))
