"""`join --serve`, used with nothing but gRPC."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from moothall.errors import Denied, Invalid, Unauthenticated
from moothall.v1 import room_pb2 as rpc
from support import ROOT
from support.clients.wire import grpc_call


@pytest.fixture
def socket(stack):
    return Path(stack.enter_context(tempfile.TemporaryDirectory())) / "room.sock"


@pytest.fixture
async def room(open_room, moothall, socket):
    room = await open_room(admission="open", model=["Forty-two."])
    room.bridge = await moothall("join", room.link, "--serve", socket, "--json")
    await room.bridge.event("room.joined")
    return room


async def test_the_socket_needs_its_token_and_gives_no_more_than_a_guest_has(room, socket):
    address, token_file = f"unix:{socket}", Path(f"{socket}.token")
    token, hello = token_file.read_text(), rpc.PostChatRequest(text="hello")
    assert token_file.stat().st_mode & 0o077 == 0

    with pytest.raises(Unauthenticated):
        await grpc_call(address, "chat.post", hello)
    with pytest.raises(Denied):
        await grpc_call(address, "room.close", token=token)
    for op in ("seat.resume", "room.follow"):
        with pytest.raises(Invalid):
            await grpc_call(address, op, token=token)
    for _ in range(2):
        await grpc_call(address, "chat.post", hello, token, metadata=[("idempotency-key", "k")])

    history = rpc.ListHistoryResponse.FromString(
        await grpc_call(address, "history.list", token=token)
    )
    assert [each.actor for each in history.events if each.chat_posted.text] == ["m1"]
    assert await room.bridge.quit() == 0
    assert not list(socket.parent.iterdir())


async def test_a_path_that_is_in_use_is_left_alone(room, moothall, socket, workspace):
    (workspace / "notes").write_text("mine")
    for path in (socket, "notes"):
        second = await moothall("join", room.link, "--serve", path)
        assert (await second.exit_status(), "is in use" in second.err) == (1, True)
    assert (workspace / "notes").read_text() == "mine"


@pytest.mark.needs("node", "npm")
async def test_the_node_example_prompts_and_prints_the_reply(room, socket, tmp_path):
    example = shutil.copytree(ROOT / "examples/node", tmp_path / "example")

    def run(*command):
        done = subprocess.run(command, cwd=example, capture_output=True, text=True, timeout=100)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for step in (
        (sys.executable, ROOT / "hatch_build.py", "moothall.binpb"),
        ("npm", "install", "--no-audit", "--no-package-lock"),
        ("node", "ask.js", "moothall.binpb", socket, "What is the answer?"),
    ):
        output = await asyncio.to_thread(run, *step)
    assert output == '"Forty-two."\n'
    assert "What is the answer?" in str(room.model.requests)
