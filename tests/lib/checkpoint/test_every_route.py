"""Walks the routes of each service's running app, so that none can pass the checkpoint by."""

import inspect
import re
import sys
from contextlib import contextmanager, suppress
from ipaddress import ip_network

import httpx
import pytest
import uvicorn
from fastapi import APIRouter, FastAPI, WebSocket
from prometheus_client.parser import text_string_to_metric_families
from starlette.routing import Mount, Route, WebSocketRoute
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from moothall.checkpoint.steps import Checkpoint
from moothall.passes import Pass
from moothall_relay.one_room import serve_one_room
from support.rooms import LOOPBACK

EVERYWHERE = {"/healthz", "/readyz", "/openapi.json"}
BROWSER_CLIENT = {"/r/assets/{name}", "/r/{room}", "/r/{room}/"}
# All that may answer without the checkpoint. They can only be read, and reach no handler.
STATIC = {
    "hostd": EVERYWHERE | {"/metrics"},
    "relay": EVERYWHERE | {"/metrics"} | BROWSER_CLIENT,
    "relay's port for guests": EVERYWHERE | BROWSER_CLIENT,
    "directory": EVERYWHERE | {"/metrics", "/t/{team}"},
    "gateway": EVERYWHERE | {"/metrics", "/a2a/{handle}/.well-known/agent-card.json"},
}
METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
ENTRIES = {each.__code__ for each in (Checkpoint.unary, Checkpoint.stream, Checkpoint.duplex)}


@pytest.fixture
def apps(monkeypatch):
    """The app that uvicorn serves on each port."""
    found, serve = {}, uvicorn.Server.serve

    def noting(server, sockets):
        found[sockets[0].getsockname()[1]] = server.config.app
        return serve(server, sockets)

    monkeypatch.setattr(uvicorn.Server, "serve", noting)
    return found


def ways_into(routes, prefix=""):
    """Each path with each of its methods, down through mounts and the A2A SDK's own router."""
    for route in routes:
        if isinstance(route, WebSocketRoute):
            yield prefix + route.path, "WEBSOCKET"
        elif isinstance(route, Route):
            yield from ((prefix + route.path, method) for method in route.methods or METHODS)
            if sdk := getattr(route.app, "sdk_router", None):
                yield from ways_into(sdk.routes)
        elif isinstance(route, Mount) and route.routes:
            yield from ways_into(route.routes, prefix + route.path)
        else:
            yield type(route).__name__, "UNKNOWN"


@contextmanager
def handler_calls(checkpoint):
    """For each time that a handler runs, whether the checkpoint called it."""
    functions = (getattr(each, "func", each) for each in checkpoint._handlers.values())
    handlers, calls = {inspect.unwrap(each).__code__ for each in functions}, []

    def note(frame, event, _):
        if event == "call" and frame.f_code in handlers:
            while frame and frame.f_code not in ENTRIES:
                frame = frame.f_back
            calls.append(frame is not None)

    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)


class Walker:
    def __init__(self, app, client, address, metrics_address=None):
        self.app, self.client, self.address = app, client, address
        self.metrics_address = metrics_address or address
        self.checkpoint = next(x.checkpoint for x in app.routes if x.path == "/io")
        self.checked, self.reached_a_handler = set(), set()

    async def unchecked(self, bearer="", **names):
        """The paths that answered without the checkpoint's count, or ran a handler without it."""
        assert isinstance(self.app, FastAPI)
        assert not self.app.user_middleware
        found = set()
        for path, method in ways_into(self.app.routes):
            if method == "UNKNOWN":
                found.add(f"UNKNOWN {path}")
                continue
            filled = re.sub(r"\{(\w+)(:\w+)?\}", lambda m: names.get(m[1], "x"), path)
            before = await self._calls()
            with handler_calls(self.checkpoint) as calls:
                await self._request(method, filled, bearer)
            if not all(calls):
                found.add(f"HANDLER {path}")
            elif await self._calls() > before:
                self.checked.add(path)
                self.reached_a_handler.update([path] if calls else [])
            else:
                found.add(path if method in ("GET", "HEAD") else f"{method} {path}")
        return found

    async def _request(self, method, path, token):
        if method == "WEBSOCKET":
            async with connect(f"ws://{self.address}{path}") as socket:
                with suppress(ConnectionClosed):
                    await socket.send(b"\xff\xff")
                await socket.wait_closed()
        else:
            headers = {"authorization": f"Bearer {token}", "a2a-version": "1.0"} if token else {}
            await self.client.request(method, f"http://{self.address}{path}", headers=headers)

    async def _calls(self):
        text = (await self.client.get(f"http://{self.metrics_address}/metrics")).text
        samples = (x for family in text_string_to_metric_families(text) for x in family.samples)
        return sum(each.value for each in samples if each.name == "moothall_calls_total")


@pytest.fixture
async def walker(apps):
    async with httpx.AsyncClient(timeout=30) as client:
        yield lambda address, *more: Walker(
            apps[int(str(address).rpartition(":")[2])], client, address, *more
        )


@pytest.mark.threat("C1")
async def test_no_route_of_any_service_passes_the_checkpoint_by(
    walker, stack, open_room, start_directory, start_gateway
):
    room = await open_room()
    relay = room.relay.service
    proxied = serve_one_room("room", LOOPBACK, "", None, [ip_network("127.0.0.1")], len)
    for_hostd, for_guests = await stack.enter_async_context(proxied)
    walkers = {
        "hostd": walker(room.ready.http),
        "relay": walker(relay.http),
        "relay's port for guests": walker(f"127.0.0.1:{for_guests}", f"127.0.0.1:{for_hostd}"),
        "directory": walker((await start_directory()).service.http),
        "gateway": walker((await start_gateway(room.relay)).service.http),
    }
    for name, each in walkers.items():
        assert (name, await each.unchecked()) == (name, STATIC[name])
        assert "/io" in each.checked
    assert "/ws/{op}" in walkers["relay"].checked

    # Only a good pass gets a request as far as the A2A and MCP SDKs.
    gateway = walkers["gateway"]
    agent = (await room.host.call("pass.create", name="bot", kind="KIND_AGENT")).token
    importer = (await room.host.call("pass.create", name="chat", kind="KIND_IMPORT")).token
    names = {"handle": Pass.read(agent, 0).handle, "rest": "/elsewhere", "token": importer}
    assert await gateway.unchecked(agent, **names) == STATIC["gateway"]
    assert {"/a2a/{handle}/tasks/{id}", "/mcp/{token}"} <= gateway.reached_a_handler


@pytest.mark.threat("C1")
async def test_the_walk_finds_each_kind_of_route_that_would(walker, start_relay):
    relay = (await start_relay()).service
    walk = walker(relay.http)
    app, inner, router = walk.app, FastAPI(openapi_url=None), APIRouter()

    @app.post("/rogue")
    @app.post("/healthz")
    @inner.get("/rogue")
    @router.get("/included")
    async def rogue():
        return "done"

    @app.websocket("/rogue")
    async def rogue_socket(socket: WebSocket):
        await socket.accept()
        await socket.close()

    @app.get("/direct")
    async def direct():
        with suppress(AttributeError):
            await relay.checkpoint._handlers["relay.describe"](None, None)

    app.mount("/mounted", inner)
    app.mount("/opaque", rogue)
    app.include_router(router)
    found = await walk.unchecked() - STATIC["relay"]
    # FastAPI keeps an included router as a kind of route of its own, or as its routes.
    (included,) = {each for each in found if "included" in each.lower()}
    assert found - {included} == {
        "POST /rogue",
        "POST /healthz",
        "WEBSOCKET /rogue",
        "HANDLER /direct",
        "/mounted/rogue",
        "UNKNOWN Mount",
    }
