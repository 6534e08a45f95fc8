"""What one run has changed so far. It is kept on disk, to outlast a crash."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from moothall.state.home import write_private
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.undo.branches import Head
from moothall_hostd.workspace.undo.store import Snapshot, StoreError


@dataclass
class Journal:
    """The changes that one run has made, with all that is needed to undo them."""

    run_id: str
    workspace: str
    changes: list[Change] = field(default_factory=list)
    """A path is here more than once if someone else changed it between two calls."""
    unrestorable: dict[str, str] = field(default_factory=dict)
    """The reason for each path."""
    problem: str = ""
    """Why the changes are not known."""
    doubt: str = ""
    """Why some of the changes may be someone else's."""
    private: list[str] | None = None
    """Files and folders whose lines the diff must not show. None until the first call."""
    permissions: dict[str, int] = field(default_factory=dict)
    """For files that may have to be made again, since git stores only the executable bit."""
    heads: dict[str, Head] = field(default_factory=dict)
    """As last seen, by the top folder of each repository."""
    switched: list[str] = field(default_factory=list)
    """The repositories that went to another branch during the run."""
    before: Snapshot | None = None
    """Set while a command is under way."""
    writing: Change | None = None
    """Set while a file tool is under way. Outside the workspace, its path is absolute."""

    @classmethod
    def read(cls, file: Path) -> "Journal":
        """Format 1 lacked some fields, which get their defaults."""
        try:
            journal = cls(**(saved := json.loads(file.read_bytes())))
            journal.changes = [Change(*each) for each in saved["changes"]]
            journal.heads = {top: Head(*head) for top, head in journal.heads.items()}
            journal.writing = journal.writing and Change(*journal.writing)
            if before := saved["before"]:
                left_out = {path: (why, stamp) for path, (why, stamp) in before["left_out"].items()}
                journal.before = Snapshot(**before | {"left_out": left_out})
        except (ValueError, TypeError, KeyError):
            raise StoreError("the room's snapshots are damaged") from None
        return journal

    def write(self, file: Path) -> None:
        before = self.before and vars(self.before) | {"private_inodes": None}
        write_private(file, json.dumps(vars(self) | {"before": before}))

    def add(self, changes: Iterable[Change]) -> None:
        """Each is joined to the run's last change to that file, if nobody came between."""
        latest = {change.path: place for place, change in enumerate(self.changes)}
        for change in changes:
            place = latest.get(change.path)
            if place is not None and self.changes[place].after == change.before:
                self.changes[place] = self.changes[place]._replace(after=change.after)
            else:
                self.changes.append(change)
        self.changes = [each for each in self.changes if each.before != each.after]

    def give_up(self, reasons: dict[str, str]) -> None:
        """These files cannot be restored, so neither can what earlier calls did to them."""
        self.unrestorable |= reasons
        self.changes = [each for each in self.changes if each.path not in reasons]

    def hide(self, paths: Iterable[str]) -> None:
        self.private = sorted({*(self.private or ()), *paths})
