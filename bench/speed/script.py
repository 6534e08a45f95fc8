"""The scripted model. It answers the prompt "emit COUNT RATE", where a rate of 0 is flat out.

Run as a program, it is a Chat Completions server on loopback, and prints its address.
"""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator

from bench.chat_server import Json, serve
from moothall.v1.events_pb2 import MessageFinished
from moothall_hostd.models.model import ModelRequest
from moothall_hostd.room.state.history import Prompt


async def _deltas(prompt: str) -> AsyncIterator[str]:
    """Each is its index, a colon, the moment that it was made, and a space."""
    count, rate = map(int, prompt.rpartition("emit ")[2].split()[:2])
    start = time.monotonic()
    for index in range(count):
        # Flat out too it lets the event loop turn, as reading a real model's stream would.
        await asyncio.sleep(start + index / rate - time.monotonic() if rate else 0)
        yield f"{index:06d}:{time.monotonic_ns():016x} "


class Script:
    name = "script:bench"
    key = ""

    async def warm(self) -> None:
        """A script has nothing to load."""

    async def reply(self, request: ModelRequest) -> MessageFinished:
        prompt, said = request.conversation[-1], []
        assert isinstance(prompt, Prompt)
        async for delta in _deltas(prompt.text):
            said.append(delta)
            request.on_text(delta)
        return MessageFinished(text="".join(said))


async def _reply(asked: Json) -> AsyncIterator[Json]:
    async for delta in _deltas(asked["messages"][-1]["content"]):
        yield {"content": delta}


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps(f"http://127.0.0.1:{listener.getsockname()[1]}"), flush=True)
    serve(listener, _reply)
