"""How long one waits: for a history, for help, and for a link."""

import statistics
import time
from contextlib import aclosing

from bench.speed.host import stored_text
from bench.speed.stage import MOOTHALL, Stage, check


async def history(events: int = 10_000, way: str = "grpc") -> dict[str, float]:
    async with Stage() as stage:
        _, (link,) = await stage.host(await stage.relay(transport=way), messages=events)
        start, held = time.monotonic(), []
        guest = await stage.guest(link, 0)
        seated = time.monotonic()
        async with aclosing(guest.events()) as told:
            async for event in told:
                held.append(event)
                if event.HasField("member_joined"):
                    break
        end = time.monotonic()
    numbers = [event.seq for event in held if event.seq]
    check(numbers == sorted(set(numbers)), "the history is out of order")
    texts = [event.message_finished.text for event in held if event.HasField("message_finished")]
    check(texts == list(map(stored_text, range(events))), "the history is not what was stored")
    return {"history_ms": (end - start) * 1e3, "join_ms": (seated - start) * 1e3}


async def _help() -> float:
    async with Stage() as stage:
        start = time.monotonic()
        child = await stage.start(MOOTHALL, "--help")
        text, _ = await child.process.communicate()
        check(child.process.returncode == 0 and b"hostd" in text, "--help failed")
        return time.monotonic() - start


async def startup() -> dict[str, float]:
    return {"help_s": statistics.median([await _help() for _ in range(3)])}


async def link() -> dict[str, float]:
    async with Stage() as stage:
        model = await (await stage.module("script")).said()
        start = time.monotonic()
        flags = ("--json", "--model", "openai:bench", "--base-url", model)
        host = await stage.start(MOOTHALL, "host", *flags)
        check((await host.said())["data"]["link"].startswith("http://"), "there is no link")
        seconds = time.monotonic() - start
        # The end of its input closes the room, and so ends the hostd that it started.
        await host.process.communicate(b"\n")
    return {"link_s": seconds}
