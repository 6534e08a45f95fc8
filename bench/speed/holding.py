"""What it costs a relay to hold quiet guests and rooms."""

import asyncio
import time
from contextlib import aclosing

from bench.speed.stage import Relay, Stage, check
from moothall.client.guest import Guest
from moothall.transport.pipe import HEARTBEAT_SECONDS


async def _settled_mib(relay: Relay, guests: int) -> float:
    await asyncio.sleep(2)
    held = await relay.gauge("connections", side="guest")
    check(held == guests, f"the relay holds {held:.0f} guests, and not {guests}")
    return relay.rss_mib()


async def idle(connections: int = 500, way: str = "grpc") -> dict[str, float]:
    """The guests are seated, since the relay does not keep a connection that says nothing."""
    async with Stage() as stage:
        relay = await stage.relay(transport=way)
        _, (link,) = await stage.host(relay)
        base = await _settled_mib(relay, 0)
        for number in range(connections):
            await stage.guest(link, number)
        loaded = await _settled_mib(relay, connections)
    each = (loaded - base) * 1024 / connections
    return {"relay_kib_per_connection": each, "relay_base_rss_mib": base, "relay_rss_mib": loaded}


async def _chat(guests: list[Guest]) -> float:
    """The seconds from one guest's remark until all have it, the history before it included."""

    async def hear(guest: Guest) -> None:
        async with aclosing(guest.events()) as events:
            async for event in events:
                if event.chat_posted.text == "still here":
                    return
        raise RuntimeError("a room closed")

    start = time.monotonic()
    await asyncio.gather(guests[0].call("chat.post", text="still here"), *map(hear, guests))
    return time.monotonic() - start


async def crowd(rooms: int = 1000, guests: int = 10, way: str = "grpc") -> dict[str, float]:
    """So many rooms on one relay, and then so many guests in each."""
    async with Stage() as stage:
        relay = await stage.relay(transport=way)
        empty = await _settled_mib(relay, 0)
        _, links = await stage.host(relay, rooms=rooms)
        hosted = await _settled_mib(relay, 0)
        check(await relay.gauge("rooms") == rooms, "the relay does not have every room")
        seated = [[await stage.guest(link, n) for n in range(guests)] for link in links]
        loaded = await _settled_mib(relay, rooms * guests)
        before = relay.cpu_seconds()
        await asyncio.sleep(3 * HEARTBEAT_SECONDS)
        cores = (relay.cpu_seconds() - before) / (3 * HEARTBEAT_SECONDS)
        waits = sorted([await _chat(room) for room in seated])
        check(await relay.gauge("disconnects_total") == 0, "the relay dropped a connection")
    return {
        "relay_base_rss_mib": empty,
        "relay_kib_per_room": (hosted - empty) * 1024 / rooms,
        "relay_kib_per_connection": (loaded - hosted) * 1024 / (rooms * guests),
        "relay_rss_mib": loaded,
        "relay_idle_cores": cores,
        "chat_p50_ms": waits[len(waits) // 2] * 1e3,
    }
