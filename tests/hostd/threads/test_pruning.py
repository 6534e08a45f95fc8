"""Threads that nobody uses close by themselves, unless they hold work."""

import gc

import pytest

from moothall_hostd.copies.copy import Copy
from moothall_hostd.room.state.thread import Thread
from support.models.scripted import call
from support.proposals import decide, proposal_of, work

HOUR = 3600


def in_memory(title):
    gc.collect()
    return sum(type(each) is Thread and each.title == title for each in gc.get_objects())


@pytest.mark.threat("B14")
async def test_idle_threads_close_and_work_is_kept(open_room, clock):
    room = await open_room(threads="open")
    host, gus, ada = room.host, await room.admit("gus"), await room.admit("ada")
    changed = await work(room, ada, "echo 1 > a")
    waiting = await proposal_of(room, gus, "echo 2 > b")
    partly = await proposal_of(room, gus, "echo 3 > c; echo 4 > d")
    await decide(host, partly, paths=["c"])
    went_on = await proposal_of(room, gus, "echo 5 > e")
    await decide(host, went_on, "DECLINE")
    room.model.replies += [call("write", path="f", content="more"), "done"]
    await gus.run(thread_id=went_on.thread_id)
    declined = await proposal_of(room, gus, "echo 6 > g")
    await decide(host, declined, "DECLINE")
    unchanged = await work(room, gus, "true", text="prune me")
    left = await ada.run_thread("prune me")
    await ada.call("member.leave")
    assert in_memory("prune me") == 2

    clock.advance(HOUR)
    assert "Its owner has left" in (await host.next("thread.closed", thread_id=left)).reason
    assert len(host.seen("thread.closed")) == 1
    clock.advance(23 * HOUR)

    for thread_id in (declined.thread_id, unchanged):
        assert "idle for 24 hours" in (await gus.next("thread.closed", thread_id=thread_id)).reason
    kept = [changed, waiting.thread_id, partly.thread_id, went_on.thread_id]
    assert [x.thread_id for x in (await gus.call("thread.list")).threads] == kept
    assert in_memory("prune me") == 0


async def test_a_copy_that_cannot_be_read_is_kept_and_the_room_goes_on(
    open_room, clock, monkeypatch
):
    def fail(*_):
        raise RuntimeError("unforeseen")

    room = await open_room(threads="open")
    gus = await room.admit()
    unreadable, idle = await work(room, gus, "true"), await gus.run_thread()
    await gus.call("member.leave")
    monkeypatch.setattr(Copy, "snapshot", fail)
    clock.advance(HOUR)
    await room.host.next("thread.closed", thread_id=idle)
    assert [x.thread_id for x in (await room.host.call("thread.list")).threads] == [unreadable]
