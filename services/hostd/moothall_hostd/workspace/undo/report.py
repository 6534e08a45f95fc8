"""A run's journal as the events that the room is shown."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

from moothall.v1 import undo_pb2 as undo
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.utf16 import utf16_to_utf8
from moothall_hostd.workspace.diff import unified_diff
from moothall_hostd.workspace.git_objects import Change
from moothall_hostd.workspace.undo.journal import Journal
from moothall_hostd.workspace.undo.store import Store

MAX_DIFF_BYTES = 128 << 10
_MAX_FILES, _MAX_UNRESTORABLE = 1000, 100
_MAX_NAMES_BYTES = 48 << 10
_MAX_COMPARED_BYTES = 1 << 20


def shown(path: str) -> str:
    """On one line, whatever its bytes."""
    text = os.fsencode(path).decode(errors="backslashreplace")
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def changed(journal: Journal, store: Store, redactor: Redactor) -> undo.RunChanged:
    """It blocks."""
    if journal.problem:
        return undo.RunChanged(run_id=journal.run_id, problem=journal.problem)
    steps = defaultdict(list)
    for change in sorted(journal.changes, key=lambda change: change.path):
        steps[change.path].append(change)
    sources = renames([each[0] for each in steps.values() if len(each) == 1])
    for old in sources.values():
        del steps[old]
    event = undo.RunChanged(
        run_id=journal.run_id,
        file_count=len(steps),
        unrestorable=_unrestorable(journal),
        doubt=journal.doubt,
    )
    paths = list(_few(steps, _MAX_FILES))
    for path in paths:
        before, after = steps[path][0].before, steps[path][-1].after
        kind = undo.CHANGE_KIND_MODIFIED if before else undo.CHANGE_KIND_CREATED
        kind = kind if after else undo.CHANGE_KIND_DELETED
        kind = undo.CHANGE_KIND_RENAMED if path in sources else kind
        event.files.add(path=shown(path), kind=kind, old_path=shown(sources.get(path, "")))
    diff, changes = b"", [change for path in paths for change in steps[path]]
    private = set(journal.private or ())
    sides = (side for change in changes for side in change[1:])
    with closing(store.contents(sides)) as contents:
        for change in changes:
            old_content, new_content = islice(contents, 2)
            source = sources.get(change.path)
            diff += git_header(change, source).encode()
            if source or old_content == new_content:
                pass
            elif change.path in private:
                diff += b"Not shown, as it may hold the lines of a private file\n"
            else:
                diff += _hunks(change, old_content, new_content, redactor).encode()
            if len(diff) > MAX_DIFF_BYTES:
                diff, event.cut = diff[: diff.rfind(b"\n", 0, MAX_DIFF_BYTES) + 1], True
                break
    event.diff = diff.decode()
    event.cut |= len(paths) < len(steps) or len(event.unrestorable) < len(journal.unrestorable)
    return event


def undone(journal: Journal) -> undo.RunUndone:
    paths = sorted({change.path for change in journal.changes})
    return undo.RunUndone(
        run_id=journal.run_id,
        paths=map(shown, _few(paths, _MAX_FILES)),
        file_count=len(paths),
        unrestorable=_unrestorable(journal),
    )


def redone(journal: Journal) -> undo.RunRedone:
    same = undone(journal)
    return undo.RunRedone(run_id=same.run_id, paths=same.paths, file_count=same.file_count)


def _few(paths: Iterable[str], most: int) -> Iterator[str]:
    size = 0
    for path in islice(paths, most):
        if (size := size + len(shown(path).encode())) > _MAX_NAMES_BYTES:
            return
        yield path


def _unrestorable(journal: Journal) -> list[undo.Unrestorable]:
    return [
        undo.Unrestorable(path=shown(path), reason=journal.unrestorable[path])
        for path in _few(sorted(journal.unrestorable), _MAX_UNRESTORABLE)
    ]


def renames(changes: Sequence[Change]) -> dict[str, str]:
    """The old path of each file that moved with its content and mode intact."""
    deleted = {change.before: change.path for change in changes if not change.after}
    created = (change for change in changes if not change.before)
    return {each.path: deleted.pop(each.after) for each in created if each.after in deleted}


def git_header(change: Change, source: str | None) -> str:
    """`source` is the old path of a file that was moved."""
    name = shown(change.path)
    old_mode, new_mode = change.before[:6], change.after[:6]
    text = f"diff --git a/{shown(source or change.path)} b/{name}\n"
    if source:
        return f"{text}rename from {shown(source)}\nrename to {name}\n"
    if not old_mode:
        return f"{text}new file mode {new_mode}\n"
    if not new_mode:
        return f"{text}deleted file mode {old_mode}\n"
    return text if old_mode == new_mode else f"{text}old mode {old_mode}\nnew mode {new_mode}\n"


def _hunks(change: Change, old: bytes, new: bytes, redactor: Redactor) -> str:
    name, old, new = shown(change.path), utf16_to_utf8(old), utf16_to_utf8(new)
    if b"\0" in old or b"\0" in new:
        return f"Binary files a/{name} and b/{name} differ\n"
    if max(len(old), len(new)) > _MAX_COMPARED_BYTES:
        return f"Files a/{name} and b/{name} differ, and are too long to compare\n"
    # Whole, since a hunk from the middle of a key would not be recognised.
    old, new = (redactor.redact(x.decode(errors="backslashreplace")).encode() for x in (old, new))
    hunks = unified_diff(name, old if change.before else None, new)
    return hunks if change.after else hunks.replace(f"\n+++ b/{name}\n", "\n+++ /dev/null\n", 1)
