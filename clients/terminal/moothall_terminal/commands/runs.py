"""The commands that stop runs, show and undo what they did, and manage the model's context."""

from itertools import chain

from moothall.errors import NotFound
from moothall_terminal.commands import threads
from moothall_terminal.commands.command import Context, command
from moothall_terminal.view import changes, record_text
from moothall_terminal.view.entries import Diff
from moothall_terminal.view.screen import YELLOW


@command("/abort [RUN]", "run.abort")
async def abort(room: Context, words: str) -> None:
    """Stop the run, or withdraw a queued prompt."""
    await room.call("run.abort", run_id=words.lower(), thread_id="" if words else room.thread.id)


@command("/undo [RUN]", "run.undo")
async def undo(room: Context, words: str) -> None:
    """Take back what a run changed, by default the latest."""
    if not words:
        room.check_in_main("/undo with no id takes back the workspace's latest change")
    await room.call("run.undo", run_id=words.lower())


@command("/redo [RUN]", "run.redo")
async def redo(room: Context, words: str) -> None:
    """Bring back what an undo took, by default the latest."""
    if not words:
        room.check_in_main("/redo with no id changes the workspace")
    await room.call("run.redo", run_id=words.lower())


@command("/trust", "context.trust")
async def trust(room: Context, _: str) -> None:
    """Lift the taint of what guests have said so far."""
    if not any(card.approval_requested.offers_trust for card in room.view.cards.values()):
        room.check_in_main("/trust acts on the main thread")
    await room.call("context.trust")


@command("/clear", "context.clear")
async def clear(room: Context, _: str) -> None:
    """Empty the model's context."""
    room.check_in_main("/clear empties the main thread's context")
    await room.call("context.clear")


@command("/diff [RUN|THREAD]", "thread.diff")
async def diff(room: Context, words: str) -> None:
    """Show what a run changed, by default the latest, or a thread."""
    if words.lower().startswith("t") or (not words and room.thread.id):
        await threads.show_diff(room, room.thread_id(words))
        return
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


@command("/record [ID]", "record.list")
async def record(room: Context, words: str) -> None:
    """Show who asked for and approved a run, a thread or a proposal."""
    name = words.lower()
    listed = await room.call("record.list", run_id=name or room.thread.id)
    accounts = [record_text.told(run) for run in listed.runs[-1:]]
    if any(each.opened.proposal_id == name for each in listed.proposals):
        accounts = [*map(record_text.told_of_proposal, listed.proposals)]
    elif any(each.thread_id == name for each in listed.threads):
        accounts = [
            *map(record_text.told_of_thread, listed.threads),
            *map(record_text.told_of_leave, listed.leaves),
            *map(record_text.told, listed.runs),
            *map(record_text.told_of_proposal, listed.proposals),
        ]
    if not accounts:
        room.print("There has been no run yet.")
    for sentence, quoted in chain(*accounts):
        first, *others = quoted.split("\n")
        for line in (f"{sentence} {first}".rstrip(), *(f"  | {each}" for each in others)):
            room.print(line)
