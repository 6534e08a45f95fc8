"""Writes a proposal into the workspace: all of it or none. Everything here blocks.

Before the first file is touched, the undo store gets both versions of each, and a journal. The log
then decides: a journal whose proposal the log does not show as applied is rolled back. Only the
proposal's own paths are read, so the cost does not grow with the workspace.
"""

import stat
from collections.abc import Collection, Sequence
from contextlib import suppress

import structlog

from moothall.errors import Conflict
from moothall_hostd.copies import merge
from moothall_hostd.copies.merge import Merge
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.proposals.edits import add_edits, named, read_edits
from moothall_hostd.workspace.undo.branches import read_head, repositories_of
from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.other_rooms import OtherRooms
from moothall_hostd.workspace.undo.restore import make_changes, tidy_up
from moothall_hostd.workspace.undo.scan import lstat
from moothall_hostd.workspace.undo.store import Change, Store, StoreError

_log = structlog.get_logger()
_TRIES = 3
"""A save in the middle makes the merge start again."""


class Applier:
    """Applies proposals, and takes back those that never reached the log."""

    def __init__(self, objects: ObjectStore, snapshots: Store) -> None:
        self._objects, self._snapshots = objects, snapshots
        self._root = snapshots.workspace.root
        # As another room would, so that a command that is under way does not count these changes.
        self._other_rooms = OtherRooms(snapshots.folder, "call-apply")

    def merge(self, changes: Sequence[Change]) -> Merge:
        """What the changes would do to the workspace as it is now. Any thread may call this."""
        with self._objects.in_use():
            return merge.into_folder(self._objects, self._root, changes, ("workspace", "thread"))

    def apply(self, proposal_id: str, changes: Sequence[Change]) -> Journal:
        """If it fails, the caller must call `roll_back_all_but`."""
        saved = set[str]()
        for _ in range(_TRIES):
            with self._objects.in_use():
                merged = self.merge(changes)
                if merged.conflicts:
                    raise _conflict(merged.conflicts)
                self._keep_contents(merged.changes)
            journal = self._journal_for(proposal_id, merged.changes)
            if not journal.changes:
                return journal
            journal.write(self._snapshots.journal_file(proposal_id))
            if not (saved := self._write(journal.changes, journal.permissions)):
                return journal
            journal.changes = [each for each in journal.changes if each.path not in saved]
            self._roll_back(journal)
        raise _conflict(saved)

    def roll_back_all_but(self, logged: Collection[str]) -> None:
        """`logged` has the ids of the runs and proposals whose changes are in the log."""
        for file in self._snapshots.folder.glob("c*.json"):
            if file.stem not in logged:
                self._snapshots.check_format()
                if (journal := Journal.read(file)).workspace == str(self._root):
                    self._roll_back(journal)

    def _journal_for(self, proposal_id: str, changes: list[Change]) -> Journal:
        journal = Journal(proposal_id, str(self._root), changes)
        for change in changes:
            if (found := lstat(self._root, change.path)) and stat.S_ISREG(found.st_mode):
                journal.permissions[change.path] = stat.S_IMODE(found.st_mode)
        for top in repositories_of((self._root / change.path).parent for change in changes):
            if head := read_head(self._snapshots.git, top):
                journal.heads[top] = head
        return journal

    def _roll_back(self, journal: Journal) -> None:
        tidy_up(self._snapshots, journal.changes)
        backwards = [change.reversed() for change in journal.changes]
        # The plain way needs no space in Moothall's home, which may be what ran out.
        if self._write(backwards, journal.permissions):
            self._merge_back(backwards, journal)
        self._snapshots.journal_file(journal.run_id).unlink()

    def _merge_back(self, backwards: list[Change], journal: Journal) -> None:
        """For when the host has edited some of the files since a crash. Those edits stay."""
        with self._objects.in_use():
            add_edits(self._objects, list(read_edits(self._snapshots, backwards)))
            merged = self.merge(backwards)
            clean = [change for change in merged.changes if change.path not in merged.conflicts]
            self._keep_contents(clean)
        if saved := self._write(clean, journal.permissions):
            raise StoreError(f"{named(saved)} changed while the apply was being taken back")
        if merged.conflicts:
            _log.warning("kept_edited_files", proposal=journal.run_id, paths=merged.conflicts)

    def _keep_contents(self, changes: Sequence[Change]) -> None:
        sides = {side for change in changes for side in change[1:] if side}
        self._snapshots.add_durably(self._objects.contents(sides))

    def _write(self, changes: list[Change], permissions: dict[str, int]) -> set[str]:
        """The paths that someone else changed first. If there are any, nothing was changed."""
        writes = [each._replace(path=f"{self._root}/{each.path}") for each in changes]
        # A full disk must not keep an apply from being taken back.
        with suppress(OSError):
            self._other_rooms.begin(Change(str(self._root), "", ""), exactly=writes)
        try:
            return make_changes(self._snapshots, changes, permissions)
        finally:
            self._other_rooms.end()


def _conflict(paths: Collection[str]) -> Conflict:
    return Conflict(
        "Nothing was changed, because the proposal conflicts with the workspace in "
        f"{named(paths)}. Returning it (/return, or VERDICT_RETURN) hands the conflict to the "
        "thread.",
        reason="merge_conflict",
    )
