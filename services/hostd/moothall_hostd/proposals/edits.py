"""A proposal's changes, and their contents. Everything here blocks."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from moothall.errors import Conflict
from moothall.v1.proposal_pb2 import ProposalOpened
from moothall_hostd.copies.patches import FileDiff
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.undo.store import Store

_NAMED = 20


class File(NamedTuple):
    """One version of a file: its git mode, and its bytes or a link's target."""

    mode: str
    content: bytes


class Edit(NamedTuple):
    """A change to one file, with its contents. A side is None where there is no file."""

    path: str
    before: File | None
    after: File | None


def read_edits(store: ObjectStore | Store, changes: Sequence[Change]) -> Iterator[Edit]:
    with closing(store.contents(side for change in changes for side in change[1:])) as blobs:
        for change in changes:
            before, after = (
                File(side.split()[0], blob) if side else None
                for side, blob in zip(change[1:], islice(blobs, 2), strict=True)
            )
            yield Edit(change.path, before, after)


def add_edits(store: ObjectStore, edits: Sequence[Edit]) -> list[Change]:
    """The reverse of `read_edits`."""
    sides = iter(store.add(file for edit in edits for file in (edit.before, edit.after) if file))
    return [
        Change(path, next(sides) if before else "", next(sides) if after else "")
        for path, before, after in edits
    ]


def change_id(diffs: Iterable[FileDiff]) -> str:
    return hashlib.sha256(json.dumps(sorted(diffs)).encode()).hexdigest()


def diffs_of(store: ObjectStore, opened: ProposalOpened) -> list[FileDiff]:
    """In the order of its files. Both what is shown and what is taken come from here."""
    with store.in_use():
        changes = {x.path: x for x in store.changes(opened.base_tree_id, opened.tree_id)}
    diffs = []
    for file in opened.files:
        if change := changes.get(file.path):
            before = change.after if file.old_path else change.before
            diffs.append(FileDiff(file.path, before, change.after, file.old_path))
    if change_id(diffs) != opened.change_id:
        raise Conflict(
            f"The stored files of proposal {opened.proposal_id} are not those that were proposed. "
            "Propose again.",
            reason="proposal_damaged",
        )
    return diffs


def changes_of(store: ObjectStore, opened: ProposalOpened, paths: Collection[str]) -> list[Change]:
    """Of the files with these paths, or of all if there are none."""
    wanted = set(paths)
    diffs = (diff for diff in diffs_of(store, opened) if not wanted or diff.path in wanted)
    return [change for diff in diffs for change in diff.changes]


def named(paths: Collection[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(sorted(paths)[:_NAMED]) + more
