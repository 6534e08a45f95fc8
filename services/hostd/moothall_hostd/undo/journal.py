"""What one run has changed, call by call. It is kept on disk, to outlast a crash."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from moothall.home import write_private
from moothall_hostd.undo.store import Change, Snapshot, Store, StoreError, guard


@dataclass
class Journal:
    run_id: str
    workspace: str
    changes: list[Change] = field(default_factory=list)
    """A path is here more than once if someone else changed it between two calls."""
    unrestorable: dict[str, str] = field(default_factory=dict)
    problem: str = ""
    before: Snapshot | None = None
    """Set while a call is under way."""

    @classmethod
    def read(cls, file: Path) -> "Journal":
        try:
            journal = cls(**(saved := json.loads(file.read_bytes())))
            journal.changes = [Change(*each) for each in saved["changes"]]
            if before := saved["before"]:
                left_out = {path: (why, stamp) for path, (why, stamp) in before["left_out"].items()}
                journal.before = Snapshot(before["tree"], left_out, before.get("begun_ns", 0))
        except (ValueError, TypeError, KeyError):
            raise StoreError("the room's snapshots are damaged") from None
        return journal

    def write(self, file: Path) -> None:
        write_private(file, json.dumps(asdict(self)))

    def end_call(self, store: Store, written: str = "") -> None:
        """Add what has changed since `before`. `written` is the path that a file tool wrote."""
        before, self.before = self.before, None
        if before is None:
            return
        after = store.snapshot()
        moved, stirred = {}, ""
        for path in before.left_out.keys() | after.left_out.keys():
            old, new = before.left_out.get(path), after.left_out.get(path)
            if old != new and (old is None or new or store.stamp(path) != old[1].split()[0]):
                self.unrestorable[path] = (new or old or ("",))[0]
            if old and old != new and path.endswith("/"):
                stirred = old[0]
            if old and not new:
                moved[old[1].split()[0]] = old[0]
        latest = {change.path: place for place, change in enumerate(self.changes)}
        changes, is_shut = store.between(before, after), guard(store.workspace)
        stored = {change.before[7:] for change in changes}
        for change in changes:
            # A file that only came into view, or left it, was not created or deleted. To take
            # that back would destroy the one copy.
            reason = _why_left_out(after if change.before else before, change.path)
            if moved and not reason and change.after:
                stamps = map(store.stamp, _with_folders(change.path))
                reason = next((moved[each] for each in stamps if each in moved), "")
            elif change.before and change.after:
                reason = ""
            if is_shut(change.path):
                # An earlier snapshot may hold it, from before the host protected it.
                reason = "protected"
            elif stirred and not reason and change.after and change.after[7:] not in stored:
                # The files in a folder that is left out have no stamps. An old one that turns up
                # as that folder changes may have been moved out of it.
                reason = stirred if store.predates(change.path, before) else ""
            place = latest.get(change.path)
            if reason:
                self.unrestorable[change.path] = reason
                if place is not None:
                    # What earlier calls did to it cannot be taken back either.
                    self.changes[place] = Change(change.path, "", "")
            elif place is not None and self.changes[place].after == change.before:
                self.changes[place] = self.changes[place]._replace(after=change.after)
            else:
                self.changes.append(change)
        self.changes = [each for each in self.changes if each.before != each.after]
        if written.startswith("/"):
            self.unrestorable[written] = "outside the workspace"
        elif written and (reason := _why_left_out(after, written)):
            self.unrestorable[written] = reason


def _with_folders(path: str) -> list[str]:
    return [path, *(path[: place + 1] for place, each in enumerate(path) if each == "/")]


def _why_left_out(snapshot: Snapshot, path: str) -> str:
    return next(
        (snapshot.left_out[x][0] for x in _with_folders(path) if x in snapshot.left_out), ""
    )
