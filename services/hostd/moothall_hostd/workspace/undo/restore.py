"""Undoes or redoes a run's changes on disk: all of them, or none. Everything here blocks.

A file is replaced or removed only while it holds what the store holds, so nothing is destroyed.
"""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from moothall.errors import Conflict
from moothall_hostd.workspace.git_objects import EXECUTABLE, LINK, PLAIN, Change, side_of
from moothall_hostd.workspace.ignored import folders_of
from moothall_hostd.workspace.replace import (
    Entry,
    FileChanged,
    clear_leftovers,
    open_folder,
    read_entry,
    replace_entry,
)
from moothall_hostd.workspace.undo.branches import read_head
from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.report import shown
from moothall_hostd.workspace.undo.scan import MAX_FILE_BYTES, closed_paths
from moothall_hostd.workspace.undo.store import Store
from moothall_hostd.workspace.walk import files_in

_NAMED = 20
_FOLDER, _OTHER = "folder", "other"


def restore(store: Store, journal: Journal, *, redo: bool) -> None:
    root = store.workspace.root
    refusal = f"{journal.run_id} was not {'redone' if redo else 'undone'}, because"
    for top, then in journal.heads.items():
        if (now := read_head(store.git, top)) and now.is_switch_from(then):
            raise Conflict(
                f"{refusal} it ran on {then}, and git is now on {now}. Switch back first.",
                reason="other_branch",
            )
    # From here on, each change goes from what is to be there now to what is wanted.
    wanted = [each if redo else each.reversed() for each in journal.changes]
    # This reads every blob, so a damaged store shows before any file is touched.
    for change, old, new in _with_entries(store, wanted):
        clear_leftovers(root / change.path, old, new)
    if clashes := make_changes(store, wanted, journal.permissions):
        names = ", ".join(shown(path)[:200] for path in sorted(clashes)[:_NAMED])
        more = f" and {len(clashes) - _NAMED:,} more" if len(clashes) > _NAMED else ""
        raise Conflict(
            f"{refusal} a person or another run has also changed {names}{more}. No file was "
            "touched. Take that change back first, by hand or by undoing the run that made it.",
            reason="undo_conflict",
        )


def make_changes(store: Store, wanted: list[Change], permissions: dict[str, int]) -> set[str]:
    """The paths that are not as the changes expect. If there are any, nothing is changed."""
    due, clashes = _plan(store, wanted)
    return clashes or _apply_all(store, due, permissions)


def tidy_up(store: Store, changes: list[Change]) -> None:
    """Removes the temporary files and new folders of changes that were cut short, either way."""
    root = store.workspace.root
    for change, old, new in _with_entries(store, changes):
        clear_leftovers(root / change.path, old, new)
        clear_leftovers(root / change.path, new, old)
        if old is None:
            _remove_empty_folders_of(root, change.path)


def side_on_disk(real: Path) -> str:
    """What is there now, as a `Change` would have it."""
    try:
        with open_folder(real.parent) as folder:
            mode = os.lstat(real.name, dir_fd=folder).st_mode
            entry = read_entry(folder, real.name, MAX_FILE_BYTES)
    except (FileChanged, FileNotFoundError):
        return ""
    except OSError:
        return _OTHER
    if entry is None:
        return _FOLDER if stat.S_ISDIR(mode) else _OTHER
    kind = LINK if entry.is_link else EXECUTABLE if mode & stat.S_IXUSR else PLAIN
    return side_of(kind, entry.content)


def _plan(store: Store, wanted: list[Change]) -> tuple[list[Change], set[str]]:
    """The changes to make, with removals first, and the paths that stand in their way."""
    root, is_closed = store.workspace.root, closed_paths(store.workspace)
    times = Counter(change.path for change in wanted)
    now = {path: side_on_disk(root / path) for path in times}
    # What is as wanted already is left alone, so a restore that was cut short can be made again.
    due = [change for change in wanted if now[change.path] != change.after]
    leaving = {each.path for each in due if not each.after}

    def clashes(change: Change) -> bool:
        found = now[change.path]
        if found == _FOLDER and not change.after:
            return not all(path in times for path in _files_under(root, change.path))
        if found == _FOLDER and not change.before:
            return not leaving.issuperset(_files_under(root, change.path))
        if found != change.before:
            return True
        above = [] if found else [folder[:-1] for folder in folders_of(change.path)]
        return any(x not in leaving and side_on_disk(root / x) not in ("", _FOLDER) for x in above)

    in_the_way = {path for path, count in times.items() if count > 1 or is_closed(path)}
    in_the_way |= {change.path for change in due if clashes(change)}
    removals = [each for each in due if not each.after and now[each.path] != _FOLDER]
    return removals + [each for each in due if each.after], in_the_way


def _apply_all(store: Store, due: list[Change], permissions: dict[str, int]) -> set[str]:
    """If a file is saved meanwhile, it puts back the others and returns that file's path."""
    root, done = store.workspace.root, 0
    try:
        for change, old, new in _with_entries(store, due):
            _apply(root, change, old, new, permissions)
            done += 1
    except (FileChanged, OSError) as error:
        for change, old, new in _with_entries(store, [x.reversed() for x in due[:done][::-1]]):
            with suppress(FileChanged, OSError):
                _apply(root, change, old, new, permissions)
        if isinstance(error, OSError):
            raise
        return {due[done].path}
    return set()


def _with_entries(
    store: Store, changes: list[Change]
) -> Iterator[tuple[Change, Entry | None, Entry | None]]:
    with closing(store.contents(side for change in changes for side in change[1:])) as contents:
        for change in changes:
            old, new = (
                Entry(content, side.startswith(LINK)) if side else None
                for side, content in zip(change[1:], islice(contents, 2), strict=True)
            )
            yield change, old, new


def _apply(
    root: Path, change: Change, old: Entry | None, new: Entry | None, noted: dict[str, int]
) -> None:
    def permissions(usual: int) -> int:
        mode = usual if old and not old.is_link else noted.get(change.path, usual)
        # Git knows one bit of a mode, so who may read and write stays as it is.
        running = mode & 0o111 if mode & stat.S_IXUSR else (mode & 0o444) >> 2
        return mode & 0o666 | (running if change.after.startswith(EXECUTABLE) else 0)

    real = root / change.path
    if old is None and side_on_disk(real) == _FOLDER:
        for folder, _, _ in os.walk(real, topdown=False):
            _remove_if_empty(Path(folder))
    replace_entry(real, old, new, root=root, permissions=permissions)
    if new is None:
        _remove_empty_folders_of(root, change.path)


def _remove_empty_folders_of(root: Path, path: str) -> None:
    for folder in reversed(list(folders_of(path))):
        _remove_if_empty(root / folder)


def _remove_if_empty(path: Path) -> None:
    with suppress(FileChanged, OSError), open_folder(path.parent) as above:
        os.rmdir(path.name, dir_fd=above)


def _files_under(root: Path, path: str) -> Iterator[str]:
    return (str(file.relative_to(root)) for file in files_in(root / path))
