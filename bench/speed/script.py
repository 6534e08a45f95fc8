"""The scripted model. It answers the prompt "emit COUNT RATE", where a rate of 0 is flat out.

Run as a program, it is a Chat Completions server on loopback, and prints its address.
"""

import asyncio
import json
import socket
import time
from collections.abc import AsyncIterator, Callable, Sequence

from bench.chat_server import Json, serve
from moothall.v1.events_pb2 import MessageFinished
from moothall_hostd.models.model import ModelInput, OnSpent, ignore_usage
from moothall_hostd.room.state.history import Prompt
from moothall_hostd.tools.spec import ToolSpec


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

    async def reply(
        self,
        conversation: Sequence[ModelInput],
        on_text: Callable[[str], None],
        tools: Sequence[ToolSpec] = (),
        on_spent: OnSpent = ignore_usage,
    ) -> MessageFinished:
        prompt, said = conversation[-1], []
        assert isinstance(prompt, Prompt)
        async for delta in _deltas(prompt.text):
            said.append(delta)
            on_text(delta)
        return MessageFinished(text="".join(said))


async def _reply(asked: Json) -> AsyncIterator[Json]:
    async for delta in _deltas(asked["messages"][-1]["content"]):
        yield {"content": delta}


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps(f"http://127.0.0.1:{listener.getsockname()[1]}"), flush=True)
    serve(listener, _reply)
