"""The sentences about what a run changed, and about undoing it."""

from collections.abc import Sequence

from moothall.v1 import undo_pb2 as undo
from moothall.v1.thread_pb2 import DiffFile
from moothall_terminal.view.entries import Notice, say
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.screen import YELLOW

_NAMED = 5
_KINDS = {
    undo.CHANGE_KIND_CREATED: "created",
    undo.CHANGE_KIND_DELETED: "deleted",
    undo.CHANGE_KIND_RENAMED: "renamed",
}


def summary(changed: undo.RunChanged, view: RoomView) -> Notice:
    run, lost = changed.run_id, unrestorable(changed.unrestorable)
    if changed.problem:
        return say("{} cannot be undone, and has no diff. {}", run, changed.problem, style=YELLOW)
    if not changed.file_count:
        return say("{} changed only what no snapshot holds.{}", run, lost)
    names = some([described(file) for file in changed.files[:_NAMED]], changed.file_count)
    can_undo = view.me == "host" and not changed.doubt
    hint = f"/diff {run} shows it{f', and /undo {run} takes it back' if can_undo else ''}."
    sentence = f"{{}} changed {counted(changed.file_count, 'file')}: {{}}.{{}}{{}}{{}}"
    return say(sentence, run, names, say("", hint=hint), doubt(changed), lost)


def undo_or_redo(done: undo.RunUndone | undo.RunRedone) -> Notice:
    names = some(done.paths, done.file_count)
    every_path = "\n".join(done.paths) if len(done.paths) > _NAMED else ""
    if isinstance(done, undo.RunRedone):
        return say("The host redid {}: {}.", done.run_id, names, style="", detail=every_path)
    lost = unrestorable(done.unrestorable)
    return say("The host undid {}: {}.{}", done.run_id, names, lost, style="", detail=every_path)


def doubt(changed: undo.RunChanged) -> Notice:
    """It starts with a space, or is empty."""
    sentence = " {} Some of this may not be the run's, so it cannot be undone."
    return say(sentence, changed.doubt) if changed.doubt else say("")


def unrestorable(paths: Sequence[undo.Unrestorable], most: int = _NAMED) -> Notice:
    """It starts with a space, or is empty."""
    names = some([f"{each.path} ({each.reason})" for each in paths[:most]], len(paths), most)
    return say(" Undo cannot restore {}.", names) if paths else say("")


def described(file: undo.ChangedFile | DiffFile) -> str:
    source = f" from {file.old_path}" if file.old_path else ""
    return f"{file.path} ({_KINDS.get(file.kind, 'modified')}{source})"


def some(names: Sequence[str], count: int, most: int = _NAMED) -> Notice:
    named = names[:most]
    more = f" and {count - len(named):,} more" if count > len(named) else ""
    return say(f"{{}}{more}", ", ".join(named))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
