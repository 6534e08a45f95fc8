"""/diff and /undo in the app and in line mode, and a run's changes in the export."""

import io
from contextlib import closing

from moothall_hostd.storage.verify import Snapshot
from moothall_terminal.commands.command import Context
from moothall_terminal.commands.slash import handle_input
from moothall_terminal.view.markdown import export_markdown
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript
from support.models.scripted import call


async def test_everyone_sees_the_diff_and_the_host_undoes(
    open_room, host_app, guest_app, workspace
):
    (workspace / ".gitignore").write_text("*.log\n")
    command = r"printf 'one\033[2J\n' > made; echo x > run.log"
    room = await open_room(model=[[call("bash", command=command)], ["Done."]], mode="auto")
    host, guest = await host_app(size=(120, 40)), await guest_app(room, size=(120, 40))
    await room.host.run()
    await host.sees("r1 changed 1 file: made (created). /diff r1 shows it, and /undo r1")
    await guest.type("/diff")
    await guest.press("enter")
    await guest.sees("│ +one<U+001B>[2J", "Undo cannot restore run.log (ignored).")
    await host.type("/undo r1")
    await host.press("enter")
    await guest.sees("The host undid r1: made.")
    assert not (workspace / "made").exists()

    await host.type("/redo r1")
    await host.press("enter")
    await guest.sees("The host redid r1: made.")

    await room.host.next("run.redone")
    transcript = Transcript(Screen(out := io.StringIO()))
    for event in room.host.events:
        transcript.show(event)
    await handle_input(Context(room.host.client, transcript.view, transcript), "/diff r1")
    assert "  | +one<U+001B>[2J\n" in out.getvalue()
    with closing(Snapshot(room.folder.log, room.ready.room)) as log:
        exported = "".join(export_markdown(log, include_private=False))
    for part in (
        "    made (created)",
        "    +one<U+001B>",
        "run.log (ignored)",
        "The host undid `r1`",
    ):
        assert part in exported
    assert "The host redid `r1`" in exported
