import asyncio
import json
import re
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from moothall.address import Address
from moothall.checkpoint.rate_limits import Rates
from moothall.client.room import ROOM
from moothall.errors import Invalid
from moothall.transport.client_pipes import grpc_channel
from moothall.v1.room_pb2 import DescribeRoomResponse
from moothall_hostd.config import RoomConfig
from support import ROOT
from support.clients.wire import post_io

PAGE = ROOT / "docs/reference/grpc.md"


@pytest.mark.needs("grpcurl")
async def test_the_grpcurl_commands_in_the_docs_work(open_room):
    room = await open_room()
    (commands,) = re.findall(r"```sh\n(SOCKET=.*?)```", PAGE.read_text(), re.DOTALL)
    commands = re.sub(r"(?m)^SOCKET=.*", f"SOCKET={room.ready.socket}", commands)
    commands = re.sub(r"(?m)^TOKEN_FILE=.*", f"TOKEN_FILE={room.ready.token_file}", commands)

    shell = await asyncio.create_subprocess_exec("bash", "-ec", commands, stdout=subprocess.PIPE)
    output = (await shell.communicate())[0].decode()

    assert shell.returncode == 0
    assert all(each.path[1:].replace("/", ".") in output for each in ROOM.values())
    queued = await room.host.next("prompt.queued")
    assert list(json.loads(output[output.index("{") :]).values()) == [queued.run_id]


async def test_health_needs_no_token(open_room):
    room = await open_room()
    async with grpc.aio.insecure_channel(f"unix:{room.ready.socket}") as channel:
        health = await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING


async def test_an_idempotency_key_makes_a_retry_safe(open_room):
    room = await open_room()
    prompt, runs = {"op": "prompt.submit", "input": {"text": "go"}}, []
    for key in "aab":
        _, reply = await post_io(room.ready.http, prompt, room.token, {"idempotency-key": key})
        runs.append(reply["output"]["run_id"])
    assert runs[0] == runs[1] != runs[2]


def test_off_loopback_the_token_needs_tls():
    unused = dict.fromkeys(("workspace", "model", "sandbox", "host_name", "relay"))
    with pytest.raises(Invalid, match="in the clear"):
        RoomConfig(**unused, grpc=Address("0.0.0.0", 0))
    assert not RoomConfig(**unused).may_carry_token(Address("0.0.0.0", 0))


async def test_tcp_with_tls(open_room, tls):
    room = await open_room(tls=tls)
    async with grpc_channel(Address.parse(room.ready.grpc, ""), tls=True, proxy=False) as channel:
        describe = channel.unary_unary(ROOM["room.describe"].path)
        reply = await describe(b"", metadata=[("authorization", f"Bearer {room.token}")])
    assert DescribeRoomResponse.FromString(reply).room == room.ready.room
    assert (await post_io(f"https://{room.ready.http}", {"op": "room.describe"}, room.token))[
        0
    ] == 200


async def test_a_host_client_that_stalls_catches_up_from_the_log(open_room):
    room = await open_room(rates=Rates(identity=10_000))
    stalled = room.host.client.events()
    while not (await anext(stalled)).HasField("room_opened"):
        pass
    said = [f"{number:04}{'語' * 7990}" for number in range(600)]
    for text in said:
        await room.host.call("chat.post", text=text)
    assert [(await anext(stalled)).chat_posted.text for _ in said] == said
    await stalled.aclose()
    assert "too_slow" in str(room.audit())
