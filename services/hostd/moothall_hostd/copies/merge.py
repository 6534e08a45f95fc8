"""A three-way merge of some changes into a folder or a tree, a file at a time."""

import os
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from moothall_hostd.copies import disk
from moothall_hostd.copies.patches import file_diffs
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.workspace.git_objects import LINK, Change, side_of
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.walk import entries_under

# `git merge-file` exits with the number of conflicts, up to this. Any more is an error.
_MAX_CONFLICTS = 127


@dataclass
class Merge:
    """What merging would do to the folder or the tree. Nothing has been written."""

    changes: list[Change] = field(default_factory=list)
    """From what is there now. A text file with a conflict gets markers, and any other stays."""
    conflicts: list[str] = field(default_factory=list)


def into_folder(
    store: ObjectStore, root: Path, changes: Sequence[Change], labels: tuple[str, str]
) -> Merge:
    """`labels` name the folder's side and the changes' side in conflict markers."""
    deleted = {change.path for change in changes if not change.after}
    ours, blocked, unstored = dict[str, str](), set[str](), list[Change]()
    for change in changes:
        if file := disk.read(root / change.path, disk.MAX_RECORDED_BYTES):
            ours[change.path] = side_of(*file)
            if ours[change.path] not in (change.before, change.after):
                unstored.append(change)
        elif _is_in_the_way(root, change, deleted):
            blocked.add(change.path)
    # Read again, so that only one file is in memory at a time.
    files = (disk.read(root / x.path, disk.MAX_RECORDED_BYTES) or (LINK, b"") for x in unstored)
    ours |= zip((change.path for change in unstored), store.add(files), strict=True)
    return into_sides(store, changes, ours, blocked, labels)


def into_tree(store: ObjectStore, tree: str, changes: Sequence[Change]) -> str:
    """The tree with those of the changes that merge cleanly."""
    merged = into_sides(store, changes, store.files(tree))
    conflicts = set(merged.conflicts)
    return store.with_changes(tree, [x for x in merged.changes if x.path not in conflicts])


def with_rename_conflicts(merged: Merge, changes: Sequence[Change]) -> Merge:
    """A rename's diff shows no lines, so it must not bring back a file that has been deleted."""
    written = {change.path for change in merged.changes}
    renames = (diff for diff in file_diffs(changes) if diff.old_path)
    gone = {x.old_path for x in renames if x.path in written and x.old_path not in written}
    return Merge(merged.changes, sorted({*merged.conflicts, *gone}))


def merge_text(
    store: ObjectStore,
    base: bytes,
    ours: bytes,
    theirs: bytes,
    labels: tuple[str, str] = ("ours", "theirs"),
) -> tuple[bytes, bool]:
    """The merged content, and whether it is free of conflicts. A binary file stays as `ours`."""
    with store.scratch() as scratch:
        versions = {scratch / "ours": ours, scratch / "base": base, scratch / "theirs": theirs}
        for file, content in versions.items():
            file.write_bytes(content)
        names = "-L", labels[0], "-L", "base", "-L", labels[1]
        done = store.attempt("merge-file", "--stdout", *names, *map(str, versions))
    is_text = 0 <= done.returncode <= _MAX_CONFLICTS
    return done.stdout if is_text else ours, done.returncode == 0


def into_sides(
    store: ObjectStore,
    changes: Sequence[Change],
    ours: Mapping[str, str],
    blocked: Collection[str] = (),
    labels: tuple[str, str] = ("ours", "theirs"),
) -> Merge:
    """`ours` has the side of each path that has a file. A `blocked` path can take none."""
    results, conflicts = dict[str, str](), set[str]()
    for path, base, theirs in changes:
        own = ours.get(path, "")
        if path in blocked:
            conflicts.add(path)
        elif own in (base, theirs):
            results[path] = theirs
        elif not (own and theirs):
            # One side deleted what the other changed, so the changed file is kept.
            results[path] = own or theirs
            conflicts.add(path)
        elif LINK in (own[:6], theirs[:6]):
            conflicts.add(path)
        else:
            results[path], is_clean = _merge_file(store, base, own, theirs, labels)
            conflicts |= set() if is_clean else {path}
    # A file that was to make way for a folder, or the reverse, may have stayed.
    staying = {x for x in conflicts if x in ours}
    their_folders = {folder for path in staying for folder in folders_of(path)}
    for path in [x for x, side in results.items() if side and x not in ours]:
        if f"{path}/" in their_folders or any(x[:-1] in staying for x in folders_of(path)):
            del results[path]
            conflicts.add(path)
    merged = (Change(path, ours.get(path, ""), side) for path, side in results.items())
    return Merge([change for change in merged if change.before != change.after], sorted(conflicts))


def _merge_file(
    store: ObjectStore, base: str, ours: str, theirs: str, labels: tuple[str, str]
) -> tuple[str, bool]:
    mode = theirs[:6] if ours[:6] == base[:6] else ours[:6]
    base_blob, our_blob, their_blob = base[7:], ours[7:], theirs[7:]
    if our_blob in (base_blob, their_blob):
        return f"{mode} {their_blob}", True
    if their_blob == base_blob:
        return f"{mode} {our_blob}", True
    old, own, other = store.contents([base, ours, theirs])
    content, is_clean = merge_text(store, old, own, other, labels)
    return store.add([(mode, content)])[0], is_clean


def _is_in_the_way(root: Path, change: Change, deleted: Collection[str]) -> bool:
    """For a path with no readable file: whether something else is there, or above it."""
    if found := disk.status(root / change.path):
        if not stat.S_ISDIR(found.st_mode):
            return True
        files = (
            x for x in entries_under(root / change.path) if not x.is_dir(follow_symlinks=False)
        )
        return bool(change.after) and any(os.path.relpath(x, root) not in deleted for x in files)
    above = ((x[:-1], disk.status(root / x)) for x in folders_of(change.path))
    return bool(change.after) and any(
        found and not stat.S_ISDIR(found.st_mode) and name not in deleted for name, found in above
    )
