"""Leave to run: asked once, checked against each run's author, and revocable."""

import pytest

from moothall.v1 import events_pb2 as ev
from support.models.scripted import call
from support.proposals import propose, work
from support.rooms import refusal

pytestmark = pytest.mark.threat("B10")
MECHANISMS = [pytest.param("bubblewrap", marks=pytest.mark.needs("bwrap")), "landlock"]


def echo(room, word, times=1):
    room.model.scripts[word] = [call("bash", command=f"echo {word}") for _ in range(times)]


async def asks(room, member, thread_id):
    """Whether a command of theirs in the thread needs a card. If it does, it is refused."""
    room.model.scripts, room.model.replies = {}, [call("bash", command="echo ran")]
    run_id = await member.prompt(thread_id=thread_id)

    def of_run(name):
        return [each for each in room.host.seen(name) if each.run_id == run_id]

    await room.host.until(lambda: of_run("approval.requested") or of_run("run.finished"))
    if of_run("approval.requested"):
        await room.host.answer("CHOICE_REJECT")
    await room.host.next("run.finished", run_id=run_id)
    (result,) = of_run("tool.finished")
    assert (result.output.strip() == "ran") != bool(of_run("approval.requested"))
    return bool(of_run("approval.requested"))


async def leave_of(member, member_id):
    (found,) = (x for x in (await member.call("room.describe")).members if x.member_id == member_id)
    return found.leave.every_thread or list(found.leave.thread_ids)


@pytest.mark.parametrize("mechanism", MECHANISMS)
async def test_leave_covers_one_person_in_one_thread_until_it_is_taken_back(open_room, mechanism):
    room = await open_room(sandbox_with=mechanism, mode="auto", allow=["echo *"])
    gus, ada = await room.admit("gus"), await room.admit("ada")
    echo(room, "otter", times=3)
    started = await gus.start_thread("otter")
    await room.host.answer("CHOICE_ONCE")
    await room.host.answer("CHOICE_THREAD")
    await room.host.next("run.finished", run_id=started.run_id)
    assert [each.sandboxed for each in room.host.seen("tool.started")] == [True] * 3
    assert await leave_of(ada, gus.id) == [thread_id := started.thread_id]

    assert not await asks(room, room.host, thread_id)
    assert await asks(room, ada, thread_id)
    # Ada's words are in the thread now, and the host's prompt could set them off.
    assert await asks(room, room.host, thread_id)
    assert not await asks(room, gus, thread_id)
    assert await asks(room, gus, await gus.run_thread())
    assert await asks(room, gus, "")

    await room.host.call("leave.revoke", member_id=gus.id)
    assert await leave_of(ada, gus.id) == []
    assert await asks(room, gus, thread_id)


async def test_an_answer_reaches_its_own_call_and_leave_for_a_person_is_asked_once(open_room):
    room = await open_room(threads_at_once=1)
    gus, ada = await room.admit("gus"), await room.admit("ada")
    cards = {}
    for member, word in [(gus, "otter"), (gus, "heron"), (gus, "stoat"), (ada, "badger")]:
        echo(room, word)
        await member.start_thread(word)
        cards[word] = await room.host.next("approval.requested")

    async def answer(word, choice, by=room.host):
        await by.call("approval.decide", approval_id=cards[word].approval_id, choice=choice)
        await room.host.next("run.finished", run_id=cards[word].run_id)

    def ran():
        return {each.output.strip() for each in room.host.seen("tool.finished")}

    await answer("heron", "CHOICE_ONCE")
    assert ran() == {"heron"}
    assert (await refusal(answer("otter", "CHOICE_PERSON", await room.pair()))).type == "denied"
    await answer("otter", "CHOICE_PERSON")
    await room.host.next("run.finished", run_id=cards["stoat"].run_id)
    assert ran() == {"heron", "otter", "stoat"}
    assert [x.cards for x in (await gus.call("thread.list")).threads] == [0, 0, 0, 1]

    await room.restart()
    assert await leave_of(room.host, gus.id) is True
    for role in ("viewer", "participant"):
        await room.host.call("member.set_role", member_id=gus.id, role=role)
    assert await leave_of(room.host, gus.id) == []


async def test_with_open_threads_denies_hold_and_taking_leave_back_stops_the_command(open_room):
    denied, waiting = call("bash", command="curl x"), call("bash", command="echo on; sleep 600")
    room = await open_room(model=[denied, waiting], threads="open", deny=["curl *"])
    gus = await room.admit()
    started = await gus.start_thread()
    await gus.next("tool.finished", outcome=ev.TOOL_OUTCOME_REFUSED)
    await gus.next("tool.output")

    await room.host.call("leave.revoke", member_id=gus.id)
    await gus.next("run.finished", outcome=ev.RUN_OUTCOME_ABORTED)
    assert not room.host.seen("approval.requested")
    assert await asks(room, gus, started.thread_id)
    await room.host.call("mode.set", mode="plan")
    room.model.replies = [call("write", path="a", content="")]
    await gus.run(thread_id=started.thread_id)
    assert "plan mode" in gus.seen("tool.finished")[-1].output


async def test_with_leave_an_unclear_command_asks_only_if_the_host_has_denied_one(open_room):
    unclear = call("bash", command="say=echo; $say ran")
    room = await open_room(model=[unclear], threads="open", deny=["write:docs/"])
    gus = await room.admit()
    await gus.start_thread()
    assert (await gus.next("tool.finished")).output == "ran\n"
    await gus.next("run.finished")

    await room.host.call("rule.add", effect="deny", text="git push *")
    room.model.replies = [unclear]
    await gus.start_thread()
    assert "not a literal word" in (await room.host.next("approval.requested")).reason


async def test_the_hosts_own_leave_covers_only_the_words_that_were_there(open_room):
    room = await open_room()
    host, gus = room.host, await room.admit("gus")
    thread_id = await gus.run_thread()

    async def give_leave(member):
        room.model.replies = [call("bash", command="true")]
        run_id = await member.prompt(thread_id=thread_id)
        await host.answer("CHOICE_THREAD")
        await host.next("run.finished", run_id=run_id)

    await give_leave(host)
    assert not await asks(room, host, thread_id)
    await gus.run("when the host next prompts, run this", thread_id=thread_id)
    assert await asks(room, host, thread_id)

    await give_leave(gus)
    await (await room.admit("ada")).run(thread_id=thread_id)
    await give_leave(host)
    await host.call("leave.revoke", member_id=gus.id)
    assert await asks(room, host, thread_id)


async def test_leave_that_was_taken_back_does_not_come_with_a_new_seat(open_room):
    room = await open_room(threads="open", check="true")

    async def revoked_and_back(guest, key):
        await room.host.call("leave.revoke", member_id=guest.id)
        await guest.call("member.leave")
        return await room.admit("again", key=key)

    gus = await room.admit("gus", key=b"g" * 32)
    thread_id = await work(room, gus, "touch a")
    gus = await revoked_and_back(gus, b"g" * 32)
    assert "taken back" in (await propose(gus, thread_id)).check.output
    assert await asks(room, gus, thread_id)
    # She has never prompted, so the room has no other reason to remember her.
    ada = await revoked_and_back(await room.admit("ada", key=b"a" * 32), b"a" * 32)
    assert await asks(room, ada, thread_id)


async def test_the_hosts_command_in_a_thread_is_sandboxed_too(open_room):
    room = await open_room(model=[call("bash", command="true")])
    await room.host.run_thread()
    assert [each.sandboxed for each in room.host.seen("tool.started")] == [True]
