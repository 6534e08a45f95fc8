import os

from moothall.v1 import events_pb2 as ev
from moothall_terminal.ui.app import entry_rows, status_bar
from moothall_terminal.ui.app.scroller import Scroller
from moothall_terminal.view.conversation import Conversation
from support.models.scripted import Failure, Pause, call


async def test_a_reply_streams_while_people_type_talk_and_queue(
    open_room, host_app, guest_app, clock
):
    pause = Pause()
    room = await open_room(model=[["It is **bold** so far ", pause, "and whole."], "Second."])
    host, guest = await host_app(size=(130, 30)), await guest_app(room)
    await guest.sees("[host] hana is here")
    await guest.press("ctrl+n")
    await guest.type("why")
    await host.sees("typing…")
    await guest.type("?\n")
    await host.sees("> [m1] gus r1", "│ why?", "● It is bold", "Working on r1 for [m1] gus")
    assert "typing…" not in host.screen
    assert host.style_of("bold").bold

    await host.type("/tell gus psst\n/who\n")
    await guest.sees("psst")
    assert len(room.host.seen("presence.typing")) == 1
    await host.type("and then")
    await guest.sees("[host] hana is typing…")
    clock.advance(5)
    await guest.no_longer_sees("typing…")
    await host.press("enter")
    await guest.sees("queued r2 [host] hana: and then")
    await host.sees("Queue (1)")

    pause.go_on.set()
    await guest.sees("● It is bold so far and whole.", "● Second.", "tainted", "cost unknown")
    assert "queued" not in guest.screen
    await room.relay.stop()
    await guest.sees("reconnecting")
    await room.relay.start()
    await guest.no_longer_sees("reconnecting")


async def test_tool_calls_show_live_output_and_diffs_and_fold(open_room, host_app, workspace):
    os.mkfifo(workspace / "gate")
    (workspace / "a.py").write_text("old\nkept\n")
    steps = [
        call("read", path="a.py"),
        call("edit", path="a.py", old="old", new="new"),
        call("bash", command="seq -f 'row %g.' 30; cat gate"),
    ]
    room = await open_room(mode="auto", model=[steps])
    host = await host_app(size=(80, 60))
    await host.type("go\n")
    await host.sees("▸ read a.py · 2 lines", "│ -old", "│ +new", "more lines (Ctrl+O)", "row 29.")
    assert ("row 1." in host.screen, "kept" in host.screen) == (False, False)

    await host.pilot.click(offset=(3, host.rows.index("▸ read a.py · 2 lines")))
    await host.sees("▾ read a.py", "kept")
    await host.press("ctrl+o")
    await host.sees("row 1.")

    await host.press("escape")
    await host.sees("Esc again stops r1")
    assert not room.host.seen("run.finished")
    await host.press("escape")
    await host.sees("r1 was stopped", "interrupted", "row 29.")


async def test_a_stopped_reply_is_marked_and_shown_to_a_newcomer(open_room, guest_app):
    room = await open_room(model=[["The cause is ", Pause()]])
    await room.host.prompt()
    await room.host.next("text.delta")
    await room.host.call("run.abort")
    guest = await guest_app(room)
    await guest.sees("● The cause is", "The reply was cut short.", "r1 was stopped")


async def test_a_retry_replaces_its_draft_and_the_context_is_gauged(open_room, host_app, clock):
    pause = Pause()
    model = [["A false start ", pause, Failure(500)], "Right. " + "word " * 80]
    room = await open_room(model=model, context_tokens=4000)
    host = await host_app()
    await host.type("go\n")
    await host.sees("A false")
    pause.go_on.set()
    await clock.pass_wait((await room.host.next("run.retrying")).wait_seconds)
    context = (await room.host.next("message.finished")).context
    await host.sees("● Right.", f"context {round(context.tokens / 40)}%")
    assert "A false" not in host.screen
    assert "context 0%" not in host.screen
    await room.host.next("run.finished")
    await host.type("/clear\n")
    await host.sees("context 0%")


def test_cost_is_summed_and_says_when_it_is_not_whole():
    talk = Conversation()
    talk.apply(ev.Event(model_changed=ev.ModelChanged(model="m")))
    for event, shown in (
        # An older host tells neither, and the client does not work them out.
        (
            ev.Event(message_finished={"usage": {"cost_usd": 9}}),
            "taint unknown · context 0% · cost unknown",
        ),
        (ev.Event(status={"cost": {"usd": 0.004}}), "$0.0040 "),
        (ev.Event(status={"cost": {"usd": 0.004}, "briefing_cost": {"usd": 1.25}}), "$1.25 "),
        (ev.Event(status={"cost": {"usd": 0.004, "incomplete": True}}), "$1.25 + unknown"),
    ):
        talk.apply(event)
        assert shown in status_bar.status(talk.view, "connected", 80).text


async def test_scrolling_back_holds_its_place(open_room, host_app):
    room = await open_room()
    for number in range(40):
        await room.host.call("chat.post", text=f"remark {number}.")
    host = await host_app()
    await host.sees("remark 39.")
    await host.press("pageup")
    await host.sees("Esc goes to the end")
    before = host.rows[:19]
    await room.host.call("mode.set", mode="plan")
    await host.sees("· plan ·")
    assert host.rows[:19] == before
    await host.press("ctrl+home")
    await host.sees("remark 0.")
    await host.pilot.resize_terminal(40, 12)
    await host.press("escape")
    await host.sees("The mode is plan")


def test_only_what_is_in_view_is_drawn_and_paging_skips_nothing(monkeypatch):
    talk, drawn, draw = Conversation(), [], entry_rows.draw
    for number in range(10_000):
        talk.apply(ev.Event(chat_posted=ev.ChatPosted(text=f"{number}")))
    monkeypatch.setattr(entry_rows, "draw", lambda *x: drawn.append(x) or draw(*x))
    scroller, seen = Scroller(talk.entries), set()
    for _ in range(10):
        seen |= {int(row.text[4:]) for row in scroller.draw(80, 20) if "│" in row.text}
        scroller.page(-1)
    assert seen == set(range(min(seen), 10_000))
    assert len(seen) <= len(drawn) < 80


async def test_a_drop_and_a_resize_in_mid_reply_lose_and_double_nothing(open_room, guest_app):
    pause = Pause()
    reply = ["First half, ", pause, "second half.", call("bash", command="touch made")]
    room = await open_room(model=[reply])
    guest = await guest_app(room)
    await guest.type("begin\nunsent")
    await guest.sees("● First half,")
    await room.relay.stop()
    await guest.sees("reconnecting")
    pause.go_on.set()
    await room.host.next("approval.requested")
    await guest.pilot.resize_terminal(130, 40)
    await room.relay.start()
    await guest.sees("● First half, second half.", "╭─ a1 in t1: the agent asks", "│ │ touch made")
    once = ("│ begin", "First half", "second half", "▸ bash", "> unsent")
    assert [guest.screen.count(each) for each in once] == [1] * len(once)
