"""What people and the model are left with when a run ends early."""

import asyncio
import os
import signal

import pytest

from moothall.v1 import events_pb2 as ev
from support.clients.hosts import about, finished, hosting, prompt, using
from support.models.scripted import Failure, Pause, call
from support.rooms import refusal


def last_prompt(room):
    return room.model.requests[-1]["messages"][-1]["content"]


def cut_replies(member):
    return [each.text for each in member.seen("message.finished") if each.cut_short]


@pytest.mark.parametrize(
    ("ending", "told"),
    [("abort", "stopped on purpose"), ("restart", "interrupted"), ("failure", "ended in an error")],
)
async def test_the_model_is_told_that_a_run_did_not_finish(open_room, ending, told):
    pause = Pause()
    room = await open_room(model=[Failure(400) if ending == "failure" else [pause]])
    await room.host.prompt("Delete the old migrations")
    if ending != "failure":
        await pause.reached.wait()
        await (room.host.call("run.abort") if ending == "abort" else room.restart())
    await room.host.next("run.finished")

    await room.host.run("What time is it?")
    note, question = last_prompt(room).split("\n\n")
    assert [told in note, "Do not resume it" in note] == [True, True]
    assert note.endswith("\n> Delete the old migrations")
    assert question == 'From "hana", the host:\nWhat time is it?'
    await room.host.run("And now?")
    assert last_prompt(room) == 'From "hana", the host:\nAnd now?'


async def test_a_cleared_context_keeps_nothing_of_a_stopped_prompt(open_room):
    room = await open_room(model=[Failure(400)])
    await (await room.admit()).run("a guest's words")
    await room.host.call("context.clear")
    await room.host.run()
    assert "guest's words" not in str(room.model.requests[-1]["messages"][1:])


@pytest.mark.parametrize("ending", ["abort", "restart"])
async def test_what_was_read_of_a_stopped_reply_is_there_for_a_newcomer(open_room, ending):
    room = await open_room(model=[["The cause is ", "ghp_aB3dE6gH9", Pause()]])
    await room.host.prompt()
    await room.host.next("text.delta")
    # Withdrawing another prompt cuts nothing.
    await room.host.call("run.abort", run_id=await room.host.prompt())
    await (room.host.call("run.abort") if ending == "abort" else room.restart())

    newcomer = await room.admit()
    assert cut_replies(newcomer) == ["The cause is "]
    assert not (room.folder.path / "draft").exists()
    await room.host.run()
    assert {"role": "assistant", "content": "The cause is "} in room.model.requests[-1]["messages"]


async def test_a_reply_over_the_size_limit_keeps_what_was_read(open_room):
    room = await open_room(model=[["word " * 20_000] * 6 + [Pause()]])
    assert (await room.host.run()).error.reason == "too_large"
    assert cut_replies(room.host) == [room.host.text()] == ["word " * 100_000]


@pytest.mark.parametrize("has_ended", [False, True])
async def test_a_draft_left_by_a_crash_is_stored_only_if_the_log_lacks_its_end(
    open_room, has_ended
):
    first, second = Pause(), Pause()
    room = await open_room(model=[["Looking ", first, call("glob", pattern="*")], [second]])
    await room.host.prompt()
    await room.host.next("text.delta")
    left = (room.folder.path / "draft").read_bytes()
    if has_ended:
        first.go_on.set()
        await second.reached.wait()
    # A room that cannot write its log stops as in a crash: it records nothing more.
    room.folder.log.rename(aside := room.folder.path / "aside")
    await refusal(room.host.call("chat.post", text="hello"))
    await asyncio.wait([room.task])
    aside.rename(room.folder.log)
    (room.folder.path / "draft").write_bytes(left + "é".encode()[:1])

    await room.start()

    await room.host.next("run.finished")
    assert cut_replies(room.host) == ([] if has_ended else ["Looking "])


async def test_a_killed_hostd_loses_nothing_that_was_read(moothall, start_model, start_relay, home):
    words = [f"word{number} " for number in range(200)]
    model = await start_model([*words, Pause()])
    # A relay of the room's own would free its port, which another test might take.
    host = await moothall("host", "--json", "--relay", (await start_relay()).url, *using(model))
    ready = await host.event("room.ready")
    await prompt(host, "explain")
    read = ""
    while not read.endswith(words[-1]):
        read += (await host.event("text.delta"))["text"]
    assert (home / "rooms" / ready["room"] / "draft").stat().st_size < len(read) + 32

    os.kill(ready["pid"], signal.SIGKILL)
    await host.exit_status()
    fork = (await finished(moothall, "rooms", "fork", ready["room"])).out.strip()
    copied = (await finished(moothall, "rooms", "export", fork)).out
    assert "word199\n\nThe reply was cut short." in copied
    host = await hosting(moothall, "--resume", ready["room"])

    message = await host.event("message.finished")
    assert (message["text"], message["cut_short"]) == (read, "CUT_RUN_ENDED")
    await about(host, "run.finished", outcome=ev.RunOutcome.Name(ev.RUN_OUTCOME_INTERRUPTED))
    terminal = await moothall("attach", "--plain")
    await terminal.expect("word199")
    await terminal.expect("The reply was cut short.")
    exported = (await finished(moothall, "rooms", "export", ready["room"])).out
    assert "word199\n\nThe reply was cut short.\n\n`r1` was interrupted." in exported
