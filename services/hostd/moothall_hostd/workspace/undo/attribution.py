"""Works out which changes to the workspace are a run's own, call by call. Everything here blocks.

A file tool's change is known exactly. A command's is the difference between two snapshots, less
what is known to be someone else's.
"""

import stat
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from moothall_hostd.workspace.git_objects import EXECUTABLE, PLAIN, Change
from moothall_hostd.workspace.ignored import Ignored, folders_of
from moothall_hostd.workspace.replace import Entry, FileWrite, clear_leftovers
from moothall_hostd.workspace.undo.branches import moved_only_by_commits, read_head, repositories_of
from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.other_rooms import OtherRooms
from moothall_hostd.workspace.undo.restore import side_on_disk
from moothall_hostd.workspace.undo.scan import closed_paths, lstat, stamp_of
from moothall_hostd.workspace.undo.store import Snapshot, Store

_FILE_CLOCK_LAG_NS = 20_000_000
_UNSEEN = "unseen"


class Attribution:
    """Fills in a run's journal with the changes that are its own."""

    def __init__(self, journal: Journal, store: Store, other_rooms: OtherRooms) -> None:
        self.journal = journal
        self._store = store
        self._other_rooms = other_rooms
        self._root = store.workspace.root

    def begin_write(self, write: FileWrite) -> None:
        found = lstat(write.real.parent, write.real.name)
        mode = EXECUTABLE if found and found.st_mode & stat.S_IXUSR else PLAIN
        before = "" if write.before is None else self._store.add(mode, write.before)
        change = Change(str(write.real), before, self._store.add(mode, write.content))
        self._other_rooms.begin(change)
        if write.real.is_relative_to(self._root):
            change = change._replace(path=str(write.real.relative_to(self._root)))
            self._note_heads([write.real.parent])
        self._begin_writing(change)

    def begin_unseen_write(self, path: str) -> None:
        """For a file that is private or outside the workspace, whose content is not stored."""
        self._store.prepare()
        self._other_rooms.begin(Change(str(self._root / path), "", _UNSEEN))
        self._begin_writing(Change(path, "", _UNSEEN))

    def begin_command(self) -> None:
        self._store.prepare()
        self._other_rooms.begin(Change(str(self._root), "", ""))
        # Before the snapshot as well, or a switch while it is taken would go unnoticed.
        self._note_heads([self._root])
        before = self.journal.before = self._store.snapshot()
        self._note_heads(self._root / folder for folder in before.repositories)
        self.journal.hide(x for x, (why, _) in before.left_out.items() if why == "ignored")

    def end_call(self, *, wrote: bool | None, crashed_ns: int | None = None) -> None:
        """`wrote` is whether a file tool made its change, or None if that is not known.

        `crashed_ns` is when hostd was last known to be alive, if it did not outlive the call.
        """
        before, writing = self.journal.before, self.journal.writing
        self.journal.before = self.journal.writing = None
        if writing and crashed_ns and writing.after != _UNSEEN:
            old, new = map(Entry, self._store.contents(writing[1:]))
            clear_leftovers(self._root / writing.path, old if writing.before else None, new)
        if writing and wrote is None:
            wrote = side_on_disk(self._root / writing.path) == writing.after
        if writing and wrote:
            self._end_write(writing)
        if before:
            self._end_command(before, crashed_ns)

    def end_run(self) -> None:
        """Drops what concerns none of the files that the run changed."""
        journal, paths = self.journal, {change.path for change in self.journal.changes}
        tops = repositories_of((self._root / path).parent for path in paths)
        journal.heads = {top: head for top, head in journal.heads.items() if top in tops}
        if not tops.isdisjoint(journal.switched):
            journal.doubt = "The git branch was switched during the run."
        journal.private = sorted(filter(self._private().covers, paths))

    def _begin_writing(self, change: Change) -> None:
        if self.journal.private is None:
            # The run may go on to edit a .gitignore.
            self.journal.hide(self._store.listing().paths)
        self.journal.writing = change

    def _end_write(self, change: Change) -> None:
        if change.path.startswith("/"):
            self.journal.give_up({change.path: "outside the workspace"})
        elif change.after == _UNSEEN or self._store.listing().covers(change.path):
            self.journal.give_up({change.path: "ignored"})
            self.journal.hide([change.path])
        else:
            self.journal.add([change])

    def _end_command(self, before: Snapshot, crashed_ns: int | None) -> None:
        journal, after = self.journal, self._store.snapshot()
        self._note_heads(self._root / folder for folder in ("", *after.repositories))
        changes = self._without_other_rooms(self._store.between(before, after))
        if crashed_ns:
            late = {x.path for x in changes if self._changed_ns(x.path) > crashed_ns}
            journal.unrestorable |= dict.fromkeys(late, "changed after hostd stopped")
            changes = [each for each in changes if each.path not in late]
        self._hide_moved_private_files(before, after, changes)
        reasons = self._not_restorable(before, after, changes)
        journal.hide(reasons)
        journal.give_up(reasons)
        journal.add(each for each in changes if each.path not in reasons)
        for path in (each.path for each in changes if each.path in before.permissions):
            journal.permissions.setdefault(path, before.permissions[path])

    def _note_heads(self, folders: Iterable[Path]) -> None:
        git = self._store.git
        for top in repositories_of(folders):
            if head := read_head(git, top):
                last = self.journal.heads.get(top, head)
                if head.is_switch_from(last) and not moved_only_by_commits(git, top, last, head):
                    self.journal.switched.append(top)
                self.journal.heads[top] = head

    def _without_other_rooms(self, changes: list[Change]) -> list[Change]:
        claims = self._other_rooms.claims()
        folders = tuple({f"{claim.path}/" for claim in claims if not any(claim[1:])})
        writes = defaultdict(list)
        for claim in claims:
            writes[claim.path].append(claim)
        own = []
        for change in changes:
            whole = f"{self._root}/{change.path}"
            if whole not in writes:
                own.append(change)
                if whole.startswith(folders):
                    self.journal.doubt = "Another room was changing files here at the same time."
            elif not _add_up_to(change, writes[whole]):
                self.journal.unrestorable[change.path] = "also written by another room"
        return own

    def _changed_ns(self, path: str) -> int:
        """A deleted file has no time of its own, so it is given that of the nearest folder."""
        places = (path, *reversed(["", *folders_of(path)]))
        return next((found.st_ctime_ns for x in places if (found := lstat(self._root, x))), 0)

    def _private(self) -> Ignored:
        return Ignored(frozenset(self.journal.private or ()))

    def _hide_moved_private_files(
        self, before: Snapshot, after: Snapshot, changes: list[Change]
    ) -> None:
        """A moved file keeps its inode, unless it is also rewritten, as by `sed -i`.

        So if a private file has gone, or that cannot be told, any new file may be that one.
        """
        private, had, has = self._private(), before.private_inodes, after.private_inodes
        one_has_gone = had is None or has is None or not had <= has
        one_has_gone |= any(private.covers(each.path) for each in changes if not each.after)
        self.journal.hide(
            each.path
            for each in changes
            if (one_has_gone and not each.before)
            or (had and (found := lstat(self._root, each.path)) and found.st_ino in had)
        )

    def _not_restorable(
        self, before: Snapshot, after: Snapshot, changes: list[Change]
    ) -> dict[str, str]:
        """The reason for each path that changed and is missing from either snapshot.

        A file that only came into view, or left it, was not created or deleted.
        """
        reasons, moved, changed_folder = {}, {}, ""
        for path in before.left_out.keys() | after.left_out.keys():
            old, new = before.left_out.get(path), after.left_out.get(path)
            if old == new:
                continue
            if old is None or new or stamp_of(self._root, path) != old[1].split()[0]:
                reasons[path] = (new or old or ("",))[0]
            if old and path.endswith("/"):
                changed_folder = old[0]
            if old and not new:
                moved[old[1].split()[0]] = old[0]
        is_closed, stored = closed_paths(self._store.workspace), {x.before[7:] for x in changes}

        def reason_for(change: Change) -> str:
            places = change.path, *folders_of(change.path)
            if is_closed(change.path):
                return "protected"
            left_out = (after if change.before else before).left_out
            if listed := next((left_out[x] for x in places if x in left_out), None):
                return listed[0]
            if not change.after:
                return ""
            stamps = (stamp_of(self._root, x) for x in places if moved)
            if reason := next((moved[x] for x in stamps if x in moved), ""):
                return reason
            # The files in a folder that is left out have no stamps. An old one that turns up
            # as that folder changes may have been moved out of it.
            is_new = changed_folder and change.after[7:] not in stored
            return changed_folder if is_new and self._predates(change.path, before) else ""

        return reasons | {each.path: reason for each in changes if (reason := reason_for(each))}

    def _predates(self, path: str, snapshot: Snapshot) -> bool:
        """It was last written before that snapshot, wherever it then was."""
        found = lstat(self._root, path)
        return found is not None and found.st_mtime_ns < snapshot.begun_ns - _FILE_CLOCK_LAG_NS


def _add_up_to(change: Change, writes: list[Change]) -> bool:
    """Whether these writes of one file, oldest first, explain the whole of its change."""
    reached = {change.before}
    for write in writes:
        if write.before in reached:
            reached.add(write.after)
    return change.after in reached
