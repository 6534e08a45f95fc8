"""A Chat Completions server for the benchmarks' scripted models.

The tests' own server is stricter, but keeps every request and cannot pace a reply. This one imports
nothing of Moothall's, so that it also runs alone in a container.
"""

import json
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

Json = dict[str, Any]


def _chunk(delta: Json, finish_reason: str | None = None) -> str:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    head = {"id": "bench", "object": "chat.completion.chunk", "created": 1, "model": "bench"}
    return f"data: {json.dumps(head | {'choices': [choice]})}\n\n"


def serve(listener: socket.socket, reply: Callable[[Json], AsyncIterator[Json]]) -> None:
    """Answers each request to `/chat/completions` with the deltas that `reply` gives for it."""

    async def chunks(asked: Json) -> AsyncIterator[str]:
        async for delta in reply(asked):
            yield _chunk(delta)
        yield _chunk({}, "stop") + "data: [DONE]\n\n"

    async def complete(request: Request) -> StreamingResponse:
        return StreamingResponse(chunks(await request.json()), media_type="text/event-stream")

    app = Starlette(routes=[Route("/chat/completions", complete, methods=["POST"])])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
