"""The commands that stop runs, show and undo what they did, and manage the model's context."""

from moothall.errors import NotFound
from moothall_terminal.commands.command import Context, calling, command
from moothall_terminal.view import changes, record_text
from moothall_terminal.view.entries import Diff
from moothall_terminal.view.screen import YELLOW

abort = calling("/abort [RUN]", "run.abort", "run_id", "Stop the run, or withdraw a queued prompt.")
undo = calling(
    "/undo [RUN]", "run.undo", "run_id", "Take back what a run changed, by default the latest."
)
redo = calling(
    "/redo [RUN]", "run.redo", "run_id", "Bring back what an undo took, by default the latest."
)
trust = calling("/trust", "context.trust", "", "Lift the taint of what guests have said so far.")
clear = calling("/clear", "context.clear", "", "Empty the model's context.")


@command("/diff [RUN]")
async def diff(room: Context, words: str) -> None:
    """Show what a run changed, by default the latest."""
    known = room.view.changes
    changed = known.get(words.lower() or next(reversed(known), ""))
    if changed is None and known:
        latest = ", ".join(list(known)[-10:])
        raise NotFound(f"That run has no diff here. The latest that have: {latest}.")
    if changed is None:
        raise NotFound("No run has changed files yet.")
    if not changed.file_count:
        room.print(changes.summary(changed, room.view).text, YELLOW)
        return
    files = changes.counted(changed.file_count, "file")
    room.output.add(Diff(f"What {changed.run_id} changed in {files}", changed.diff))
    cut = "That is only the start. An undo takes back all of it." if changed.cut else ""
    lost = changes.unrestorable(changed.unrestorable, len(changed.unrestorable))
    for caveat in filter(None, (changes.doubt(changed).text, cut, lost.text)):
        room.print(caveat.strip(), YELLOW)


@command("/record [RUN]", "record.list")
async def record(room: Context, words: str) -> None:
    """Show who proposed and approved a run, and its cost."""
    runs = (await room.call("record.list", run_id=words.lower())).runs
    if not runs:
        room.print("There has been no run yet.")
    for run in runs[-1:]:
        for sentence, quoted in record_text.told(run):
            room.print(f"{sentence} {quoted}".rstrip())
