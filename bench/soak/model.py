"""The rooms' model, in a container: it answers each prompt with a command that leaves its trace."""

import asyncio
import json
import re
import socket
from collections.abc import AsyncIterator

from bench.chat_server import Json, serve


async def _reply(asked: Json) -> AsyncIterator[Json]:
    yield {"role": "assistant"}
    for number in range(12):
        yield {"content": f"word{number} "}
        await asyncio.sleep(0.03)
    last = asked["messages"][-1]
    # A request for a summary quotes old prompts, but offers no tools.
    is_prompt = last["role"] == "user" and asked.get("tools")
    if is_prompt and (marks := re.findall(r"trace (\S+)", last["content"])):
        # It lingers after the trace, which is when a crash could make it run twice.
        arguments = json.dumps({"command": f"echo {marks[-1]} >> trace; sleep 0.7"})
        function = {"name": "bash", "arguments": arguments}
        yield {"tool_calls": [{"index": 0, "id": "call", "function": function}]}


if __name__ == "__main__":
    serve(socket.create_server(("0.0.0.0", 8000)), _reply)
