"""The official A2A client against a real room."""

import asyncio
import base64
from contextlib import aclosing

import httpx
import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors

from moothall import signatures
from moothall.passes import Pass
from moothall.team.keys import Key, fingerprint
from moothall.v1.task_pb2 import SendTaskRequest
from support.clients.a2a_client import BINDINGS, WAYS, artifacts, drain, message, with_agents
from support.models.scripted import call


@pytest.fixture
async def room(open_room, start_gateway):
    return await with_agents(await open_room(), start_gateway)


def said(status):
    return status.state, status.message.parts[0].text


@pytest.mark.threat("B7")
@pytest.mark.parametrize("way", WAYS, ids=" ".join)
async def test_the_official_client_drives_a_room(room, way):
    agent = await room.agent(*way)
    waiting = (a2a.TASK_STATE_WORKING, "Waiting for the host.")

    # A blocking send, and the same message again.
    room.model.replies[:] = ["forty-two"]
    done = await agent.send(question := message("what is it?"))
    assert (done.status.state, artifacts(done)) == (
        a2a.TASK_STATE_COMPLETED,
        {"reply": "forty-two"},
    )
    assert done.history[0].parts[0].text == "what is it?"
    assert (await agent.send(question)).id == done.id
    assert len(room.model.requests) == 1

    # A stream in the same context, with a write that waits for the host.
    room.model.replies[:] = [call("write", path="a.txt", content="hi\n"), "written"]
    events = []
    async for event in agent.stream(message("write it", context_id=done.context_id)):
        events.append(event)
        if event.HasField("status_update") and said(event.status_update.status) == waiting:
            assert not (room.workspace / "a.txt").exists()
            await room.host.answer()
    assert events[0].task.context_id == done.context_id
    assert events[-1].status_update.status.state == a2a.TASK_STATE_COMPLETED
    streamed = a2a.Task(
        artifacts=[x.artifact_update.artifact for x in events if x.HasField("artifact_update")]
    )
    written = await agent.get(events[0].task.id)
    assert artifacts(streamed) == artifacts(written)
    assert artifacts(written)["reply"] == "written"
    assert "+hi\n" in artifacts(written)["diff"]
    assert "forty-two" in str(room.model.requests[-1])

    # A send that does not wait, a subscription, and the host's no.
    room.model.replies[:] = [call("bash", command="touch b"), "it was refused"]
    begun = await agent.send(message(wait=False))
    card = await room.host.next("approval.requested")
    async with aclosing(agent.subscribe(begun.id)) as changes:
        assert said((await anext(changes)).task.status) == waiting
        await room.host.call(
            "approval.decide", approval_id=card.approval_id, choice="CHOICE_REJECT"
        )
        last = [each async for each in changes][-1]
    assert last.status_update.status.state == a2a.TASK_STATE_REJECTED
    assert not (room.workspace / "b").exists()

    room.model.replies[:] = [call("bash", command="touch b")]
    begun = await agent.send(message(wait=False))
    await room.host.next("approval.requested")
    assert (await agent.cancel(begun.id)).status.state == a2a.TASK_STATE_CANCELED

    if way[1] == "1.0":
        assert (await agent.list()).total_size == 4
    transport = {"JSONRPC": "a2a_jsonrpc", "HTTP+JSON": "a2a_rest", "GRPC": "a2a_grpc"}[way[0]]
    assert [(x["op"], x["transport"], x["outcome"]) for x in room.gateway.audit] == [
        (op, transport, "ok") for op in ["task.send"] * 5 + ["task.cancel"]
    ]
    assert room.gateway.metric("moothall_gateway_dials_total") == 1


async def test_a_list_is_paged_and_filtered(room):
    agent, other = await room.agent("HTTP+JSON"), await room.agent()
    await other.send(message())
    first = await agent.send(message("one", context_id="a"))
    room.clock.advance(1)
    second = await agent.send(message("two", context_id="b"))

    async def ids(**fields):
        return [task.id for task in (await agent.list(**fields)).tasks]

    page = await agent.list(page_size=1)
    assert ([task.id for task in page.tasks], page.total_size) == ([second.id], 2)
    assert not page.tasks[0].artifacts
    assert await ids(page_token=page.next_page_token) == [first.id]
    assert await ids(context_id="a") == [first.id]
    assert await ids(status_timestamp_after=second.status.timestamp) == [second.id]
    assert await ids(status=a2a.TASK_STATE_COMPLETED) == [second.id, first.id]
    assert await ids(status=a2a.TASK_STATE_INPUT_REQUIRED) == []
    (whole,) = (await agent.list(context_id="a", include_artifacts=True)).tasks
    assert whole == first
    (spoken,) = (await agent.list(context_id="a", history_length=1)).tasks
    assert (spoken.history, list(spoken.artifacts)) == (first.history, [])
    assert not (await agent.get(first.id, history_length=0)).history
    for wrong in ({"page_size": 101}, {"page_token": "x"}, {"history_length": -1}):
        with pytest.raises(errors.InvalidParamsError):
            await agent.list(**wrong)


async def test_a_signature_rides_in_the_metadata(room):
    key = Key()
    for way in WAYS:
        agent = await room.agent(*way, signed=True)
        ours = SendTaskRequest(message_id="m", text="signed")
        handle = Pass.read(agent.token, 0).handle
        signature = signatures.sign(key, ours, handle, ["mark"], room.clock.now())
        metadata = {signatures.EXTENSION: base64.b64encode(signature.SerializeToString()).decode()}
        with pytest.raises(errors.A2AError, match="only messages signed"):
            await agent.send(message("signed", message_id="m"))
        with pytest.raises(errors.A2AError, match="for another message"):
            await agent.send(message("altered", message_id="m", metadata=metadata))
        with pytest.raises(errors.A2AError, match="in base64"):
            await agent.send(message(metadata={signatures.EXTENSION: "?"}))
        await agent.send(message("signed", message_id="m", metadata=metadata))
        assert (await room.host.next("prompt.queued")).task.signer == fingerprint(key.public)


@pytest.mark.threat("B7")
async def test_the_card_is_the_same_for_any_handle(room, start_gateway):
    async def card(gateway, handle):
        async with httpx.AsyncClient() as http:
            got = await http.get(f"{gateway.url}/a2a/{handle}/.well-known/agent-card.json")
            assert (await http.head(got.url)).status_code == 200
        return got.text.replace(handle, "HANDLE")

    real = await card(room.gateway, Pass.read((await room.agent()).token, 0).handle)
    assert real == await card(room.gateway, "a" * 26)
    assert room.ready.room not in real
    assert room.gateway.metric("moothall_gateway_dials_total") == 0

    behind_tls = await start_gateway(room.relay, public_url="https://gateway.example")
    assert "https://gateway.example/a2a/HANDLE" in await card(behind_tls, "a" * 26)
    assert "GRPC" in real
    assert "GRPC" not in await card(behind_tls, "a" * 26)


@pytest.mark.parametrize("binding", BINDINGS)
async def test_callers_who_hang_up_leave_nothing_behind(room, binding):
    agent = await room.agent(binding, hold=True)
    held = await agent.send(request := message(wait=False))
    request.configuration.return_immediately = False

    for turn in range(2):
        if turn % 2:
            waiting = asyncio.create_task(agent.send(request))
        else:
            waiting = asyncio.create_task(drain(agent.subscribe(held.id)))
        await room.gateway.until("moothall_gateway_streams", 1)
        waiting.cancel()
        await room.gateway.until("moothall_gateway_streams", 0)
    assert said((await agent.get(held.id)).status)[1] == "Waiting for the host."
