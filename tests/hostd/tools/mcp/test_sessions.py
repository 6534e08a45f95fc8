"""A streamable HTTP server that forgets its sessions, as one does when it restarts.

"When a client receives HTTP 404 in response to a request containing an Mcp-Session-Id, it MUST
start a new session": https://modelcontextprotocol.io/specification/2025-06-18/basic/transports
"""

from secrets import token_hex

import pytest
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from moothall.server.http_server import serve_http
from moothall.server.serving import new_registry
from support.models.scripted import call
from support.rooms import LOOPBACK
from support.servers import mcp_server
from support.servers.mcp import add, states


def error(status, message):
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": -32001, "message": message}}
    return JSONResponse(body, status)


class ForgetfulServer:
    def __init__(self, refusal):
        self.refusal = refusal
        self.sessions, self.opened, self.ran = set(), 0, []
        self.refuses_calls = False

    async def answer(self, request):
        message, headers = await request.json(), {}
        if message["method"] == "initialize":
            headers["mcp-session-id"] = token_hex(8)
            self.sessions.add(headers["mcp-session-id"])
            self.opened += 1
        elif "mcp-session-id" not in request.headers:
            return error(400, "Initialise first")
        elif request.headers["mcp-session-id"] not in self.sessions:
            return self.refusal
        elif message["method"] == "tools/call":
            if self.refuses_calls:
                return self.refusal
            self.ran.append(message["params"]["name"])
        if "id" not in message:
            return Response(status_code=202)
        reply = mcp_server.answer(message["method"], message.get("params"))
        return JSONResponse({"jsonrpc": "2.0", "id": message["id"], **reply}, headers=headers)


@pytest.fixture
def room_with(open_room, stack):
    async def start(server, *calls):
        routes = [Route("/mcp", server.answer, methods=["POST"])]
        serving = serve_http(LOOPBACK, routes, new_registry(), None)
        address = await stack.enter_async_context(serving)
        room = await open_room(model=[x for each in calls for x in (each, "done")], mode="auto")
        await add(room, url=f"http://{address}/mcp")
        return room

    return start


@pytest.mark.parametrize(
    "refusal",
    [
        Response(status_code=404),
        error(404, "Session not found"),
        JSONResponse({"detail": "gone"}, 404),
        error(400, "Bad Request: No valid session ID provided"),
    ],
    ids=["404", "404 with an error", "404 with other JSON", "400 as the reference server says it"],
)
async def test_a_forgotten_session_is_renewed_and_the_call_runs_once(room_with, refusal):
    server = ForgetfulServer(refusal)
    room = await room_with(server, *[call("mcp__odd__a_b")] * 2)
    for _ in range(2):
        server.sessions.clear()
        await room.host.run()
    assert room.model.told() == ["a_b ran"] * 2
    assert (server.ran, server.opened) == (["a_b"] * 2, 3)
    assert await states(room) == {"odd": "up"}


async def test_only_a_lost_session_repeats_a_call_and_only_once(room_with):
    server = ForgetfulServer(error(404, "Session not found"))
    failing = call("mcp__odd__a_b", error="Session terminated")
    room = await room_with(server, failing, call("mcp__odd__a_b"))
    await room.host.run()
    assert (server.ran, server.opened, await states(room)) == (["a_b"], 1, {"odd": "up"})

    server.refuses_calls = True
    await room.host.run()
    assert (server.ran, server.opened, await states(room)) == (["a_b"], 2, {"odd": "down"})
