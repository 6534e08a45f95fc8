"""All the copies of one room, in a folder of the room's."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from moothall.errors import Conflict, MoothallError
from moothall_hostd.copies import disk, merge
from moothall_hostd.copies.copy import Copy, Source
from moothall_hostd.copies.history import Histories
from moothall_hostd.copies.ignore_rules import ignored_by_workspace
from moothall_hostd.copies.masks import SecretSearch
from moothall_hostd.copies.patches import Pager
from moothall_hostd.copies.recorder import Recorder
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.sandbox.sweeper import sweep
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.host_paths import children, real
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.secret_scan import SecretScan
from moothall_hostd.workspace.undo.report import shown

_LABELS = "workspace", "thread"


class Copies:
    """Keeps a room's copies. It shares no lock with the main thread, which never waits for it."""

    def __init__(self, folder: Path, workspace: Workspace, redactor: Redactor) -> None:
        self._folder, self._workspace = real(folder), workspace
        self.store = store = ObjectStore(self._folder / "store", workspace.git)
        self.scan = SecretScan(workspace, redactor)
        self.pager = Pager(store)
        recorder = Recorder(store, workspace, self.scan)
        histories = Histories(self._folder / "history", store, workspace)
        secrets = SecretSearch(store, workspace.root, redactor)
        self._source = Source(workspace, self.scan, store, recorder, histories, secrets)
        self._lock = threading.Lock()
        self._copies: dict[str, Copy] = {}
        self._spare: Copy | None = None

    def of(self, name: str) -> Copy:
        """The copy of the thread with this id. This alone does not block."""
        with self._lock:
            if name not in self._copies:
                self._copies[name] = Copy(self._folder / "threads" / name, self._source)
            return self._copies[name]

    def make_spare(self) -> None:
        """Makes one copy ahead of time. The next thread then writes only the files that differ."""
        name = f"spare-{token_hex(4)}"
        with self._lock:
            if self._spare:
                return
            spare = self._spare = Copy(self._folder / "threads" / name, self._source)
            self._copies[name] = spare
        spare.check_out()

    def check_out(self, name: str) -> bool:
        """Makes that copy's files. False if it had them."""
        (copy := self.of(name)).record_base()
        if copy.state.is_checked_out:
            return False
        with self._lock:
            spare, self._spare = self._spare, None
        try:
            return copy.check_out(spare)
        finally:
            if spare:
                self.delete(spare.folder.name)

    def conflicts_with_workspace(self, changes: Sequence[Change]) -> list[str]:
        """A path that the workspace now keeps from threads is one too."""
        workspace = self._workspace
        with disk.reporting_failures(), self.store.in_use():
            barred = {*filter(workspace.closed_paths(), (change.path for change in changes))}
            barred |= ignored_by_workspace(
                workspace, [x.path for x in changes if x.path not in barred]
            )
            allowed = [change for change in changes if change.path not in barred]
            merged = merge.into_folder(self.store, workspace.root, allowed, _LABELS)
            return sorted([*merge.with_rename_conflicts(merged, allowed).conflicts, *barred])

    @contextmanager
    def temporary(self, changes: Sequence[Change] = ()) -> Iterator[Copy]:
        """A new copy of the workspace as it is now, with the changes merged in."""
        copy = self.of(name := f"temporary-{token_hex(4)}")
        try:
            copy.check_out()
            copy.bring_ignored()
            merged = copy.merge(changes, _LABELS)
            if merged.conflicts:
                names = ", ".join(map(shown, merged.conflicts[:10]))
                raise Conflict(f"The changes conflict with the workspace in {names}.")
            yield copy
        finally:
            self.delete(name)

    def delete(self, name: str) -> None:
        """What it leaves in the store goes with the next `prune`."""
        self.of(name).delete()
        with self._lock:
            self._copies.pop(name, None)

    def tidy(self, open_threads: Collection[str]) -> None:
        """Deletes what a crash left, and everything if no thread is open. Nothing may be in use."""
        left = [x for x in children(self._folder / "threads") if x.name not in open_threads]
        for folder in (*left, *self.store.folder.glob("scratch-*")):
            sweep(folder)
        if not open_threads and self._folder.exists():
            sweep(self._folder)
        elif left:
            with suppress(MoothallError):
                self.prune()

    def prune(self) -> None:
        """Frees the objects and the history that no copy needs."""
        with disk.reporting_failures(), self.store.alone():
            if not (self.store.folder / "HEAD").exists():
                return
            wanted, packs = set[str](), set[str]()
            for folder in children(self._folder / "threads"):
                with self._lock:
                    copy = self._copies.get(folder.name) or Copy(folder, self._source)
                trees, its_packs = copy.in_store()
                wanted.update(trees)
                packs.update(its_packs)
            self.store.prune(wanted | {self._source.recorder.tree} - {""})
            for folder in self._source.histories.unused(packs):
                sweep(folder)
