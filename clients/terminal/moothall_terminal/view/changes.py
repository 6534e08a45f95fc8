"""A run's changes, and their undoing, in words. `/diff` is here too."""

from collections.abc import Sequence

from moothall.errors import NotFound
from moothall.v1 import undo_pb2 as undo
from moothall_terminal.view.output import Output
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.screen import YELLOW

_NAMED = 5
_KINDS = {
    undo.CHANGE_KIND_CREATED: "created",
    undo.CHANGE_KIND_DELETED: "deleted",
    undo.CHANGE_KIND_RENAMED: "renamed",
}


def summary(changed: undo.RunChanged, view: RoomView) -> str:
    run = changed.run_id
    if changed.problem:
        return f"{run} cannot be undone, and has no diff. {changed.problem}"
    if not changed.file_count:
        return f"{run} changed only what no snapshot holds.{_beyond(changed.unrestorable)}"
    names = _some([described(file) for file in changed.files[:_NAMED]], changed.file_count)
    if changed.doubt:
        how = f"/diff {run} shows it. {doubt(changed)}"
    elif view.me == "host":
        how = f"/diff {run} shows it, and /undo {run} takes it back."
    else:
        how = f"/diff {run} shows it."
    return (
        f"{run} changed {files(changed.file_count)}: {names}. {how}{_beyond(changed.unrestorable)}"
    )


def doubt(changed: undo.RunChanged) -> str:
    return f"{changed.doubt} Some of this may not be the run's, so it cannot be undone."


def undoing(undone: undo.RunUndone) -> str:
    names = _some(undone.paths[:_NAMED], undone.file_count)
    return f"The host undid {undone.run_id}: {names}.{_beyond(undone.unrestorable)}"


def redoing(redone: undo.RunRedone) -> str:
    return f"The host redid {redone.run_id}: {_some(redone.paths[:_NAMED], redone.file_count)}."


def show_diff(view: RoomView, output: Output, run_id: str) -> None:
    changed = view.changes.get(run_id.lower() or next(reversed(view.changes), ""))
    if changed is None:
        known = ", ".join(list(view.changes)[-10:])
        raise NotFound(
            f"That run has no diff here. The latest that have: {known}."
            if known
            else "No run has changed files yet."
        )
    if not changed.file_count:
        output.note(summary(changed, view), YELLOW)
        return
    output.diff(f"What {changed.run_id} changed in {files(changed.file_count)}", changed.diff)
    if changed.doubt:
        output.note(doubt(changed), YELLOW)
    if changed.cut:
        output.note("That is only the start. An undo takes back all of it.", YELLOW)
    if changed.unrestorable:
        output.note(_beyond(changed.unrestorable, len(changed.unrestorable)).strip(), YELLOW)


def described(file: undo.ChangedFile) -> str:
    source = f" from {file.old_path}" * bool(file.old_path)
    return f"{file.path} ({_KINDS.get(file.kind, 'modified')}{source})"


def files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"


def _beyond(paths: Sequence[undo.Unrestorable], most: int = _NAMED) -> str:
    names = _some([f"{each.path} ({each.reason})" for each in paths[:most]], len(paths))
    return f" Undo cannot restore {names}." * bool(paths)


def _some(names: Sequence[str], count: int) -> str:
    return ", ".join(names) + f" and {count - len(names):,} more" * (count > len(names))
