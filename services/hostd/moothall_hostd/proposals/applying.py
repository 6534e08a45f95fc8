"""Writes a proposal into the workspace: all of it or none. Everything here blocks.

Before the first file is touched, the undo store gets both versions of each, and a journal. The log
then decides: a journal whose proposal the log does not show as applied is rolled back. Only the
proposal's own paths are read, so the cost does not grow with the workspace.
"""

import stat
from collections.abc import Collection, Sequence
from contextlib import suppress

from moothall.errors import Conflict
from moothall_hostd.copies import merge
from moothall_hostd.copies.merge import Merge
from moothall_hostd.copies.patches import file_diffs
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.proposals.edits import add_edits, named, read_edits
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.replace import conflict_name
from moothall_hostd.workspace.undo.branches import read_head, repositories_of
from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.other_rooms import OtherRooms
from moothall_hostd.workspace.undo.restore import make_changes, tidy_up
from moothall_hostd.workspace.undo.scan import lstat
from moothall_hostd.workspace.undo.store import Store, StoreError

_LABELS = "workspace", "thread"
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
            merged = merge.into_folder(self._objects, self._root, changes, _LABELS)
        return merge.with_rename_conflicts(merged, changes)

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
        for diff in file_diffs(changes):
            if diff.old_path in journal.permissions:
                journal.permissions[diff.path] = journal.permissions[diff.old_path]
        for top in repositories_of((self._root / change.path).parent for change in changes):
            if head := read_head(self._snapshots.git, top):
                journal.heads[top] = head
        return journal

    def _roll_back(self, journal: Journal) -> None:
        file = self._snapshots.journal_file(journal.run_id)
        for _ in range(_TRIES):
            tidy_up(self._snapshots, journal.changes)
            backwards = [change.reversed() for change in journal.changes]
            # The first try needs no space in Moothall's home, which may be what ran out.
            if not (saved := self._write(backwards, journal.permissions)):
                file.unlink()
                return
            merged = self._merge_back(backwards, journal.permissions)
            journal.changes = [change.reversed() for change in merged]
            # After another crash, these are the writes to tidy up and to finish.
            journal.write(file)
        raise StoreError(f"{named(saved)} changed while the apply was being taken back")

    def _merge_back(self, backwards: list[Change], permissions: dict[str, int]) -> list[Change]:
        """What to write if the host has saved some of the files since. Those saves stay.

        Where one does not merge, the file as it was before the apply is put beside it.
        """
        with self._objects.in_use():
            add_edits(self._objects, list(read_edits(self._snapshots, backwards)))
            merged = merge.into_folder(self._objects, self._root, backwards, _LABELS)
            conflicts = set(merged.conflicts)
            writes = [change for change in merged.changes if change.path not in conflicts]
            for path, _, original in backwards:
                if original and path in conflicts:
                    writes.append(Change(beside := self._path_beside(path), "", original))
                    if path in permissions:
                        permissions[beside] = permissions[path]
            self._keep_contents(writes)
        return writes

    def _path_beside(self, path: str) -> str:
        """If a file has taken the place of one of its folders, that folder gets the new name."""
        above = ((x[:-1], lstat(self._root, x[:-1])) for x in folders_of(path))
        taken = next((x for x, found in above if found and not stat.S_ISDIR(found.st_mode)), path)
        folder, slash, name = taken.rpartition("/")
        return folder + slash + conflict_name(name) + path.removeprefix(taken)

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
        f"{named(paths)}. Returning it hands the conflict to the thread.",
        reason="merge_conflict",
    )
