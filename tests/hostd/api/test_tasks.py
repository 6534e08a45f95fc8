"""Passes and tasks at hostd, as a gateway or anyone else who holds a pass meets them."""

import json
from contextlib import aclosing

import pytest

from moothall import signatures
from moothall.errors import Unauthenticated
from moothall.passes import Pass
from moothall.team.keys import Key, verified
from moothall.v1 import task_pb2 as rpc
from moothall_hostd.room.state import task_index
from support.models.scripted import Failure, Pause, Stop, call
from support.rooms import raw_call, refusal

WAITING, COMPLETED = rpc.TASK_STATE_WAITING, rpc.TASK_STATE_COMPLETED


async def send(agent, text="go on", message_id=None, **more):
    return (
        await agent.call("task.send", text=text, message_id=message_id or text[:2], **more)
    ).task


async def until(agent, task, state=None):
    """The task once it is in that state, or else final."""
    request = rpc.WatchTaskRequest(task_id=task.task_id)
    async with aclosing(agent.stream("task.watch", request)) as changes:
        async for change in changes:
            if change.task.state == state:
                break
    return change.task


def signed(made, clock, key, text="go on", via=("a",), recipient=None, age=0):
    message = rpc.SendTaskRequest(message_id=text[:2], text=text)
    recipient = recipient or made.url.rpartition("/")[2]
    message.signature.CopyFrom(signatures.sign(key, message, recipient, via, clock.now() - age))
    return message


@pytest.mark.threat("B7")
async def test_a_task_is_a_tainted_run_with_a_reply_and_a_diff(open_room, workspace):
    (workspace / ".env").write_text("API_TOKEN=s3cr3tValue9XyZ1234\n")
    writes = [call("write", path=name, content="s3cr3tValue9XyZ1234\n") for name in "ab"]
    room = await open_room(mode="auto", model=[*writes, "Done", call("bash", command="true"), "Ok"])
    _, agent = await room.with_pass()
    task = await send(agent)
    assert (await until(agent, task, WAITING)).status == "Waiting for the host."
    assert (await room.host.answer("CHOICE_REJECT")).tainted
    await room.host.answer()

    task = await until(agent, task)
    assert (task.state, task.prompt, task.reply) == (COMPLETED, "go on", "Done")
    assert "\n--- /dev/null\n+++ b/b\n" in task.diff
    assert "s3cr3t" not in task.diff
    # Its words are in no context but its own, so the host's next run is clean.
    await room.host.run()
    assert len(room.host.seen("approval.requested")) == 2


async def test_a_reply_that_was_continued_after_the_output_limit_is_given_whole(open_room):
    model = [["Looking. ", call("glob", pattern="*")], ["Half ", Stop("length")], "and the rest."]
    _, agent = await (await open_room(model=model)).with_pass()
    assert (await until(agent, await send(agent))).reply == "Half and the rest."


@pytest.mark.threat("B7")
async def test_a_pass_is_blind_to_the_room_and_to_other_passes(open_room):
    room = await open_room(model=["Ok"] * 6)
    (made, bot), (_, other) = await room.with_pass(), await room.with_pass("other")
    await room.host.run("the host's plan")
    first = await until(bot, await send(bot, "alpha", context_id="c"))
    await room.restart()
    await until(other, await send(other, "beta", context_id="c"))
    await until(bot, await send(bot, "gamma"))
    await until(bot, await send(bot, "delta", context_id="c"))
    await room.host.run("omega")

    words = ("host's plan", "alpha", "beta", "gamma", "delta", "omega")
    shown = [[x for x in words if x in json.dumps(each)] for each in room.model.requests[1:]]
    assert shown == [["alpha"], ["beta"], ["gamma"], ["alpha", "delta"], ["host's plan", "omega"]]
    for op in ("task.get", "task.cancel"):
        assert (await refusal(other.call(op, task_id=first.task_id))).reason == "no_task"
    assert (await other.call("task.list")).total == 1
    line = await room.line(Pass.read(made.token, 0).noise_secret)
    assert (await refusal(raw_call(line, "room.follow", token=bot.seat.token))).type == "denied"
    holder = made.created.pass_id
    for op, fields in (
        ("member.set_role", {"member_id": holder, "role": "viewer"}),
        ("chat.post", {"to": holder, "text": "psst"}),
    ):
        assert (await refusal(room.host.call(op, **fields))).type == "invalid"


async def test_how_a_task_ends(open_room, clock):
    touch = call("bash", command="touch made")
    room = await open_room(
        model=[touch, "It was refused", [Failure(400, "at my-provider")], [Pause()]]
    )
    (_, held), (_, agent) = await room.with_pass("held", hold=True), await room.with_pass()
    task = await send(held)
    assert task.state == WAITING
    await room.host.call("prompt.decide", run_id="r1", allow=False)
    assert (await until(held, task)).state == rpc.TASK_STATE_REJECTED

    task = await send(agent, "refused")
    await room.host.answer("CHOICE_REJECT")
    task = await until(agent, task)
    assert (task.state, task.reply) == (rpc.TASK_STATE_REJECTED, "It was refused")
    failed = await until(agent, await send(agent, "fails"))
    assert failed.state == rpc.TASK_STATE_FAILED
    assert "my-provider" not in str(failed)
    task = await until(agent, await send(agent, "stopped"), rpc.TASK_STATE_WORKING)
    assert (
        await agent.call("task.cancel", task_id=task.task_id)
    ).task.state == rpc.TASK_STATE_CANCELED
    assert (await refusal(agent.call("task.cancel", task_id=task.task_id))).reason == "task_ended"

    page = await agent.call("task.list", page_size=2, whole=True)
    rest = await agent.call("task.list", after=page.next)
    assert [each.prompt for each in (*page.tasks, *rest.tasks)] == ["stopped", "fails", ""]
    assert (page.total, rest.next) == (3, "")
    assert (await agent.call("task.list", states=["TASK_STATE_FAILED"])).total == 1


async def test_a_repeated_message_id_makes_one_task_even_after_a_restart(open_room):
    room = await open_room(prompts="review")
    made, agent = await room.with_pass()
    first = await send(agent, "first", "m")
    await room.restart()
    assert await send(await room.holding(made.token), "second", "m") == first
    assert len((await room.host.call("room.describe")).queue) == 1


async def test_a_pass_ends_with_its_tasks_when_revoked_or_expired(open_room, clock):
    room = await open_room(prompts="review", approval_seconds=3600)
    (made, revoked), (brief, expiring) = await room.with_pass(), await room.with_pass("ci", hours=1)
    assert "read the workspace" in made.warning
    assert made.token not in str(room.host.events) + str(await room.host.call("pass.list"))
    tasks = [await send(revoked), await send(expiring)]
    await room.host.call("pass.revoke", pass_id=made.created.pass_id)
    assert (await refusal(until(revoked, tasks[0]))).type in ("denied", "unauthenticated")
    assert (await refusal(room.holding(made.token))).reason == "kicked"

    clock.advance(3600)
    await room.host.next("member.left", expired=True)
    assert (await refusal(room.holding(brief.token))).type == "denied"
    assert not (await room.host.call("pass.list")).passes
    assert len(room.host.seen("run.finished")) == 2


async def test_a_pass_that_ran_out_while_the_host_slept_reads_nothing(
    open_room, clock, monkeypatch
):
    room = await open_room(model=["Ok"])
    _, agent = await room.with_pass(hours=1)
    task = await until(agent, await send(agent))
    woken = clock.now() + 3600
    monkeypatch.setattr(clock, "now", lambda: woken)
    error = await refusal(agent.call("task.get", task_id=task.task_id))
    assert error.type in ("denied", "unauthenticated")


async def test_a_pass_keeps_only_its_latest_tasks_and_histories(open_room, monkeypatch):
    monkeypatch.setattr(task_index, "MAX_TASKS", 2)
    monkeypatch.setattr(task_index, "MAX_HISTORIES", 1)
    room = await open_room(prompts="review", model=["Ok"] * 3)
    _, agent = await room.with_pass()
    await send(agent, "still held")
    for number, (text, context) in enumerate((("alpha", "a"), ("beta", "b"), ("gamma", "a")), 2):
        task = await send(agent, text, context_id=context)
        await room.host.call("prompt.decide", run_id=f"r{number}", allow=True)
        await until(agent, task)
    assert "alpha" not in json.dumps(room.model.requests[-1])
    await room.restart()
    kept = (await agent.call("task.list", whole=True)).tasks
    assert [each.prompt for each in kept] == ["gamma", "still held"]


async def test_a_pass_cannot_be_altered_and_needs_a_gateway(open_room, clock):
    room = await open_room()
    made, _ = await room.with_pass()
    token, now = made.token, clock.now()
    assert room.ready.room not in made.url + token
    altered = [token[:n] + "AB"[token[n] == "A"] + token[n + 1 :] for n in range(len(token) - 1)]
    for each in (*altered, token[:-3], token + "AAAA", "", "é"):
        with pytest.raises(Unauthenticated):
            Pass.read(each, now)
    with pytest.raises(Unauthenticated):
        Pass.read(token, made.created.expires_at.seconds)
    assert (await refusal(room.with_pass("BOT"))).type == "conflict"
    await room.host.call("chat.post", text=token)
    assert (await room.host.next("chat.posted")).text == "[redacted:moothall-pass]"
    await room.restart(gateway="")
    assert (await refusal(room.with_pass("ci"))).reason == "no_gateway"


@pytest.mark.threat("C16")
async def test_an_altered_or_replayed_message_is_refused(open_room, clock):
    room, key = await open_room(prompts="review"), Key()
    made, agent = await room.with_pass(signer=key.fingerprint)
    altered = [signed(made, clock, key) for _ in range(4)]
    altered[0].text, altered[1].message_id, altered[2].context_id = "rm -rf", "other", "other"
    altered[3].signature.key = Key().public
    for odd in ({"nonce": b""}, {"hops": 2}):
        altered.append(signed(made, clock, key))
        said = verified(rpc.AgentStatement, altered[-1].signature.statement, key.public)
        for name, value in odd.items():
            setattr(said, name, value)
        altered[-1].signature.statement.CopyFrom(key.sign(said))
    for message in (
        *altered,
        signed(made, clock, key, age=-121),
        signed(made, clock, key, via=["a" * 65]),
        signed(made, clock, key, recipient="a" * 26),
        signed(made, clock, key, age=121),
        signed(made, clock, key, via=()),
    ):
        assert (await refusal(agent.call("task.send", message))).reason == "bad_signature"
    assert (await refusal(send(agent))).reason == "unsigned"
    assert (await refusal(agent.call("task.send", signed(made, clock, Key())))).reason == "unsigned"

    message = signed(made, clock, key)
    await agent.call("task.send", message)
    assert (await room.host.next("prompt.queued")).task.signer == key.fingerprint
    await room.restart()
    assert "has been used" in (await refusal(agent.call("task.send", message))).message
    far = signed(made, clock, key, "far", via="abcd")
    assert (await refusal(agent.call("task.send", far))).reason == "loop"


async def test_a_signer_is_named_only_by_their_own_certificate(team, clock):
    ada = (await team.device("ada")).membership
    room = await team.room(prompts="review")
    made, agent = await room.with_pass(signed=True)
    assert (await refusal(send(agent))).reason == "unsigned"
    for text, key, name in (("own", ada.key, "ada"), ("borrowed", Key(), "")):
        message = signed(made, clock, key, text)
        message.signature.certificate.CopyFrom(ada.certificate)
        await agent.call("task.send", message)
        assert (await room.host.next("prompt.queued")).task.teammate.name == name
