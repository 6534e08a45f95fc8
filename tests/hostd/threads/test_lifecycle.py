"""Threads that run at once, each with its own history, taint and queue."""

import json

import pytest

from moothall.client import attach
from moothall.transport.envelope import event_json, event_name
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.threads import lifecycle, runs
from moothall_hostd.storage.fork import fork_room
from moothall_hostd.storage.room_folder import RoomFolder
from support.models.scripted import Pause, call
from support.rooms import refusal


def pausing(room, *words):
    """Each word's conversation says the word, and then waits to be let go on."""
    pauses = {word: Pause() for word in words}
    room.model.scripts |= {word: [[f"{word} ", pauses[word], "ends"]] for word in words}
    return pauses


async def working(member):
    return {each.title for each in (await member.call("thread.list")).threads if each.run_id}


async def test_threads_and_the_main_thread_stream_at_once(open_room):
    room = await open_room()
    gus, ada = await room.admit("gus"), await room.admit("ada")
    pauses = pausing(room, "otter", "heron", "badger")
    otter, heron = await gus.start_thread("otter"), await ada.start_thread("heron")
    badger = await room.host.prompt("badger")
    for word in pauses:
        await gus.next("text.delta", text=f"{word} ")
    late = await room.admit("late", "viewer")
    for pause in pauses.values():
        pause.go_on.set()

    words = {otter.thread_id: "otter", heron.thread_id: "heron", "": "badger"}
    for member in (room.host, gus, late):
        for run_id in (otter.run_id, heron.run_id, badger):
            await member.next("run.finished", run_id=run_id, outcome=ev.RUN_OUTCOME_COMPLETED)
        for thread_id, word in words.items():
            own = [event for event in member.events if event.thread_id == thread_id]
            assert "".join(event.text_delta.text for event in own) == f"{word} ends"
    assert [event_name(x) for x in gus.stored() if x.thread_id == otter.thread_id] == [
        *("thread.started", "prompt.queued", "run.started", "usage.counted"),
        *("message.finished", "run.finished"),
    ]


async def test_a_program_gets_other_threads_live_events_only_if_it_asks(open_room, home):
    room = await open_room()
    pauses = pausing(room, "otter", "badger")
    lines = []
    async with attach(room.ready.room, home=home) as program:
        started = await room.host.start_thread("otter")
        await room.host.prompt("badger")
        await room.host.next("text.delta", text="otter ")
        async for event in program.events():
            lines.append(event_json(event))
            if event.text_delta.text == "badger ":
                for pause in pauses.values():
                    pause.go_on.set()
            if sum(line["event"] == "run.finished" for line in lines) == 2:
                break

    deltas = [line["data"]["text"] for line in lines if line["event"] == "text.delta"]
    assert "".join(deltas) == "badger ends"
    messages = {
        x["thread_id"]: x["data"]["text"] for x in lines if x["event"] == "message.finished"
    }
    assert messages == {"": "badger ends", started.thread_id: "otter ends"}


@pytest.mark.threat("B15")
async def test_a_guests_thread_and_the_main_thread_know_nothing_of_each_other(open_room):
    room = await open_room(mode="auto")
    gus = await room.admit()
    await room.host.run("the merger is in March")
    thread_id = await gus.run_thread("what does the parser do")
    await gus.run("and the lexer", thread_id=thread_id)
    in_thread = json.dumps(room.model.requests[-1])
    room.model.replies = [call("write", path="plan.md", content="x")]
    await room.host.run("write the plan")

    assert "the parser" in in_thread
    assert "merger" not in in_thread
    assert "parser" not in json.dumps(room.model.requests[-1])
    assert not room.host.seen("approval.requested")
    assert (room.workspace / "plan.md").read_text() == "x"
    assert not (await room.host.call("room.describe")).tainted
    assert not any(event.status.tainted for event in room.host.events)
    assert [each.tainted for each in (await gus.call("thread.list")).threads] == [True]


async def test_turns_go_round_between_people_and_never_hold_up_the_main_thread(open_room):
    room = await open_room(threads_at_once=2)
    gus, ada = await room.admit("gus"), await room.admit("ada")
    pauses = pausing(room, "gus-1", "gus-2", "gus-3", "ada-1", "ada-2")
    # Nothing starts until the model's client has loaded.
    await room.host.run()
    started = {x: await (gus if "gus" in x else ada).start_thread(x) for x in pauses}
    await pauses["gus-2"].reached.wait()
    assert await working(gus) == {"gus-1", "gus-2"}
    assert (await room.host.run()).outcome == ev.RUN_OUTCOME_COMPLETED

    for ended, begun in [("gus-1", "ada-1"), ("gus-2", "gus-3"), ("gus-3", "ada-2")]:
        pauses[ended].go_on.set()
        await gus.next("run.started", run_id=started[begun].run_id)
        assert len(await working(gus)) == 2


async def test_the_hosts_prompt_goes_ahead_of_guests(open_room):
    room = await open_room(model=[pause := Pause()])
    gus = await room.admit()
    first, second = await gus.prompt(), await gus.prompt()
    await pause.reached.wait()
    own = await room.host.prompt()
    assert [run.run_id for run in (await gus.call("room.describe")).queue] == [own, second]
    pause.go_on.set()
    await gus.next("run.finished", run_id=second)
    assert [run.run_id for run in gus.seen("run.started")] == [first, own, second]


async def test_only_the_owner_or_the_host_closes_a_thread_and_its_runs_end(open_room):
    room = await open_room()
    gus, ada = await room.admit("gus"), await room.admit("ada")
    pausing(room, "otter")
    started = await gus.start_thread("otter")
    queued = await ada.prompt(thread_id=started.thread_id)
    await ada.next("text.delta")

    assert (await refusal(ada.call("thread.close", thread_id=started.thread_id))).type == "denied"
    await gus.call("thread.close", thread_id=started.thread_id)
    await ada.next("thread.closed", thread_id=started.thread_id)
    ends = {run.run_id: run.outcome for run in ada.seen("run.finished")}
    assert ends == dict.fromkeys([started.run_id, queued], ev.RUN_OUTCOME_ABORTED)
    assert not (await ada.call("thread.list")).threads
    assert (await refusal(ada.prompt(thread_id=started.thread_id))).reason == "no_thread"
    assert (await ada.run()).outcome == ev.RUN_OUTCOME_COMPLETED


@pytest.mark.threat("B14")
async def test_a_guest_has_a_limited_number_of_open_threads(open_room):
    room = await open_room()
    gus = await room.admit("gus", key=b"g" * 32)
    threads = [await gus.run_thread() for _ in range(lifecycle.MAX_OPEN_PER_GUEST)]
    assert (await refusal(gus.start_thread())).reason == "too_many_threads"
    await gus.call("member.leave")
    again = await room.admit("gus", key=b"g" * 32)
    assert (await refusal(again.start_thread())).reason == "too_many_threads"
    await again.call("thread.close", thread_id=threads[0])
    assert await again.run_thread()


@pytest.mark.threat("B14")
async def test_more_threads_do_not_let_a_guest_flood_the_host_with_cards(open_room):
    room = await open_room(prompts="review")
    gus = await room.admit()
    threads = [await room.host.run_thread() for _ in range(runs.MAX_THREADS_PER_GUEST + 1)]
    *first, last = threads
    held = [await gus.prompt(thread_id=each) for each in threads[: runs.MAX_QUEUED_PER_GUEST]]
    assert (await refusal(gus.prompt(thread_id=last))).reason == "queue_full"
    assert (await refusal(gus.start_thread())).reason == "queue_full"
    for run_id in held:
        await gus.call("run.abort", run_id=run_id)

    await room.restart(prompts="open")
    room.model.scripts["otter"] = [call("bash", command="true") for _ in threads]
    for thread_id in first:
        await gus.prompt("otter", thread_id=thread_id)
    assert (await refusal(gus.prompt(thread_id=last))).reason == "queue_full"
    assert await gus.prompt(thread_id=first[0])
    assert (await gus.run()).outcome == ev.RUN_OUTCOME_COMPLETED


async def test_with_threads_off_none_starts_and_the_open_ones_take_no_prompt(open_room):
    room = await open_room()
    thread_id = await room.host.run_thread()
    await room.restart(threads="off")
    assert (await refusal(room.host.start_thread())).reason == "threads_off"
    assert (await refusal(room.host.prompt(thread_id=thread_id))).reason == "threads_off"


async def test_review_mode_holds_a_threads_prompt(open_room):
    room = await open_room(prompts="review")
    gus = await room.admit()
    started = await gus.start_thread()
    assert (await room.host.next("prompt.queued")).held
    assert [each.cards for each in (await gus.call("thread.list")).threads] == [1]
    await room.host.call("prompt.decide", run_id=started.run_id, allow=True)
    assert (await gus.next("run.finished")).outcome == ev.RUN_OUTCOME_COMPLETED


@pytest.mark.parametrize("way", ["restart", "fork"])
async def test_threads_go_on_with_their_histories_and_cut_replies(open_room, home, way):
    room = await open_room()
    gus = await room.admit()
    pausing(room, "otter", "heron")
    otter, _ = await gus.start_thread("otter"), await room.host.start_thread("heron")
    await gus.next("text.delta", text="otter ")
    await gus.next("text.delta", text="heron ")
    if way == "fork":
        forked = fork_room(home, room.ready.room, room.clock.now())
        room.folder = RoomFolder.open(home, forked)
    await room.restart()
    await room.host.skip_history()

    listed = (await room.host.call("thread.list")).threads
    assert [(x.title, x.tainted, x.run_id) for x in listed] == [
        ("otter", True, ""),
        ("heron", False, ""),
    ]
    await room.host.run("and then", thread_id=otter.thread_id)
    messages = room.model.requests[-1]["messages"]
    assert [x["content"].strip()[:5] for x in messages if x["role"] == "assistant"] == ["otter"]
    assert "heron" not in json.dumps(messages)
