"""The gateway's own operations, its connections to rooms, and the command."""

import asyncio
import json
import sys
from contextlib import aclosing

import httpx
import pytest
from a2a.utils.errors import A2AError

from moothall.client.connection import _Inbox
from moothall.v1 import task_pb2 as rpc
from moothall_gateway.roles import GATEWAY
from moothall_gateway.room_connections import Limits
from support import ROOT
from support.clients.a2a_client import BINDINGS, agent_at, drain, message, with_agents
from support.clients.wire import grpc_call
from support.models.scripted import call
from support.rooms import refusal

EXAMPLE = ROOT / "examples/a2a/ask.py"
CONNECTIONS, STREAMS = "moothall_gateway_connections", "moothall_gateway_streams"


async def test_any_replica_answers_for_a_task_by_io_or_grpc(open_room, start_gateway):
    room = await open_room(model=["hello"])
    first, second = await start_gateway(room.relay), await start_gateway(room.relay)
    token = (await room.host.call("pass.create", name="bot", kind="KIND_AGENT")).token
    sent = await first.call("task.send", token, message_id="1", text="hi")
    await first.stop()
    await room.host.next("run.finished")
    request = rpc.GetTaskRequest(task_id=sent.task.task_id).SerializeToString()
    got = await grpc_call(second.grpc, "task.get", request, token, GATEWAY)
    assert rpc.GetTaskResponse.FromString(got).task.reply == "hello"


async def test_connections_are_shared_bounded_and_closed_when_idle(open_room, start_gateway, clock):
    limits = Limits(connections=1, dials_per_address=4, streams_per_pass=1, calls_per_address=2)
    room = await with_agents(await open_room(), start_gateway, clock=clock, limits=limits)
    gateway, one, two = room.gateway, await room.agent(hold=True), await room.agent()

    task = await one.send(message(wait=False))
    async with aclosing(one.subscribe(task.id)) as changes:
        await anext(changes)
        with pytest.raises(A2AError, match="pass is already waiting"):
            await anext(one.subscribe(task.id))
        assert (await refusal(gateway.call("task.list", two.token))).reason == "busy"
        assert gateway.metric("moothall_gateway_dials_total") == 1
    await gateway.until(STREAMS, 0)

    # The unused one makes way.
    await gateway.call("task.list", two.token)
    await gateway.until(CONNECTIONS, 1)
    await gateway.call("task.list", one.token)
    assert (await refusal(gateway.call("task.list", two.token))).reason == "too_fast"
    clock.advance(limits.idle_seconds)
    await gateway.until(CONNECTIONS, 0)
    assert (await gateway.call("task.list", one.token)).total == 1


async def test_one_address_cannot_hold_every_connection(open_room, start_gateway):
    room = await with_agents(await open_room(), start_gateway, limits=Limits(calls_per_address=1))
    one, two = await room.agent(hold=True), await room.agent()
    async with aclosing(one.stream(message())) as events:
        await anext(events)
        await room.gateway.until(STREAMS, 1)
        assert (await refusal(room.gateway.call("task.list", two.token))).reason == "too_many"


async def test_a_room_that_drops_its_line_spends_its_callers_dials(open_room, start_gateway, clock):
    limits = Limits(dials_per_address=1)
    room = await with_agents(await open_room(), start_gateway, clock=clock, limits=limits)
    async with aclosing((await room.agent(hold=True)).stream(message())) as events:
        await anext(events)
        await room.gateway.until(STREAMS, 1)
        room.daemon.stop(close=False)
        await room.task
        with pytest.raises(A2AError, match="too many connections"):
            await drain(events)


def test_empty_outputs_that_nobody_reads_are_bounded_too():
    inbox = _Inbox(follows=False)
    for _ in range(200_000):
        inbox.put(b"", 0)
    assert inbox.ended


async def test_a_watch_that_is_dropped_frees_its_place_at_the_host(open_room):
    """There are more of them than a connection may have calls."""
    room = await open_room()
    _, seat = await room.with_pass(hold=True)
    line, sent = await seat.connected(), await seat.call("task.send", message_id="1", text="hi")
    for _ in range(40):
        watch = seat.stream("task.watch", rpc.WatchTaskRequest(task_id=sent.task.task_id))
        async with aclosing(watch):
            await anext(watch)
    assert not line.dropped


@pytest.mark.threat("B7")
async def test_only_the_configured_relay_is_dialled(
    open_room, start_gateway, start_relay, dead_port
):
    room = await open_room()
    token = (await room.host.call("pass.create", name="bot", kind="KIND_AGENT")).token
    elsewhere = await start_gateway(await start_relay())
    assert (await refusal(elsewhere.call("task.list", token))).reason == "offline"
    cut_off = await start_gateway(f"http://127.0.0.1:{dead_port}")
    error = await refusal(cut_off.call("task.list", token))
    assert error.reason == "no_relay"
    assert str(dead_port) not in error.message


async def test_the_command_needs_a_relay(moothall):
    program = await moothall("gateway")
    assert await program.exit_status() != 0
    assert "needs --relay" in program.err


async def test_a_real_gateway_runs_the_example_and_keeps_no_pass(open_room, moothall, tmp_path):
    room = await open_room(model=[call("write", path="a.txt", content="hi\n"), "Done.\x1b[2J"])
    made = await room.host.call("pass.create", name="bot", kind="KIND_AGENT")
    token, home = made.token, tmp_path / "unused"
    program = await moothall(
        *("gateway", "--relay", room.relay.url, "--http", "127.0.0.1:0"),
        env={"MOOTHALL_HOME": str(home)},
    )
    gateway = f"http://{json.loads(await program.process.stderr.readline())['http']}"
    url = f"{gateway}/a2a/{made.url.rpartition('/')[2]}"

    example = await asyncio.create_subprocess_exec(
        *(sys.executable, EXAMPLE, url, "add a file"),
        env={"MOOTHALL_PASS": token},
        stdout=asyncio.subprocess.PIPE,
    )
    await room.host.answer()
    printed = (await example.communicate())[0].decode()
    assert example.returncode == 0
    assert "Done.\\x1b[2J" in printed
    assert "+hi" in printed

    # The pass, wherever a confused caller might put it.
    for binding in BINDINGS:
        async with agent_at(gateway, token, binding) as agent:
            await agent.send(message(context_id=token[:128]))
            with pytest.raises(A2AError):
                await agent.get(token)
    async with httpx.AsyncClient(verify=False, headers={"a2a-version": token}) as http:
        for bearer in (token, token[:-1]):
            http.headers["authorization"] = f"Bearer {bearer}"
            await http.post(url, json={"jsonrpc": "2.0", "id": token[5:], "method": token})
            await http.post(f"{url}/message:send?token={token}", json={"message": token})
            await http.post(f"{gateway}/a2a/{token}", json={})
            await http.post(f"{gateway}/io", json={"op": token})
        metrics = (await http.get(f"{gateway}/metrics")).text
    await program.stop()

    assert 'transport="a2a_grpc"' in metrics
    assert '"op": "task.send"' in program.out
    assert '"reason": "bad_pass"' in program.out
    kept = program.out + program.err + metrics
    assert not any(token[at : at + 16] in kept for at in range(len(token) - 16))
    assert room.ready.room not in kept
    assert not home.exists()
