"""An outside agent whose pass works in threads, through the gateway with the official client."""

import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError

from moothall_hostd.proposals.drafting import Drafter
from moothall_hostd.room.threads import lifecycle
from support.clients.a2a_client import artifacts, drain, message, with_agents
from support.models.scripted import Failure, Pause, call
from support.proposals import decide
from support.rooms import refusal


@pytest.fixture
async def room(open_room, start_gateway):
    return await with_agents(await open_room(), start_gateway)


def writing(path, content="hi\n"):
    return call("write", path=path, content=content)


def said(task):
    return task.status.state, task.status.message.parts[0].text


async def proposed(room, agent, context_id, *calls):
    """A task that makes these calls, and its proposal."""
    room.model.replies[:] = [*calls, "written"]
    task = await agent.send(message(wait=False, context_id=context_id))
    proposal = await room.host.next("proposal.opened")
    await room.host.next("task.changed", task_id=[task.id])
    return task, proposal


async def ended(room, agent, task):
    await room.host.next("task.changed", task_id=[task.id])
    return await agent.get(task.id)


async def contexts(room):
    open_ids = {each.thread_id for each in (await room.host.call("thread.list")).threads}
    return [x.context_id for x in room.host.seen("thread.started") if x.thread_id in open_ids]


async def test_a_task_is_proposed_and_ends_with_the_verdict(room):
    agent = await room.agent(thread=True)
    room.model.replies[:] = ["forty-two"]
    question = await agent.send(message("what is it?", context_id="a"))
    assert (question.status.state, artifacts(question)) == (
        a2a.TASK_STATE_COMPLETED,
        {"reply": "forty-two"},
    )

    # Its command needs leave. Its proposal is returned, and then applied in part.
    room.model.replies[:] = [call("bash", command="echo hi > a; echo no > b"), "written"]
    events = agent.stream(message("write it", context_id="a"))
    task = (await anext(events)).task
    await room.host.answer()
    first = await room.host.next("proposal.opened")
    await room.host.next("task.changed", task_id=[task.id])
    waiting = a2a.TASK_STATE_WORKING, "Waiting for the host to review its changes."
    assert said(await agent.get(task.id)) == waiting
    assert "forty-two" in str(room.model.requests[-1])
    room.model.replies[:] = [call("edit", path="a", old="hi", new="hello"), "now it is polite"]
    await decide(room.host, first, "RETURN", reason="Be polite.")
    second = await room.host.next("proposal.opened")
    assert not (room.workspace / "a").exists()
    await decide(room.host, second, paths=["a"])
    await room.host.call("thread.close", thread_id=second.thread_id)

    assert (await drain(events))[-1].status_update.status.state == a2a.TASK_STATE_COMPLETED
    done = await agent.get(task.id)
    assert said(done)[1] == "The host applied some of its changes."
    assert artifacts(done)["reply"] == "now it is polite"
    assert "+hello\n" in artifacts(done)["diff"]
    assert "+no" not in artifacts(done)["diff"]
    assert (room.workspace / "a").read_text() == "hello\n"
    assert not any(x.status.tainted for x in room.host.stored())

    # What was declined is not proposed again for a mere question.
    task, proposal = await proposed(room, agent, "b", writing("c"))
    assert "forty-two" not in str(room.model.requests[-1])
    await decide(room.host, proposal, "DECLINE", reason="Not needed.")
    rejected = a2a.TASK_STATE_REJECTED, "The host declined its changes. Not needed."
    assert said(await agent.get(task.id)) == rejected
    assert said(await agent.send(message(context_id="b")))[0] == a2a.TASK_STATE_COMPLETED
    assert len(room.host.seen("proposal.opened")) == 3


async def test_a_restart_loses_neither_a_proposal_nor_one_that_was_being_checked(room):
    agent = await room.agent(thread=True)
    waiting, first = await proposed(room, agent, "a", writing("a"))
    await room.restart(check="sleep 20")
    await room.host.skip_history()
    room.model.replies[:] = [writing("b"), "written"]
    agent = await room.holding(agent.token)
    checked = (await agent.call("task.send", message_id="b", text="go")).task
    await room.host.next("proposal.checking")

    await room.restart(check="")

    second = await room.host.next("proposal.opened", proposal_id="c2")
    for proposal in (first, second):
        await decide(room.host, proposal)
    await room.host.until(lambda: sum(bool(x.diff) for x in room.host.seen("task.changed")) == 2)
    await room.restart()
    for task_id, path in ((waiting.id, "a"), (checked.task_id, "b")):
        task = (await agent.call("task.get", task_id=task_id)).task
        assert (task.status, f"+++ b/{path}\n" in task.diff) == (
            "The host applied its changes.",
            True,
        )


async def test_cancelling_closing_and_revoking(room):
    agent = await room.agent(thread=True)

    # One proposal carries two tasks, and goes when neither wants it.
    one, _ = await proposed(room, agent, "a", writing("a"))
    two, proposal = await proposed(room, agent, "a", writing("b"))
    assert (await agent.cancel(one.id)).status.state == a2a.TASK_STATE_CANCELED
    await room.host.call("proposal.show", proposal_id=proposal.proposal_id)
    await agent.cancel(two.id)
    assert (await refusal(decide(room.host, proposal))).reason == "proposal_ended"

    task, proposal = await proposed(room, agent, "b", writing("c"))
    room.model.replies[:] = [["on it ", Pause()]]
    await decide(room.host, proposal, "RETURN", reason="More.")
    run_id = (await room.host.next("text.delta", text="on it ")).run_id
    assert (await agent.cancel(task.id)).status.state == a2a.TASK_STATE_CANCELED
    await room.host.next("run.finished", run_id=run_id)

    task, proposal = await proposed(room, agent, "c", writing("d"))
    await room.host.call("thread.close", thread_id=proposal.thread_id)
    assert said(await agent.get(task.id)) == (
        a2a.TASK_STATE_REJECTED,
        "The host closed its thread.",
    )

    # What a revoked pass has proposed is still the host's to take.
    _, proposal = await proposed(room, agent, "d", writing("e"))
    await room.host.call("pass.revoke", pass_id=agent.pass_id)
    await decide(room.host, proposal)
    assert sorted(x.name for x in room.workspace.iterdir()) == ["e"]


async def test_a_pass_at_its_limit_gives_up_a_thread_that_holds_no_work(room, monkeypatch):
    monkeypatch.setattr(lifecycle, "MAX_OPEN_PER_GUEST", 2)
    agent = await room.agent("HTTP+JSON", thread=True)
    room.model.replies[:] = [writing("half"), Failure(400)]
    assert (await agent.send(message(context_id="a"))).status.state == a2a.TASK_STATE_FAILED
    await agent.send(message(context_id="b"))

    task, proposal = await proposed(room, agent, "c", writing("c"))

    assert await contexts(room) == ["a", "c"]
    with pytest.raises(A2AError, match="holds unfinished work"):
        await agent.send(message(context_id="d"))
    await decide(room.host, proposal)
    assert (await ended(room, agent, task)).status.state == a2a.TASK_STATE_COMPLETED
    await agent.send(message(context_id="d"))
    assert await contexts(room) == ["a", "d"]
    # The failed task's work is proposed with the next one in its context.
    _, proposal = await proposed(room, agent, "a")
    assert [file.path for file in proposal.files] == ["half"]


async def test_an_unforeseen_failure_to_propose_fails_the_task_and_not_the_room(room, monkeypatch):
    def fail(*_):
        raise RuntimeError("unforeseen")

    monkeypatch.setattr(Drafter, "fill_in", fail)
    agent = await room.agent(thread=True)
    room.model.replies[:] = [writing("a"), "written"]
    state, text = said(await agent.send(message(context_id="a")))
    assert (state, "could not be proposed" in text) == (a2a.TASK_STATE_FAILED, True)
    assert not (await room.host.run()).HasField("error")
