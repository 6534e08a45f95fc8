"""The protocol's reference server, over both transports. `make test` installs it."""

import asyncio
import os
import shutil

import pytest

from support import ROOT
from support.models.scripted import call
from support.servers.mcp import add, states

SERVER = ROOT / "build/mcp/node_modules/.bin/mcp-server-everything"
# It has no option for its address, and would listen on every interface.
ON_LOOPBACK = """data:text/javascript,import net from "node:net";
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log("port", this.address().port));
};"""

pytestmark = pytest.mark.needs("node", str(SERVER))


async def test_the_reference_server_over_stdio_and_http(open_room, stack):
    command = (shutil.which("node"), "--import", ON_LOOPBACK, SERVER, "streamableHttp")
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, env={})
    stack.push_async_callback(process.wait)
    stack.callback(lambda: process.returncode is None and process.kill())
    script = [
        call(f"mcp__{name}__{tool}", **arguments)
        for name in ("near", "far")
        for tool, arguments in (
            ("echo", {"message": "grüß dich"}),
            ("get-sum", {"a": 2, "b": 40}),
            ("get-sum", {"a": "two"}),
            ("get-tiny-image", {}),
        )
    ]
    room = await open_room(model=[*script, "done", script[4], "done"], mode="auto")
    await add(room, "near", command=os.fspath(SERVER), args=["stdio"])
    while not (line := (await process.stdout.readline()).decode()).startswith("port"):
        assert line
    await add(room, "far", url=f"http://127.0.0.1:{line.split()[1]}/mcp")
    await room.host.run()
    results = room.model.told()
    assert results[:4] == results[4:]
    assert results[0] == "Echo: grüß dich"
    assert "42" in results[1]
    assert "Invalid arguments" in results[2]
    assert "[Left out: image, image/png]" in results[3]

    process.kill()
    await process.wait()
    await room.host.run()
    assert await states(room) == {"far": "down", "near": "up"}
