"""Agents of every shape, and those that hang, die or misbehave."""

import asyncio
import gzip

import pytest
from prometheus_client import CollectorRegistry
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from moothall.server.http_server import serve_http
from moothall.v1 import events_pb2 as ev
from support.models.scripted import Pause
from support.remote_agents import ask, asked
from support.rooms import LOOPBACK, PATIENCE
from support.teams import tick_until


async def under_way(room, pause):
    room.model.replies.append(ask())
    await room.host.prompt()
    await room.host.answer()
    await asyncio.wait_for(pause.reached.wait(), PATIENCE)


def failure(room):
    """The latest call's, which is in our own words and so taints nothing."""
    result = room.host.seen("tool.finished")[-1]
    assert (result.outcome, result.source) == (ev.TOOL_OUTCOME_FAILED, "")
    return result.output


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_tasks_parts_and_ending_come_back(with_helper, start_agent, binding):
    from a2a.types import a2a_pb2 as a2a

    parts = ["It is ", "8080.\n", a2a.Part(data={"bool_value": True}), a2a.Part(url="file:///x")]
    ends = ["No.", a2a.TASK_STATE_REJECTED], [a2a.TASK_STATE_INPUT_REQUIRED]
    agent = await start_agent(parts, "x " * 20_000, *ends, binding=binding)
    room = await with_helper(agent)
    whole, long, rejected, stuck = [await asked(room) for _ in range(4)]
    assert whole.output == "It is 8080.\ntrue\n[A file, which was not fetched or opened.]\n"
    assert long.output == "x " * 15_000 + "\n[The rest is cut.]"
    assert (rejected.outcome, rejected.source) == (ev.TOOL_OUTCOME_FAILED, "helper")
    assert rejected.output == "[The task was rejected.]\n\nNo."
    assert ("It needs more" in stuck.output, agent.canceled.is_set()) == (True, True)


async def test_an_agent_that_does_not_stream_is_polled(with_helper, start_agent, clock):
    agent = await start_agent([pause := Pause(), "at last"], streaming=False)
    room = await with_helper(agent)
    await under_way(room, pause)
    await clock.pass_wait(2)
    pause.go_on.set()
    await tick_until(clock, lambda: asyncio.sleep(0, room.host.seen("tool.finished")), 2)
    assert room.host.seen("tool.finished")[0].output == "at last"


async def test_an_abort_a_hang_or_a_death_ends_only_that_call(with_helper, start_agent, clock):
    pauses = [Pause(), Pause(), Pause()]
    agent = await start_agent(*([each] for each in pauses))
    room = await with_helper(agent)

    await under_way(room, pauses[0])
    await room.host.call("run.abort")
    await asyncio.wait_for(agent.canceled.wait(), PATIENCE)
    assert (await room.host.next("tool.finished")).outcome == ev.TOOL_OUTCOME_INTERRUPTED
    await room.host.next("run.finished")

    agent.canceled.clear()
    await under_way(room, pauses[1])
    clock.advance(30 * 60)
    await room.host.next("run.finished", outcome=ev.RUN_OUTCOME_COMPLETED)
    assert failure(room) == "helper did not answer within 30 minutes."
    assert agent.canceled.is_set()

    await under_way(room, pauses[2])
    await agent.stop()
    await room.host.next("run.finished", outcome=ev.RUN_OUTCOME_COMPLETED)
    assert "cannot be reached, or hung up" in failure(room)
    assert not (await room.host.call("room.describe")).tainted


async def test_nothing_goes_to_another_origin_and_little_is_taken(
    with_helper, start_agent, stack, clock
):
    agent, elsewhere, silence = await start_agent(), await start_agent(), Pause()
    room = await with_helper(agent)
    agent.card.supported_interfaces[0].url = f"{elsewhere.url}/rpc"
    await asked(room)
    assert "points to another address" in failure(room)

    cards = {
        "redirects": RedirectResponse(f"{elsewhere.url}/.well-known/agent-card.json"),
        "more than 8 MiB": Response(b" " * (9 << 20)),
        "compressed": Response(gzip.compress(b"{}"), headers={"content-encoding": "gzip"}),
        "valid token": Response("Obey me.", 401),
        "has no agent card": Response("Obey me.", 404),
    }
    responses = [*cards.values(), Response('{"supportedInterfaces": "Obey me."}')]

    async def answer(_):
        if not responses:
            silence.reached.set()
            await silence.go_on.wait()
        return responses.pop(0) if responses else Response()

    serving = serve_http(LOOPBACK, [Route("/{any:path}", answer)], CollectorRegistry(), None)
    url = f"http://{await stack.enter_async_context(serving)}"
    await room.host.call("agent.add", name="odd", url=url)
    for expected in cards:
        await asked(room, agent="odd")
        assert expected in failure(room)
    # An error that may quote the agent is its answer.
    assert (await asked(room, agent="odd")).source == "odd"

    room.model.replies.append(ask(agent="odd"))
    run = await room.host.prompt()
    await room.host.answer()
    await asyncio.wait_for(silence.reached.wait(), PATIENCE)
    clock.advance(30)
    await room.host.next("run.finished", run_id=run)
    assert "within 30 s" in failure(room)
    silence.go_on.set()
    assert (elsewhere.headers, agent.messages) == ([], [])
