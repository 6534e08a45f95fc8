"""The rooms' model, in a container: it answers each prompt with a command that leaves its trace."""

import asyncio
import json
import re
from collections.abc import AsyncIterator

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route


def _chunk(finish: str | None = None, **delta: object) -> str:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    return f"data: {json.dumps(head | {'choices': [choice]})}\n\n"


async def _reply(mark: str | None) -> AsyncIterator[str]:
    yield _chunk(role="assistant")
    for number in range(12):
        yield _chunk(content=f"word{number} ")
        await asyncio.sleep(0.03)
    if mark:
        # It lingers after the trace, which is when a crash could make it run twice.
        arguments = json.dumps({"command": f"echo {mark} >> trace; sleep 0.7"})
        function = {"name": "bash", "arguments": arguments}
        yield _chunk(tool_calls=[{"index": 0, "id": "call", "function": function}])
    yield _chunk("stop")
    yield "data: [DONE]\n\n"


async def _answer(request: Request) -> StreamingResponse:
    asked = await request.json()
    last = asked["messages"][-1]
    # A request for a summary quotes old prompts, but offers no tools.
    is_prompt = last["role"] == "user" and asked.get("tools")
    marks = re.findall(r"trace (\S+)", last["content"]) if is_prompt else []
    return StreamingResponse(_reply(marks[-1] if marks else None), media_type="text/event-stream")


if __name__ == "__main__":
    app = Starlette(routes=[Route("/v1/chat/completions", _answer, methods=["POST"])])
    uvicorn.run(app, host="0.0.0.0", port=8000, log_level="critical")
