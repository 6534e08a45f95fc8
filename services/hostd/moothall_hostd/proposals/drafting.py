"""Turns a thread's snapshot into the files, marks and warnings of a proposal. It all blocks."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from moothall.errors import Conflict, Restricted
from moothall.v1.proposal_pb2 import ProposalOpened
from moothall_hostd.copies import patches
from moothall_hostd.copies.masks import CopyMasks
from moothall_hostd.copies.scanner import Snapshot
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.policy.rules import Glob
from moothall_hostd.proposals.barred import barred_paths
from moothall_hostd.proposals.edits import Edit, File, change_id, changes_of, named, read_edits
from moothall_hostd.proposals.marks import find_marks, warnings_for
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.tools.plan import first_few
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.undo.report import shown
from moothall_hostd.workspace.undo.scan import MAX_FILE_BYTES

MAX_FILES = 1000
MAX_NAMES_BYTES = 100_000
MAX_BYTES = 64 << 20
"""Of the changed files, before and after together."""
_SPLIT_IT = "Have the thread drop what is generated, or do the work in smaller parts."
# As an update labels them, so that a file which is only about markers can be proposed.
_MARKER = re.compile(rb"^(?:<<<<<<< thread|>>>>>>> workspace)\r?$", re.MULTILINE)


@dataclass(frozen=True)
class Drafter:
    """Fills in the part of a proposal that comes from its files."""

    _store: ObjectStore
    _workspace: Workspace
    _redactor: Redactor

    def fill_in(
        self,
        opened: ProposalOpened,
        snapshot: Snapshot,
        masks: CopyMasks,
        denied: Collection[Glob],
        seen: ProposalOpened | None,
    ) -> list[Change]:
        """It returns the changes that it carries. `seen` is the one that the host last read."""
        _check_count(snapshot.changes)
        paths = [change.path for change in snapshot.changes]
        barred = barred_paths(paths, self._workspace, denied, self._redactor)
        edits = self._read([x for x in snapshot.changes if x.path not in barred], barred)
        changes = [change for change in snapshot.changes if change.path not in barred]
        # A command can put a secret in a name. The names of `changes` were checked for one.
        redact = masks.for_typed_text.redact
        left_out = {redact(path): why for path, why in (snapshot.left_out | barred).items()}
        if not changes:
            raise _nothing_changed(opened.thread_id, left_out)
        _check_markers(edits)

        diffs = patches.file_diffs(changes)
        marks = find_marks(edits, self._workspace, masks)
        known = set(changes_of(self._store, seen, ()) if seen else ())
        files = patches.describe(self._store, diffs)
        for file, diff in zip(files, diffs, strict=True):
            file.marks.extend(dict.fromkeys(x for each in diff.changes for x in marks[each.path]))
            file.changed_since_seen = bool(opened.previous_id) and not known >= {*diff.changes}
        opened.files.extend(sorted(files, key=lambda file: (not file.marks, file.path)))
        opened.warnings.extend([*warnings_for(marks), *_left_out_warning(left_out)])
        opened.left_out.extend(patches.left_out(left_out))
        opened.base_tree_id, opened.tree_id = snapshot.base, snapshot.tree
        opened.change_id = change_id(diffs)
        return changes

    def _read(self, changes: Sequence[Change], barred: dict[str, str]) -> list[Edit]:
        """It adds to `barred` the files that are too large to undo."""
        edits, total = [], 0
        for edit in read_edits(self._store, changes):
            sizes = [len(file.content) for file in (edit.before, edit.after) if file]
            if max(sizes) > MAX_FILE_BYTES:
                barred[edit.path] = "too large"
                continue
            if (total := total + sum(sizes)) > MAX_BYTES:
                raise _too_large(f"The changed files hold over {MAX_BYTES >> 20} MiB")
            edits.append(edit)
        return edits


def _check_count(changes: Sequence[Change]) -> None:
    if len(changes) > MAX_FILES:
        raise _too_large(f"The thread has changed {len(changes):,} files, over {MAX_FILES:,}")
    if sum(len(shown(change.path).encode()) for change in changes) > MAX_NAMES_BYTES:
        raise _too_large(f"The changed files' paths take over {MAX_NAMES_BYTES:,} bytes")


def _too_large(what: str) -> Restricted:
    return Restricted(f"{what}, which is too much to review. {_SPLIT_IT}", reason="too_large")


def _check_markers(edits: Sequence[Edit]) -> None:
    def count(file: File | None) -> int:
        return len(_MARKER.findall(file.content)) if file else 0

    if marked := [edit.path for edit in edits if count(edit.after) > count(edit.before)]:
        raise Conflict(
            f"Conflict markers from an update remain in {named(marked)}. Have the thread resolve "
            "them, and propose again.",
            reason="conflict_markers",
        )


def _left_out_warning(left_out: dict[str, str]) -> list[str]:
    """Ignored files are left out of nearly every proposal, so those are only listed."""
    notable = [f"{shown(path)} ({why})" for path, why in left_out.items() if why != "ignored"]
    return [f"The thread's work may be incomplete without {first_few(notable)}."] if notable else []


def _nothing_changed(thread_id: str, left_out: dict[str, str]) -> Conflict:
    others = [f"{shown(path)} ({why})" for path, why in left_out.items()]
    but = f" Left out: {first_few(others)}." if others else ""
    return Conflict(
        f"Thread {thread_id} has changed nothing that a proposal can carry.{but}",
        reason="nothing_changed",
    )
