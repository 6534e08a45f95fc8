"""One copy of the project: its base, its files once it needs them, and its changes."""

import os
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from moothall_hostd.copies import disk, ignored_files, merge, repository
from moothall_hostd.copies.history import Head, Histories, History, Withheld, alternates
from moothall_hostd.copies.masks import CopyMasks, SecretSearch
from moothall_hostd.copies.merge import Merge
from moothall_hostd.copies.recorder import Recorder, Recording
from moothall_hostd.copies.scanner import MAX_NEW_FILES, Scanner, Snapshot
from moothall_hostd.copies.state import NAME, CopyState
from moothall_hostd.copies.store import CopyError, ObjectStore
from moothall_hostd.policy.protected import folded
from moothall_hostd.sandbox.sweeper import sweep
from moothall_hostd.workspace.copy_layout import CopyLayout
from moothall_hostd.workspace.git_objects import PLAIN, Change, split
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.replace import FileChanged
from moothall_hostd.workspace.secret_scan import SecretScan
from moothall_hostd.workspace.undo.report import shown

_MAX_NAMED = 5


@dataclass(frozen=True)
class Source:
    """The workspace, and all that its copies share."""

    workspace: Workspace
    scan: SecretScan
    store: ObjectStore
    recorder: Recorder
    histories: Histories
    secrets: SecretSearch


class Copy:
    """A copy of the project. It is only a recorded tree until `check_out`.

    Its methods take turns, and raise `CopyError`.
    """

    def __init__(self, folder: Path, source: Source) -> None:
        self.folder = folder
        self._source, self._store = source, source.store
        self._lock = threading.RLock()
        self._state: CopyState | None = None
        self._scanner: Scanner | None = None
        self._masks: CopyMasks | None = None
        self._opened: set[str] | None = None
        """The private paths that the ignored files in it were last chosen by."""
        self._moves: deque[Callable[[], Sequence[Change]]] = deque()
        self._is_working = self._is_deleted = False
        self.latest: Snapshot | None = None

    @property
    def state(self) -> CopyState:
        assert self._state, "record_base comes first"
        return self._state

    @property
    def layout(self) -> CopyLayout:
        state, top = self.state, self.folder / "tree"
        return CopyLayout(
            workspace=self._source.workspace.root,
            folder=self.folder,
            top=top,
            files=top / state.head.prefix,
            dependencies=tuple(state.dependencies),
            readable=tuple(self._source.histories.folder / name for name in state.packs),
        )

    def record_base(self) -> None:
        """Of the workspace as it is now, unless there is a base already."""
        with self._working():
            pass

    def recorded_file(self, name: str) -> bytes | None:
        """The file of this name, in any case, at the top of the base. Its links are followed."""
        with self._working() as state:
            names = split(self._store.git("ls-tree", "-z", "--name-only", state.base))
            if not (found := min((x for x in names if x.lower() == name.lower()), default="")):
                return None
            asked = f"{state.base}:{found}\n".encode()
            answer = self._store.git("cat-file", "--batch", "--follow-symlinks", given=asked)
            header, _, content = answer.partition(b"\n")
            return content[:-1] if b" blob " in header else None

    def workspace_changes(self) -> list[Change]:
        """What the host has changed since the base."""
        with self._working() as state:
            return self._store.changes(state.base, self._source.recorder.record().tree)

    def check_out(self, spare: "Copy | None" = None) -> bool:
        """Makes the files from the base. False if they exist. A failure leaves none.

        It takes over the files of a `spare` that has never been used, which is quicker.
        """
        with self._working() as state:
            if state.is_checked_out:
                return False
            layout, git_folder = self.layout, self.folder / "git"
            sweep(layout.top)
            self._store.check_room_for(state.size)
            try:
                layout.files.mkdir(parents=True)
                with ThreadPoolExecutor(1) as thread:
                    warnings = thread.submit(self._make_repository, git_folder)
                    index = self.folder / "index"
                    if spare and spare._hand_over(layout.files, index):
                        self._store.reset(state.base, layout.files, index)
                    else:
                        self._store.check_out(state.base, layout.files, index)
                state.warnings += warnings.result()
                git_folder.rename(layout.top / ".git")
            except BaseException:
                sweep(layout.top)
                raise
            state.is_checked_out = True
            state.write(self.folder)
            return True

    def bring_ignored(self, opened: Collection[str] = (), *, refresh: bool = False) -> None:
        """Leaves it with the private files that are shared or `opened`, and with no other.

        A file that is there already stays as it is, unless the host's has changed and `refresh`.
        """
        workspace, scan = self._source.workspace, self._source.scan
        with self._working() as state:
            allowed = {*scan.private_files.project.read().shared, *opened}
            if not state.is_checked_out or (allowed == self._opened and not refresh):
                return
            root, had, self._opened = self.layout.files, state.brought, None
            wanted = ignored_files.wanted(workspace, scan, state.links, allowed)
            for path in had.keys() - wanted.keys():
                disk.delete(root, path)
            new = {x for x in wanted if x not in had and not disk.status(root / x)}
            new |= {x for x in wanted if refresh and had.get(x, wanted[x]) != wanted[x]}
            state.brought = {x: had[x] for x in had if x in wanted} | {x: wanted[x] for x in new}
            # First, so that a file that was opened for one call is taken out after a crash too.
            if state.brought != had:
                state.write(self.folder)
            for path in new:
                ignored_files.bring(workspace.root, root, path)
            self._opened = allowed

    def masks(self, *, for_command: bool = False) -> CopyMasks:
        """Always the same object, brought up to date. A command can copy the files lent to it."""
        secrets, project = self._source.secrets, self._source.scan.private_files.project
        with self._working() as state:
            if not self._masks:
                is_case_blind = (self.folder / NAME.upper()).exists()
                self._masks = CopyMasks(secrets.redactor, folded if is_case_blind else str)
            files = state.brought.keys() - state.links
            shared = project.read().shared
            lent = set() if for_command else {x for x in files if not is_within(x, shared)}
            given = secrets.in_workspace({path: state.brought[path] for path in files - lent})
            self._masks.update(secrets.in_tree(state.base) | given, state.typed, lent)
            return self._masks

    def note_typed(self, path: str) -> None:
        """Before a file tool writes it with no card."""
        with self._working() as state:
            if path not in state.typed:
                state.typed.append(path)
                state.write(self.folder)

    def snapshot(self, most_new: int = MAX_NEW_FILES) -> Snapshot:
        """With more new files than that, it is refused before any is read."""
        with self._working() as state:
            taken = Snapshot(state.base, state.base)
            if state.is_checked_out:
                brought = ignored_files.untouched(self.layout.files, state.brought)
                foreign = {*state.dependencies, *brought}
                taken = self._own_scanner().snapshot(state.base, foreign, most_new)
            self.latest = taken
            return taken

    def keep(self, snapshot: Snapshot) -> None:
        """Its two trees stay in the store for as long as the copy does."""
        with self._working() as state:
            state.kept = sorted({*state.kept, snapshot.base, snapshot.tree})
            state.write(self.folder)

    def update(self) -> Merge:
        """Merges in what the host has changed since the base, which then moves on."""
        with self._working() as state:
            now = self._source.recorder.record()
            changes = self._store.changes(state.base, now.tree)
            if state.is_checked_out:
                # A file that was private may be tracked now, and is then no longer hostd's to move.
                for path in state.brought.keys() & {change.path for change in changes}:
                    disk.delete(self.layout.files, path)
                    del state.brought[path]
                merged = self.merge(changes, ("thread", "workspace"))
            else:
                merged = Merge(changes)
                state.head, state.warnings = Head.of(self._source.workspace), _lacks(now)
            state.base, state.dependencies, state.links = now.tree, now.dependencies, now.links
            state.write(self.folder)
            self.bring_ignored(refresh=True)
            return merged

    def merge(self, changes: Sequence[Change], labels: tuple[str, str]) -> Merge:
        """Into its files. `labels` name its own side and the changes' in conflict markers."""
        with self._working():
            merged = merge.into_folder(self._store, self.layout.files, changes, labels)
            disk.apply(self._store, self.layout.files, merged.changes)
            return merged

    def move_base(self, changes: Sequence[Change]) -> None:
        """The workspace has taken these changes, so they no longer count as the thread's."""
        with self._working() as state:
            state.base = merge.into_tree(self._store, state.base, changes)
            state.write(self.folder)

    def move_base_later(self, changes: Callable[[], Sequence[Change]]) -> None:
        """It does not block. The move is made before the copy is next used."""
        self._moves.append(changes)

    def in_store(self) -> tuple[list[str], list[str]]:
        """The trees and the history folders that it needs. Nobody may be using the store."""
        if not (state := self._state or CopyState.read(self.folder)):
            return [], []
        latest = [self.latest.base, self.latest.tree] if self.latest else []
        return [state.base, *state.kept, *latest], state.packs

    def delete(self) -> None:
        with self._lock:
            self._is_deleted = True
            sweep(self.folder)

    @contextmanager
    def _working(self) -> Iterator[CopyState]:
        with self._lock, disk.reporting_failures(), self._store.in_use():
            if self._is_deleted:
                raise CopyError("The thread has been closed, and its copy deleted.")
            if not self._state:
                self._state = CopyState.read(self.folder) or self._first_state()
                self._repair_paths()
            is_outermost, self._is_working = not self._is_working, True
            try:
                while is_outermost and self._moves:
                    self.move_base(self._moves[0]())
                    self._moves.popleft()
                yield self._state
            finally:
                self._is_working = not is_outermost

    def _hand_over(self, files: Path, index: Path) -> bool:
        """Moves its files to that empty folder, if it has any. It is of no use afterwards."""
        with self._lock:
            if not (self._state and self._state.is_checked_out):
                return False
            sweep(self.layout.top / ".git")
            self.layout.files.replace(files)
            (self.folder / "index").replace(index)
            # Git would read each file that is as new as the index, in case it has changed since.
            os.utime(index, (later := time.time() + 2, later))
            return True

    def _first_state(self) -> CopyState:
        head, now = Head.of(self._source.workspace), self._source.recorder.record()
        state = CopyState(now.tree, head, now.dependencies, now.links, _lacks(now), now.size)
        self.folder.mkdir(parents=True, exist_ok=True)
        state.write(self.folder)
        return state

    def _repair_paths(self) -> None:
        """In a fork, what names the old room's folder is rewritten, or deleted to be made again."""
        if not self.state.is_checked_out:
            return
        layout, name = self.layout, ".git/objects/info/alternates"
        if disk.status(layout.top / name):
            with suppress(OSError, FileChanged):
                disk.write(layout.top, name, PLAIN, BytesIO(alternates([*layout.readable])))
        if not layout.sandbox_folder.exists():
            for path in filter(disk.status, (layout.files / x for x in layout.dependencies)):
                sweep(path)

    def _own_scanner(self) -> Scanner:
        if not self._scanner:
            workspace, index = self._source.workspace, self.folder / "index"
            self._scanner = Scanner(self._store, workspace, self.layout.files, index)
        return self._scanner

    def _make_repository(self, folder: Path) -> list[str]:
        """It returns a warning if the history is withheld."""
        state, files = self.state, self._store.files(self.state.base)
        if problem := self._source.scan.run().problem:
            raise CopyError(f"The project cannot be copied. {problem}")
        history, warnings = self._history(files)
        state.packs = history.packs
        sweep(folder)
        shared = self._source.scan.private_files.project.read().shared
        private = (x for x in self._source.scan.private_files.by_rule if is_within(x, shared))
        ignored = [*state.dependencies, *state.links, *private]
        repository.create(self._store, folder, self.layout, state.head, history, files, ignored)
        return warnings

    def _history(self, files: Collection[str]) -> tuple[History, list[str]]:
        histories, head, warnings = self._source.histories, self.state.head, []

        def objection(committed: set[str]) -> str:
            others = sorted(path for path in committed if path not in files)
            if protected := [*filter(self._source.workspace.closed_paths(), others)]:
                return f"protected files were once committed: {_first_few(protected)}"
            private = {*map(folded, self._source.scan.latest.private)}
            if named := [path for path in others if is_within(folded(path), private)]:
                return f"files that are now private were once committed: {_first_few(named)}"
            return ""

        if head.commit:
            try:
                return histories.of_branch(head, objection), []
            except Withheld as why:
                warnings.append(f"The copy has no git history, as {why}.")
        return histories.of_tree(self.state.base, head.prefix), warnings


def _lacks(recording: Recording) -> list[str]:
    by_reason = defaultdict(list)
    for path, reason in sorted(recording.left_out.items()):
        by_reason[reason].append(path)
    return [f"The copy lacks what is {why}: {_first_few(by_reason[why])}." for why in by_reason]


def _first_few(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MAX_NAMED:,} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(map(shown, paths[:_MAX_NAMED])) + more
