"""Runs the public A2A kit against a real gateway, relay and room. Only the model is scripted.

    PYTHONPATH=tests .venv/bin/python bench/a2a_kit/run.py KIT [PYTEST ARGUMENTS]

KIT is a clone of a2aproject/a2a-tck, installed in its own `.venv`.
"""

import asyncio
import os
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from moothall.clock import SYSTEM_CLOCK
from moothall.server.logs import log_to_stderr
from support.models.scripted import Pause
from support.rooms import OpenRoom, Relay, running
from support.servers.gateway import Gateway

# The kit names what it expects of an agent by the start of the message id.
SLOW = "test-resubscribe-message-id"
REPLIES = {"tck-artifact-text": "Generated text content"}


async def play_host(room: Any) -> None:
    """Each prompt is held, so that the model's reply can be set before its run begins."""
    async for event in room.host.client.events():
        if not event.HasField("prompt_queued"):
            continue
        queued = event.prompt_queued
        name = queued.task.message_id
        reply: list[Any] = [next((x for at, x in REPLIES.items() if name.startswith(at)), "Done.")]
        if name.startswith(SLOW):
            reply.insert(0, pause := Pause())
            SYSTEM_CLOCK.call_later(4, pause.go_on.set)
        room.model.replies.append(reply)
        await room.host.call("prompt.decide", run_id=queued.run_id, allow=True)


async def main(kit: Path, arguments: list[str]) -> int:
    async with AsyncExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (scratch / "app").mkdir()
        relay = await Relay().start()
        stack.push_async_callback(relay.stop)
        gateway = await Gateway(relay).start()
        stack.push_async_callback(gateway.stop)
        room = OpenRoom(stack, scratch / "home", scratch / "app", SYSTEM_CLOCK)
        await room.open(relay=relay.url, gateway=gateway.url)
        made = await room.host.call("pass.create", name="kit", kind="KIND_AGENT", hold=True)
        await stack.enter_async_context(running(play_host(room)))
        tests = await asyncio.create_subprocess_exec(
            *(kit / ".venv/bin/python", "run_tck.py", "--sut-host", made.url, "--"),
            *("-p", "as_holder", "--webhook-host=127.0.0.1", *arguments),
            cwd=kit,
            env=os.environ | {"A2A_PASS": made.token, "PYTHONPATH": str(Path(__file__).parent)},
        )
        return await tests.wait()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    log_to_stderr()
    sys.exit(asyncio.run(main(Path(sys.argv[1]).resolve(), sys.argv[2:])))
