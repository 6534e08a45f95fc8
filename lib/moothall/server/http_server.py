"""Serves HTTP with FastAPI. It is slow to import, so only what listens on HTTP imports it."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cache, partial
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope, Send

from moothall.address import Address
from moothall.checkpoint.over_http import IoRoute
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Conflict
from moothall.server.http_sockets import HttpSocket, WebSocket
from moothall.server.openapi import openapi_document
from moothall.server.serving import Tls
from moothall.transport.pipe import MAX_MESSAGE_BYTES


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which has more to stop than this server."""
        yield


class _App(FastAPI):
    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Coroutine[Any, Any, None]:
        """A WebSocket skips the middleware, whose frames would add 2 KiB to each connection."""
        app = self.router if scope["type"] == "websocket" else super().__call__
        return app(scope, receive, send)


def _app(routes: Sequence[BaseRoute]) -> FastAPI:
    checkpoint = next((each.checkpoint for each in routes if isinstance(each, IoRoute)), None)
    app = _App(
        openapi_url="/openapi.json" if checkpoint else None,
        # Both pages would load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        # A URL can hold a pass, so no tracer that the environment sets up may see one.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    # FastAPI's own handlers would turn the plain text of a 404 or a 405 into JSON.
    app.exception_handlers.clear()
    app.router.routes.extend(routes)
    if checkpoint:
        document = partial(openapi_document, checkpoint.operations, checkpoint.roles)
        app.openapi = cache(document)  # type: ignore[method-assign]
    return app


@asynccontextmanager
async def serve_http(
    address: Address,
    routes: Sequence[BaseRoute],
    registry: CollectorRegistry | None,
    tls: Tls | None,
    is_ready: Callable[[], bool] = lambda: True,
    clock: Clock = SYSTEM_CLOCK,
) -> AsyncIterator[Address]:
    """Yields the address with the port that it got. Without a registry it has no `/metrics`."""

    probes = APIRouter()

    @probes.get("/healthz")
    async def healthy() -> Response:
        return PlainTextResponse("ok\n")

    @probes.get("/readyz")
    async def ready() -> Response:
        return PlainTextResponse(*(("ok\n", 200) if is_ready() else ("not ready\n", 503)))

    if registry:

        @probes.get("/metrics")
        async def metrics() -> Response:
            return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    http: Any = partial(HttpSocket, clock=clock)
    websocket: Any = partial(WebSocket, clock=clock)
    config = uvicorn.Config(
        _app([*routes, *probes.routes]),
        interface="asgi3",
        lifespan="off",
        http=http,
        ws=websocket,
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=None,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise Conflict(
            f"Cannot serve HTTP on {address}: {error.strerror}. Free it or choose another address."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = _HttpServer(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield Address(address.host, listener.getsockname()[1])
    finally:
        server.should_exit = True
        await serving
