"""Threads and proposals in line mode, in JSON mode and in the Markdown export."""

import io
import json

import pytest

from moothall.v1 import events_pb2 as ev
from moothall_terminal.view.fold import Fold
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript
from support.clients.hosts import hosting, using
from support.models.scripted import call
from support.repositories import git, make_repository


async def test_a_thread_from_its_start_to_its_verdict(open_room, moothall, workspace):
    writes = [call("write", path=name, content="new\n") for name in ("a b.txt", "c.txt")]
    room = await open_room(model=[writes, "Wrote two."])
    host = await moothall("attach")
    for line, then in [
        ("/thread write two files", "/propose t1 puts them to the host"),
        ("/diff", "t1 has changed 2 files, +2 -0."),
        ("/propose", "t1 proposes c1: 2 files"),
        ("/threads", "t1 proposed, needs you, proposal c1"),
        ('/comment c1 "a b.txt":1 why new?', "comments on c1, at a b.txt:1"),
        ("/comment c1 fine by me", "  t1 | fine by me"),
        ("/proposal", "Decide with one of: /apply c1"),
        ("/apply", "Name the proposal by its id. These are open: c1."),
        ("/apply c1 'a b.txt'", "was applied by [host] hana, in part: a b.txt."),
        ("/record c1", "It was applied"),
        ("/end", "lacks: 1 file, +1 -0. To delete it all the same, type /end t1 discard."),
        ("/end t1 discard", "Your prompts go to the main thread."),
        ("and here", "r2 is done"),
    ]:
        await host.type(line)
        await host.expect(then)
    assert [each.name for each in workspace.iterdir()] == ["a b.txt"]
    assert [x.thread_id for x in room.host.events if x.HasField("prompt_queued")] == ["t1", ""]

    export = await moothall("rooms", "export", room.ready.room)
    shown = await moothall("audit", "show", room.ready.room)
    assert (await export.exit_status(), await shown.exit_status()) == (0, 0)
    for told in ("**In the thread** `t1`", "+1 -0 c.txt (created)", "`c1` of `t1` was applied"):
        assert told in export.out
    for told in ("t1 was started", "r1, in t1, was proposed", "why new?", "It was applied"):
        assert told in shown.out


async def test_updating_a_branch_and_a_pass_that_works_in_threads(open_room, moothall, workspace):
    make_repository(workspace, {"a.txt": "a\n"})
    writes = [call("write", path=name, content="new\n") for name in ("own.txt", "b.txt")]
    room = await open_room(model=[writes[0], "Wrote mine.", writes[1], "Wrote it."], mode="auto")
    await room.host.run()
    thread_id = await room.host.run_thread()
    (workspace / "a.txt").write_text("later\n")
    host = await moothall("attach")
    for line, then in [
        (f"/switch {thread_id}", "Your prompts go to t1."),
        ("/undo", "/switch main first"),
        ("/update", "1 file"),
        ("/propose", "t1 proposes c1: 1 file"),
        ("/branch c1", "moothall/"),
        ("/pass agent bot thread", "works in threads"),
    ]:
        await host.type(line)
        await host.expect(then)

    assert list((await room.host.next("thread.updated")).paths) == ["a.txt"]
    branch = (await room.host.next("proposal.decided")).branch
    assert branch in host.out
    assert git(workspace, "diff", "--name-only", "HEAD", branch).split() == ["b.txt"]
    assert [each.terms.thread for each in (await room.host.call("pass.list")).passes] == [True]
    assert (workspace / "own.txt").exists()


def test_a_check_whose_end_may_have_been_missed_is_not_shown_as_running():
    fold = Fold()
    fold.apply(ev.Event(thread_id="t1", proposal_checking={"thread_id": "t1"}))
    assert fold.view.state_of(fold.view.thread("t1")) == "checking"
    fold.apply(ev.Event(connection_lost={}))
    assert fold.view.state_of(fold.view.thread("t1")) != "checking"


def test_two_threads_that_write_at_once_never_share_a_row():
    transcript = Transcript(Screen(out := io.StringIO()))
    for thread_id, text in (("", "Main "), ("t1", "One "), ("", "goes on"), ("t1", "more")):
        transcript.show(ev.Event(thread_id=thread_id, text_delta={"text": text}))
    transcript.show(ev.Event(thread_id="t1", message_finished={"text": "One more"}))
    transcript.show(ev.Event(text_delta={"text": "and ends"}))
    assert out.getvalue().split("\n") == [
        *("< agent:", "  | Main goes on"),
        *("< t1: agent:", "  t1 | One more"),
        *("< agent:", "  | and ends"),
    ]


@pytest.mark.parametrize("flags", [(), ("--all-threads",)])
async def test_json_mode_gives_other_threads_live_events_only_if_asked(flags, open_room, moothall):
    await open_room(model=["In a thread."])
    host = await moothall("attach", "--json", *flags)
    await host.type(json.dumps({"op": "thread.start", "input": {"text": "go"}}))
    await host.expect("run.finished")
    assert ("text.delta" in host.out) == bool(flags)


async def test_host_and_join_take_all_threads_too(moothall, start_model):
    model = await start_model("In a thread.")
    host = await hosting(moothall, "--all-threads", *using(model))
    guest = await moothall("join", host.link, "--name", "gus", "--json", "--all-threads")
    knock = await host.event("join.requested")
    await host.call("join.decide", request_id=knock["request_id"], allow=True)
    await guest.event("member.joined")
    await guest.call("thread.start", text="go")
    for program in (host, guest):
        delta = await program.json_line(lambda line: line.get("event") == "text.delta")
        assert delta["thread_id"] == "t1"
