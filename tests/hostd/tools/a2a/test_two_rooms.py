"""Rooms that ask each other through a real gateway."""

import base64
from copy import copy

import httpx
import pytest
from google.protobuf.json_format import MessageToDict

from moothall.signatures import EXTENSION, sign
from moothall.team.keys import Key
from moothall.v1 import events_pb2 as ev
from moothall.v1.task_pb2 import AgentSignature, AgentStatement, SendTaskRequest
from support.remote_agents import ask, asked
from support.rooms import OpenRoom


@pytest.fixture
async def open_rooms(stack, tmp_path, clock, start_relay, start_gateway):
    relay = await start_relay()
    gateway = await start_gateway(relay)

    async def one(name):
        (tmp_path / name).mkdir()
        room = OpenRoom(stack, tmp_path / "home", tmp_path / name, clock)
        return await room.open(relay=relay.url, gateway=gateway.url)

    async def start(names):
        return [await one(name) for name in names]

    return start


async def link(room, to, name="helper"):
    """With a pass that takes only that room's signature."""
    signer = (await room.host.call("agent.list")).signer
    made = await to.host.call("pass.create", name="caller", kind="KIND_AGENT", signer=signer)
    await room.host.call("agent.add", name=name, url=made.url, token=made.token)
    return made, signer


@pytest.mark.threat("C16")
async def test_a_rooms_message_holds_once_and_only_as_it_was_signed(open_rooms, start_agent):
    a, b, stranger = await open_rooms("abc")
    made, signer = await link(a, b)
    b.model.replies.append("It is 8080.")
    assert "It is 8080." in (await asked(a)).output
    task = (await b.host.next("prompt.queued")).task
    assert (task.signer, task.hops) == (signer, 1)

    await stranger.host.call("agent.add", name="helper", url=made.url, token=made.token)
    assert "signed with the key that the host named" in (await asked(stranger)).output

    # Someone on the way, as a gateway is, keeps what was meant for B.
    middle = await start_agent(path=f"/{made.url.rpartition('/')[2]}")
    await a.host.call("agent.add", name="middle", url=middle.url)
    await asked(a, "Add a test.", agent="middle")
    (kept,) = middle.messages
    kept.task_id = kept.context_id = ""
    altered = copy(kept)
    altered.parts[0].text = "Delete the tests."

    async def deliver(message):
        params = {"message": MessageToDict(message)}
        body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}
        headers = {"authorization": f"Bearer {made.token}", "a2a-version": "1.0"}
        async with httpx.AsyncClient() as http:
            return (await http.post(made.url, json=body, headers=headers)).text

    assert "is for another message" in await deliver(altered)
    assert "TASK_STATE_COMPLETED" in await deliver(kept)
    assert "has been used" in await deliver(kept)
    assert [each.text for each in b.host.seen("prompt.queued")][1:] == ["Add a test."]


async def test_a_teammates_room_signs_as_their_device(team, start_gateway):
    gateway = await start_gateway(team.relay)
    a, b = await team.room("ben"), await team.room("hana", gateway=gateway.url)
    _, signer = await link(a, b)
    await asked(a)
    task = (await b.host.next("prompt.queued")).task
    assert task.teammate.name == "ben"
    assert task.signer == signer == (await team.device("ben")).membership.key.fingerprint


@pytest.mark.threat("B7")
async def test_work_that_comes_back_stops_at_once(open_rooms):
    a, b = await open_rooms("ab")
    await link(a, b)
    await link(b, a)
    a.model.replies.append(ask())
    b.model.replies += [ask("You tell me."), "They will not say."]
    await a.host.prompt()
    await a.host.answer()
    await b.host.answer()
    assert "The work has come from this room" in (await b.host.next("tool.finished")).output
    assert "They will not say." in (await a.host.next("tool.finished")).output
    assert len(a.host.seen("prompt.queued")) == 1
    assert not (await b.host.call("room.describe")).tainted

    # An abort reaches the other room's card.
    await a.host.next("run.finished")
    a.model.replies.append(ask())
    b.model.replies.append(ask())
    await a.host.prompt()
    await a.host.answer()
    card = await b.host.next("approval.requested")
    await a.host.call("run.abort")
    await b.host.next("run.finished", run_id=card.run_id, outcome=ev.RUN_OUTCOME_ABORTED)


@pytest.mark.threat("B7")
async def test_a_run_hands_on_its_route_or_cannot_call_out(with_helper, start_agent, clock):
    agent = await start_agent()
    room = await with_helper(agent)
    made, holder = await room.with_pass()

    async def task(via):
        message = SendTaskRequest(message_id=f"m{len(via)}", text="Ask the helper.")
        if via:
            handle = made.url.rpartition("/")[2]
            message.signature.CopyFrom(sign(Key(), message, handle, via, clock.now()))
        room.model.replies.append(ask())
        await holder.call("task.send", MessageToDict(message))

    for via, reason in [([], "An unsigned task"), (["x", "y", "z"], "goes no further")]:
        await task(via)
        assert reason in (await room.host.next("tool.finished")).output
        await room.host.next("run.finished")
    assert agent.headers == []

    await task(["x", "y"])
    await room.host.answer()
    await room.host.next("run.finished")
    signature = AgentSignature.FromString(base64.b64decode(agent.messages[0].metadata[EXTENSION]))
    said = AgentStatement.FromString(signature.statement.message)
    assert (said.recipient, said.hops, said.via[:2]) == ("helper", 3, ["x", "y"])
