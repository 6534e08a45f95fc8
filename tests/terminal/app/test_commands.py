from moothall.client.room import ROOM
from moothall_hostd.api.roles import ROLES
from moothall_terminal.commands.slash import COMMANDS
from moothall_terminal.view.room_view import PASS_ROLES
from support.models.scripted import Pause, call

# The client calls these by itself.
AUTOMATIC = {"history.list", "presence.typing", "seat.resume"}
# A gateway calls these, for the holder of a pass.
OUTSIDERS = set().union(*(ROLES.get(role, ()) for role in PASS_ROLES))


def test_every_operation_that_a_person_could_want_has_a_command():
    unary = {name for name, operation in ROOM.items() if operation.shape == "unary"}
    needed = {name for command in COMMANDS.values() for name in command.needs}
    assert needed == unary - AUTOMATIC - OUTSIDERS - {"prompt.submit"}
    for role, allowed in ROLES.items():
        commands = [each for each in COMMANDS.values() if allowed.issuperset(each.needs)]
        reached = {name for each in commands for name in each.needs}
        assert (allowed & needed) - reached == set(), role


async def test_every_command(open_room, host_app, guest_app, workspace):
    (workspace / "notes.md").touch()
    calls = [call("bash", command=each) for each in ("true", "false", "ls", "curl x")]
    room = await open_room(model=[*calls, [Pause()]])
    host = await host_app(size=(100, 60))
    guest, other = await guest_app(room, role="viewer"), await room.admit("ola")
    token, used = room.token, set()
    for who, line, reader, shown in (
        (host, "go", host, "type /yes a1"),
        (host, "/yes a1", host, "type /yes a2"),
        (host, "/no a2 not that", host, "The host refused. not that"),
        (host, "/who", host, "type /yes a3"),
        (host, "/cards", host, "Press a letter, then Enter"),
        (host, "/always a3", host, "type /yes a4"),
        (host, "/block a4", host, "Rule p2: deny curl *"),
        (host, "/abort", guest, "r1 was stopped"),
        (guest, "/diff", guest, "No run has changed files yet"),
        (host, "/undo", host, "No run has changes to undo"),
        (host, "/redo", host, "nothing to redo"),
        (host, "/allow pytest *", host, "Rule p3: allow pytest *"),
        (host, "/deny rm *", host, "Rule p4: deny rm *"),
        (host, "/rules remove p4", host, "Rule p4 is removed"),
        (host, "/rules", host, "p3 allow (host): pytest *"),
        (host, "/agent", host, "This room signs with this key"),
        (host, "/skill remove pdf", host, "There is no skill 'pdf'"),
        (guest, "/skills", guest, "There are no skills"),
        (host, "/mcp", host, "There are no MCP servers"),
        (host, "/mode plan", guest, "· plan ·"),
        (host, "/model openai:other", guest, " openai:other · plan"),
        (host, "/trust", guest, "The host trusts"),
        (host, "/clear", guest, "emptied the model's context"),
        (host, "/ask share off", host, "Sharing is off"),
        (host, "/files note", host, "* notes.md"),
        (host, "/private", host, "No file is private"),
        (host, "/private share notes.md", host, "notes.md is not a private file"),
        (guest, "/say hello", host, "# [m1] gus says\n  │ hello"),
        (host, "/tell gus psst", guest, "privately to [m1] gus"),
        (guest, "/access", host, "type /yes w1"),
        (host, "/role gus participant", guest, "Ask the agent"),
        (guest, "/who", guest, "[m2] participant, here: ola"),
        (guest, "/kick ola", guest, "A participant may not call member.kick"),
        (guest, "/nonsense", guest, "There is no /nonsense"),
        (host, "/budget gus $2 50k", guest, "The cap of [m1] gus is $2.00 or 50,000 tokens."),
        (guest, "/spent", guest, "[m1] gus has spent nothing. Cap: $2.00 or 50,000 tokens."),
        (guest, "/record r1", guest, "Call of bash (card a2, refused): false"),
        (guest, "/thread explain it", guest, "To t1"),
        (host, "/threads", host, "By [m1] gus: explain it"),
        (host, "/switch t1", host, "│ explain it"),
        (host, "/close", host, "/close closes the whole room, and you are in t1"),
        (host, "/update t9", host, "No thread 't9' is open"),
        (host, "/propose t8", host, "No thread 't8' is open"),
        (host, "/proposal", host, "No proposal is open"),
        (host, "/comment c9 why", host, "'c9'"),
        (host, "/apply c1", host, "Not sent: no proposal c1 is open"),
        (host, "/branch c2", host, "Not sent: no proposal c2 is open"),
        (host, "/return c3", host, "Not sent: no proposal c3 is open"),
        (host, "/decline c4", host, "Not sent: no proposal c4 is open"),
        (host, "/end", guest, "t1 is closed"),
        (host, "/close t1", host, "/end t1 closes that thread"),
        (guest, "/switch main", guest, "To the main thread"),
        (host, "/revoke gus", host, "has no leave to run"),
        (host, "/network", host, "No network name is allowed"),
        (host, "/ban ola", guest, "ola was banned"),
        (host, "/unban ola", host, "ola may knock again"),
        (host, "/invite", host, "█▀▀▀▀▀█"),
        (host, "/invite once viewer", host, "i1 lets one viewer knock"),
        (host, "/pair 2", host, "Whoever opens this link first"),
        (host, "/invite revoke i1", host, "i1 is revoked"),
        (host, "/pass agent bot", host, "Ctrl+Y copies the token"),
        (host, "/help", host, "/unban MEMBER"),
        (host, "/token revoke", host, "The old token is revoked"),
    ):
        await who.type(f"{line}\n")
        await reader.sees(shown)
        used.add(line.split()[0])
    assert (await other.ended()).reason == "banned"
    assert room.token != token

    await guest.leaves_by(*"/leave", "enter")
    await host.sees("gus left")
    await (await host_app()).leaves_by(*"/quit", "enter")
    await host.leaves_by(*"/close", "enter")
    await room.host.next("room.closed")
    assert (guest.app.failure, host.app.failure) == (None, None)
    assert set(COMMANDS) - used == {"/leave", "/quit"}


async def test_help_and_completion_follow_the_role(open_room, guest_app, host_app):
    room = await open_room()
    guest = await guest_app(room, role="viewer", size=(80, 40))
    await guest.type("/help\n")
    await guest.sees("/access [NOTE]", "Shift+Tab")
    assert "/abort" not in guest.screen
    await guest.type("/a")
    assert [row.split()[0] for row in guest.rows[-1:]] == ["/access"]

    host = await host_app()
    await host.type("/ro\tg\tp\t")
    assert host.draft == "/role m1 participant "
    await host.press("enter")
    await guest.sees("is now a participant")
    await guest.until(lambda: guest.app.main.view.may("run.abort"))
    await guest.press("backspace", "a", "enter")
    assert guest.draft == "/abort "
    assert "Stop the run" in guest.rows[-1]
