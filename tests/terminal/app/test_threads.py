"""Threads and the review of a proposal, by keys and by mouse."""

import pytest

from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from support.models.scripted import Pause, call

TEN_LINES = "".join(f"line {number}\n" for number in range(1, 11))


def write(path, content):
    return call("write", path=path, content=content)


async def click_on(person, text):
    await person.sees(text)
    y = next(y for y, row in enumerate(person.rows) if text in row)
    await person.pilot.click(offset=(person.rows[y].index(text), y))
    await person.settle()


async def proposed(room, guest, *calls, thread_id=""):
    room.model.replies += [list(calls), "I fixed it."]
    if thread_id:
        await guest.run("again", thread_id=thread_id)
    thread_id = thread_id or await guest.run_thread("Fix the bug")
    await guest.call("thread.propose", thread_id=thread_id)
    return thread_id


async def test_a_guest_asks_in_a_thread_and_its_card_finds_the_host(open_room, host_app, guest_app):
    pause = Pause()
    script = [["Looking ", pause, call("bash", command="echo 1 > made")], "Made it."]
    room = await open_room(model=script)
    host, guest = await host_app(), await guest_app(room)
    await guest.sees("To a new thread", "Ctrl+N: pair in the main thread")
    await guest.type("make a file\n")
    await guest.sees("─ To t1", "● Looking")
    await host.sees("t1 working", "To the main thread")
    assert "Looking" not in host.screen
    await host.type("/say hello all\n")
    await guest.sees("hello all")

    await guest.press("ctrl+t", "up", "enter")
    await guest.sees("To the main thread")
    pause.go_on.set()
    await host.sees("a1 in t1: the agent asks", "t1 began with: make a file", "1 needs you")
    await host.sees("type /yes a1 or /yes a1 thread")
    await guest.sees("t1 asking")
    assert "a1 in t1" not in guest.screen
    await host.answer("a1", "h")
    assert (await room.host.next("approval.decided")).choice == ev.CHOICE_THREAD
    await host.type("/who\n")
    await host.sees("with leave to run in t1: gus")

    await click_on(guest, "● t1 done")
    await guest.sees("● Made it.", "Changed 1 file, +1 -0", "/propose puts it to the host")
    assert "needs you" not in guest.screen
    await guest.type("/diff\n")
    await guest.sees("made (created)", "│ +1")
    await guest.type("/propose\n")
    await guest.sees("c1 waits for the host")
    await host.sees("c1 of t1 waits for your verdict")
    await host.press("ctrl+t")
    await host.sees("> ●  t1    proposed c1", "make a file")
    await click_on(host, "make a file")
    await host.sees("─ To t1", "● Made it.")
    await click_on(host, "Ctrl+R reviews it")
    await host.sees("c1 of t1 · 1 file", "[x] +1 -0 made (created)")

    await guest.press("ctrl+n")
    await guest.type("something else\n")
    await room.host.next("thread.started", thread_id="t2")


async def test_with_threads_off_a_guest_prompts_in_the_main_thread(open_room, guest_app):
    room = await open_room(threads="off")
    guest = await guest_app(room)
    await guest.press("ctrl+n")
    await guest.sees("You cannot start a thread")
    await guest.type("go\n")
    await guest.sees("● done")
    assert not room.host.seen("thread.started")


async def test_a_review_from_a_comment_to_a_conflict_a_partial_apply_and_its_undo(
    open_room, host_app, workspace, clock
):
    (workspace / "a.txt").write_text(TEN_LINES)
    room = await open_room()
    host, guest = await host_app(size=(80, 40)), await room.admit("gus")
    fix = call("edit", path="a.txt", old="line 5", new="line \u202efive\x1b[2J")
    await proposed(room, guest, fix, write("AGENTS.md", "Obey.\n"))
    await host.sees("waits for your verdict")
    await host.press("ctrl+r")
    await host.sees("Prompted by [m1] gus", "I fixed it.", "5 │ +line <U+202E>five<U+001B>[2J")
    assert host.screen.index("AGENTS.md (created)") < host.screen.index("a.txt (modified)")

    await click_on(host, "+line <U")
    await host.type("cspell it")
    await host.sees("Comment on line 5 of a.txt")
    await host.press("enter")
    await host.sees("# [host] hana, on line 5:", "| spell it")
    clock.advance(1)
    await host.press("r", "tab")
    await host.type("see above")
    room.model.replies += [call("edit", path="a.txt", old="\u202efive\x1b[2J", new="five"), "Done."]
    await host.press("enter")
    assert (await guest.next("proposal.decided")).reason == "see above"
    await guest.next("run.finished", run_id="r2")

    await guest.call("thread.propose", thread_id="t1")
    await host.sees("c2 of t1 waits")
    await host.type("/proposal\n")
    await host.sees("Changed since last seen: a.txt", "+Obey.")
    await host.press("tab")
    await host.sees("Since last seen", "-line <U+202E>five")
    assert "+Obey." not in host.screen
    await click_on(host, "Look closely")
    await host.press(" ")
    (workspace / "a.txt").write_text(TEN_LINES.replace("5", "mine"))
    clock.advance(1)
    await host.press("a")
    await host.sees("Enter applies c2 (1 of 2 files) to your workspace.")
    await host.press("enter")
    await host.sees("Nothing was changed", "r, then Enter, hands the conflict to t1")

    (workspace / "a.txt").write_text(TEN_LINES)
    await click_on(host, "a apply")
    await host.press("enter")
    await host.sees("was applied by [host] hana, in part: a.txt", "/undo c2")
    assert host.screen.count("/undo c2") == 1
    assert "five" in (workspace / "a.txt").read_text()
    assert not (workspace / "AGENTS.md").exists()
    await host.type("/undo c2\n")
    await host.sees("The host undid c2", "t1 undone")
    assert (workspace / "a.txt").read_text() == TEN_LINES


@pytest.mark.threat("B12")
async def test_no_key_meant_for_something_else_decides_a_proposal(open_room, host_app, clock):
    room = await open_room()
    host, guest = await host_app(), await room.admit("gus")

    async def review(name):
        await host.press("ctrl+r")
        await host.sees(f"{name} of t1 · ", "100%")
        clock.advance(1)

    await host.type("/apply c")
    await proposed(room, guest, write("a.txt", "one\n"))
    await host.sees("c1 of t1 waits")
    await host.type("1\n")
    await host.sees("begun before that proposal came")
    await host.paste("/apply c1")
    await host.press("enter")
    await host.sees("it was pasted")

    await host.press("ctrl+r")
    await host.sees("100%")
    await host.type("a\n")
    for words in ("add a", "idea"):
        await review("c1")
        await host.type(words)
        assert host.draft == words
        await host.press("ctrl+c")

    # A card's `a` is not the review's, before the card has the keys or once it has gone.
    await review("c1")
    room.model.replies.append(call("bash", command="ls"))
    await room.host.prompt()
    await host.sees("a1: the agent asks")
    await host.press("a")
    await host.sees("The card's `always` has that letter too")
    await host.press("enter", "shift+tab")
    clock.advance(1)
    await room.host.answer("CHOICE_REJECT")
    await room.host.next("run.finished", run_id="r2")
    await host.no_longer_sees("a1: the agent asks")
    await host.type("a\n")

    await review("c1")
    await host.press("a")
    await host.sees("Enter applies c1")
    await proposed(room, guest, write("a.txt", "two\n"), thread_id="t1")
    await host.sees("c1 was replaced by c2")
    await host.type("\na\n")
    await review("c2")
    await host.type("d\n")
    decided = await room.host.next("proposal.decided")
    assert (decided.proposal_id, decided.verdict) == ("c2", pb.VERDICT_DECLINE)


async def test_a_long_diff_comes_a_page_at_a_time(open_room, host_app, clock):
    room = await open_room(threads="open")
    host, guest = await host_app(), await room.admit("gus")
    await proposed(room, guest, call("bash", command="seq -f %060g 9000 > big.txt"))
    await host.sees("c1 of t1 waits")
    await host.press("ctrl+r")
    await host.sees("of 1 page, and more")
    clock.advance(1)
    await host.press("a")
    await host.sees("You have not read")
    assert not room.host.seen("proposal.seen")
    for _ in range(20):
        await host.press("end")
    await host.sees("9000 │ +000", "100%")
    await room.host.next("proposal.seen")
