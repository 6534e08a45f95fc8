"""Finds the workspace's protected and private files, and teaches the redactor their secrets."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from moothall.errors import MoothallError
from moothall_hostd.errors import ToolError
from moothall_hostd.policy.protected import folded, is_protected
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_file
from moothall_hostd.workspace.host_paths import children, exists
from moothall_hostd.workspace.ignored import IgnoreError, has_repository, ignored_paths
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.build_output import is_build_output
from moothall_hostd.workspace.private.files import PrivateFiles, is_within
from moothall_hostd.workspace.repositories import common_folder, git_folder
from moothall_hostd.workspace.walk import SETTLED_NANOSECONDS, files_in

MAX_SCANNED = 500_000
"""Names, in each of: the source, private folders, and build folders."""
_MAX_LEARNED_PER_PRIVATE_FOLDER = 500
# Other people's code, whose keys are test fixtures and whose certificates programs need.
_NOT_SCANNED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})


@dataclass(frozen=True)
class ScanResult:
    """The protected and private files that one scan of the workspace found."""

    protected: tuple[Path, ...] = ()
    unscanned: tuple[Path, ...] = ()
    """Folders that could not be read, or lay past the limit. They may hold protected files."""
    private: frozenset[str] = frozenset()
    """Those that the host has not shared, relative to the workspace."""
    problem: str = ""
    """Why the private files are not known, if they are not."""

    def known_private(self) -> frozenset[str]:
        """For a tainted run, which must not go on as if there were none."""
        if self.problem:
            raise ToolError(f"Nothing was done, as the private files are not known. {self.problem}")
        return self.private


@dataclass(frozen=True)
class _Listing:
    changed_at: int
    size: int
    protected: list[str]
    folders: list[str]
    has_git: bool


class SecretScan:
    """Scans one workspace for secrets. Its methods block, and any thread may call them."""

    def __init__(self, workspace: Workspace, redactor: Redactor) -> None:
        self.latest = ScanResult()
        self.private_files = PrivateFiles(workspace.root, workspace.home)
        self._workspace = workspace
        self._redactor = redactor
        self._lock = threading.RLock()
        self._listings: dict[str, _Listing] = {}
        self._learned: dict[Path, tuple[int, int]] = {}

    def run(self) -> ScanResult:
        with self._lock:
            ignored, private, problem = set[str](), set[str](), ""
            try:
                ignored = ignored_paths(self._workspace.root, self._workspace.git)
            except IgnoreError as error:
                problem = f"Git cannot say which files it ignores: {error}."
            unscanned = self._walk(ignored)
            try:
                private = self.private_files.find(ignored)
            except (MoothallError, OSError) as error:
                problem = str(error)
            if not self._listings:
                problem = f"The workspace cannot be read, or holds over {MAX_SCANNED:,} names."
            protected = self._with_link_targets(
                [Path(path) for listing in self._listings.values() for path in listing.protected]
            )
            self._learn_all(protected, self._find_git_folders())
            # A protected file is not private as well, since no answer opens it.
            private -= {self._workspace.show(path) for path in protected}
            self.latest = ScanResult(tuple(protected), unscanned, frozenset(private), problem)
            return self.latest

    def learn_likely_changes(self) -> None:
        """A quick stand-in for a scan, which waits for none.

        It reads the protected files of the latest scan again, and any new one in the top folder.
        """
        on_top = (x for x in children(self._workspace.root) if is_protected(x.name) and x.is_file())
        for path in {*self.latest.protected, *on_top}:
            for file in _files_in(path):
                self._learn(file, private=False)

    @property
    def name_count(self) -> int:
        """Of the files and folders that the latest scan listed."""
        return sum(listing.size for listing in self._listings.values())

    def before_tainted_call(self) -> None:
        with self._lock:
            self.private_files.before_tainted_call(self.run().known_private())

    def after_tainted_call(self) -> None:
        with self._lock:
            if not (found := self.run()).problem:
                self.private_files.after_tainted_call(found.private)

    def learn_if_private(self, path: Path) -> None:
        """Before a tool shows it, since a scan reads only part of a large private folder."""
        if is_within(self._workspace.show(path), self.private_files.by_rule):
            for file in _files_in(path):
                self._learn(file, private=True)

    def _learn(self, file: Path, *, private: bool) -> None:
        """Teach the redactor a file's secrets, unless it has seen this version."""
        with suppress(OSError):
            found = file.stat()
            if self._learned.get(file) != (version := (found.st_ctime_ns, found.st_size)):
                learn_file(self._redactor, file, private=private)
                self._learned[file] = version

    def _walk(self, ignored: set[str]) -> tuple[Path, ...]:
        """Lists the folders anew, and returns those that it could not.

        What nested repositories ignore is added to `ignored`. Ignored folders have limits of their
        own, so that they cannot use up the source's.
        """
        listings, unscanned = dict[str, _Listing](), list[Path]()
        root = str(self._workspace.root)
        source, private, build = deque([root]), deque[str](), deque[str]()
        for waiting in (source, private, build):
            budget = MAX_SCANNED
            while waiting:
                folder = waiting.popleft()
                if not (listing := self._list(folder, budget)):
                    unscanned += [Path(folder)] if os.path.lexists(folder) else []
                    continue
                listings[folder], budget = listing, budget - listing.size
                if listing.has_git and waiting is source and folder != root:
                    ignored |= self._ignored_in_nested(Path(folder))
                for below in listing.folders:
                    relative = f"{below[len(root) + 1 :]}/"
                    if waiting is not source or relative not in ignored:
                        waiting.append(below)
                    else:
                        (build if is_build_output(root, relative) else private).append(below)
        self._listings = listings
        return tuple(unscanned)

    def _ignored_in_nested(self, repository: Path) -> set[str]:
        """One that git cannot read counts as ignored whole."""
        try:
            is_real = has_repository(repository)
            paths = ignored_paths(repository, self._workspace.git) if is_real else set()
        except IgnoreError:
            paths = {""}
        return {f"{repository.relative_to(self._workspace.root)}/{path}" for path in paths}

    def _list(self, folder: str, budget: int) -> _Listing | None:
        """None if the folder cannot be read, or holds more names than the budget."""
        try:
            changed_at = os.lstat(folder).st_ctime_ns
            if (known := self._listings.get(folder)) and known.changed_at == changed_at:
                return known if known.size <= budget else None
            with os.scandir(folder) as found:
                entries = list(islice(found, budget + 1))
        except OSError:
            return None
        if len(entries) > budget:
            return None
        protected, folders, parent = [], [], folder.rpartition("/")[2]
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            by_name = is_protected(entry.name, parent) and not _is_virtualenv(Path(entry.path))
            if by_name or self._workspace.is_named_by_host(entry.path, is_folder=is_folder):
                protected.append(entry.path)
            elif is_folder and entry.name not in _NOT_SCANNED:
                folders.append(entry.path)
        is_settled = time.time_ns() - changed_at > SETTLED_NANOSECONDS
        has_git = any(entry.name == ".git" for entry in entries)
        return _Listing(changed_at if is_settled else 0, len(entries), protected, folders, has_git)

    def _with_link_targets(self, protected: list[Path]) -> list[Path]:
        """What a link with a protected name leads to is protected too."""
        workspace = self._workspace
        targets = {Path(os.path.realpath(path)) for path in protected if path.is_symlink()}
        workspace.linked_secrets = frozenset(
            target
            for target in targets - {workspace.root}
            if target.is_relative_to(workspace.root) and not (target / "pyvenv.cfg").is_file()
        )
        return [*protected, *sorted(workspace.linked_secrets - {*protected})]

    def _find_git_folders(self) -> list[Path]:
        """Where each `.git` leads. The workspace is told of those that are inside it."""
        root = self._workspace.root
        markers = (Path(folder, ".git") for folder, x in self._listings.items() if x.has_git)
        folders = [git_folder(marker) for marker in markers]
        inside = (x for x in folders if root in x.parents and exists(x / "HEAD"))
        self._workspace.git_folders = frozenset(folded(str(x.relative_to(root))) for x in inside)
        return folders

    def _learn_all(self, protected: list[Path], git_folders: list[Path]) -> None:
        for path in protected:
            for file in _files_in(path):
                self._learn(file, private=False)
        for name in self.private_files.by_rule:
            files = _files_in(self._workspace.root / name)
            for file in islice(files, _MAX_LEARNED_PER_PRIVATE_FOLDER):
                self._learn(file, private=not is_protected(file.name, file.parent.name))
        for folder in git_folders:
            self._learn(common_folder(folder) / "config", private=True)


def _is_virtualenv(path: Path) -> bool:
    """`python -m venv .env` is common, and makes nothing secret."""
    return path.name == ".env" and not path.is_symlink() and (path / "pyvenv.cfg").is_file()


def _files_in(path: Path) -> Iterator[Path]:
    """The file itself, or the files in the folder, shallow ones first."""
    yield path
    yield from files_in(path, _NOT_SCANNED)
