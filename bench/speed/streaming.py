"""A model's reply on its way to the guests: flat out, and at a model's pace."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, replace

from bench.speed.stage import Child, Stage, check
from moothall.client.guest import Guest
from moothall.v1 import events_pb2 as ev

DELTA_CHARACTERS = 24


@dataclass
class _Heard:
    """One turn, as one guest got it."""

    pieces: list[tuple[str, int]]
    """Each `text.delta`, with the moment that it came."""
    finished: str

    def times(self, count: int) -> list[tuple[int, int]]:
        """When each of the model's deltas was made, and when its last character came."""
        text, came, length = "".join(piece for piece, _ in self.pieces), list[int](), 0
        check(text == self.finished, "the deltas differ from the finished message")
        for piece, at in self.pieces:
            length += len(piece)
            came += [at] * (length // DELTA_CHARACTERS - len(came))
        deltas = [delta.split(":") for delta in text.split()]
        check([int(index) for index, _ in deltas] == list(range(count)), "deltas lost or reordered")
        return [(int(made, 16), at) for (_, made), at in zip(deltas, came, strict=True)]


async def _hear(events: AsyncIterator[ev.Event]) -> _Heard:
    heard = _Heard([], "")
    async for event in events:
        match event.WhichOneof("body"):
            case "text_delta":
                heard.pieces.append((event.text_delta.text, time.monotonic_ns()))
            case "message_finished":
                heard.finished = event.message_finished.text
            case "run_finished":
                return heard
            case "connection_lost":
                break
    raise RuntimeError("a guest was disconnected")


async def _stream(
    guests: int, count: int, rate: int, way: str
) -> tuple[list[tuple[int, int]], dict[str, float]]:
    async with Stage() as stage:
        relays = (
            await stage.two_nodes()
            if way == "two-nodes"
            else [await stage.relay(transport="websocket" if way == "websocket" else "grpc")]
        )
        open_room = stage.host_with_http_model if way == "http-model" else stage.host
        host, (link,) = await open_room(relays[0])
        link = replace(link, relay=relays[-1].url)
        seated: list[Guest] = [await stage.guest(link, number) for number in range(guests)]
        streams = [await stage.enter_async_context(aclosing(each.events())) for each in seated]

        async def turn(count: int, rate: int) -> list[_Heard]:
            async with asyncio.TaskGroup() as tasks:
                hearing = [tasks.create_task(_hear(stream)) for stream in streams]
                await seated[0].call("prompt.submit", text=f"emit {count} {rate}")
            return [each.result() for each in hearing]

        def cpu() -> tuple[float, float, float]:
            return host.cpu_seconds(), sum(map(Child.cpu_seconds, relays)), time.process_time()

        # The guests begin to follow during the first, and the second is behind all news of that.
        for _ in range(2):
            await turn(20, 0)
        before = cpu()
        heard = await turn(count, rate)
        spent = zip(("host", "relay", "driver"), cpu(), before, strict=True)
        result = {f"{who}_cpu_s_per_100k": (b - a) * 1e5 / (guests * count) for who, b, a in spent}
        result |= {"host_rss_mib": host.rss_mib(), "relay_rss_mib": relays[-1].rss_mib()}
    result["events_per_guest"] = sum(len(each.pieces) for each in heard) / guests
    return [pair for each in heard for pair in each.times(count)], result


async def fanout(guests: int = 10, deltas: int = 2000, way: str = "grpc") -> dict[str, float]:
    times, result = await _stream(guests, deltas, 0, way)
    seconds = (max(came for _, came in times) - times[0][0]) / 1e9
    return {"deliveries_per_s": len(times) / seconds, "wall_s": seconds} | result


async def paced(
    guests: int = 10, rate: int = 100, seconds: int = 10, way: str = "grpc"
) -> dict[str, float]:
    times, result = await _stream(guests, rate * seconds, rate, way)
    delays = sorted((came - made) / 1e6 for made, came in times)
    ranks = {f"p{p}_ms": delays[math.ceil(len(delays) * p / 100) - 1] for p in (50, 99)}
    achieved = (rate * seconds - 1) * 1e9 / (times[-1][0] - times[0][0])
    return ranks | {"achieved_rate": achieved} | result
