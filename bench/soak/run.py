"""One soak: the load starts, services are killed in turn, a calm follows, and stock is taken."""

import asyncio
import itertools
import tempfile
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import httpx

from bench.soak.checks import PATIENCE, VICTIMS, unfinished_runs
from bench.soak.crowd import Crowd
from bench.soak.deployment import RELAYS, ROOMS, SERVICES, Deployment
from bench.soak.front import without_grpc
from bench.soak.guests import Guests
from bench.soak.host import Host
from bench.soak.outsider import Outsider
from bench.soak.record import Kill, Record, RoomRecord
from bench.soak.team import Team
from moothall.client import join
from moothall.link import Link
from support.clients.a2a_client import BINDINGS, agent_at

_LONG_OUTAGE = 25
"""Longer than a relay's lease, and than a call keeps trying."""
_SAMPLE_SECONDS = 5
_LAST_WORD = "the end"
_LISTINGS = "the rooms' listings"


class Soak:
    _team: Team
    _tasks: asyncio.TaskGroup

    def __init__(self, stack: AsyncExitStack, seed: int) -> None:
        self._stack = stack
        self._deployment = Deployment(stack)
        self._crowd = Crowd(seed)
        self._record = self._crowd.record
        self._rooms: dict[str, tuple[Host, Guests]] = {}
        self._load: list[asyncio.Task[None]] = []
        """These end by themselves, once the crowd is no longer busy."""
        self._watchers: list[asyncio.Task[None]] = []

    async def run(self, killing_seconds: float, calm_seconds: float, rounds: int) -> Record:
        await self._deploy()
        async with asyncio.TaskGroup() as self._tasks:
            await self._start_load()
            began = time.monotonic()
            sampling = self._tasks.create_task(self._sample())
            await self._kill_in_turn(began, began + killing_seconds, rounds)
            print("No more kills. The load goes on, for memory to level off.", flush=True)
            await asyncio.sleep(calm_seconds)
            sampling.cancel()
            self._record.seconds = time.monotonic() - began
            await self._wind_down()
            await self._take_stock()
            for task in self._load + self._watchers:
                task.cancel()
        return self._record

    async def _deploy(self) -> None:
        deployment = self._deployment
        await deployment.start_servers()
        self._team = Team(self._crowd, deployment.url("directory"))
        secret = await deployment.run("directory", "cat", "/run/moothall/bootstrap-secret")
        home = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        await self._team.found(home, secret.strip())
        for room in ROOMS:
            await deployment.join_team(room, self._team.id, await self._team.invite())
        await deployment.start_rooms()

    async def _start_load(self) -> None:
        ways = {}
        for relay in RELAYS:
            url = ways[f"grpc-{relay}"] = self._deployment.url(relay)
            ways[f"websocket-{relay}"] = await self._stack.enter_async_context(without_grpc(url))
        async with asyncio.timeout(2 * PATIENCE):
            await asyncio.gather(
                *(self._fill(*each, ways) for each in zip(ROOMS, BINDINGS, strict=True))
            )
        self._start(self._load, self._team.grow(), self._team.publish())
        self._start(self._watchers, self._watch_listings())
        if missing := await self._crowd.missing_after(PATIENCE):
            self._record.surprises.append(f"never served before the first kill: {missing}")

    async def _fill(self, room: str, binding: str, ways: dict[str, str]) -> None:
        self._record.rooms[room] = RoomRecord()
        host = Host(self._crowd, room, self._deployment.container(room))
        guests, enter = Guests(self._crowd, room), self._stack.enter_async_context
        self._rooms[room] = host, guests
        self._start(self._watchers, host.run())

        made = await host.call("pass.create", name="outsider", kind="KIND_AGENT")
        client = await enter(agent_at(self._deployment.url("gateway"), made["token"], binding))
        outsider = Outsider(self._crowd, room, client, made["created"]["pass_id"])
        links = {name: replace(Link.parse(host.link), relay=url) for name, url in ways.items()}
        for name, link in links.items():
            talking, listening = guests.reside(await enter(join(link, name)), self._tasks)
            self._load.append(talking)
            self._watchers.append(listening)
        self._start(self._load, outsider.run(), guests.visit(list(links.values())))

    def _start(self, among: list[asyncio.Task[None]], *jobs: Coroutine[Any, Any, None]) -> None:
        among.extend(map(self._tasks.create_task, jobs))

    async def _watch_listings(self) -> NoReturn:
        """A listing outlives its stream by a minute, so it is the streams that are counted."""
        self._crowd.expect(_LISTINGS)
        while True:
            with suppress(httpx.TransportError):
                streams = await self._deployment.gauge("directory", "moothall_directory_listings")
                if streams > len(ROOMS):
                    self._crowd.served(_LISTINGS)
            await asyncio.sleep(1)

    async def _kill_in_turn(self, began: float, until: float, rounds: int) -> None:
        """On a slow machine it goes on for longer, rather than spare a service."""
        dice = self._crowd.dice("kills")
        orders = (dice.sample(VICTIMS, len(VICTIMS)) for _ in itertools.count())
        for done, service in enumerate(itertools.chain.from_iterable(orders)):
            await asyncio.sleep(dice.uniform(1, 5))
            if (now := time.monotonic()) > until and done >= rounds * len(VICTIMS):
                return
            kill = Kill(service, _LONG_OUTAGE if dice.random() < 0.15 else dice.uniform(0.1, 2))
            await self._note_crashes(service)
            await self._deployment.kill(service)
            await asyncio.sleep(kill.down_seconds)
            started = time.monotonic()
            await self._deployment.start(service)
            ready = time.monotonic()
            kill.missing = await self._crowd.missing_after(PATIENCE)
            kill.start_seconds, kill.back_seconds = ready - started, time.monotonic() - ready
            self._record.samples.pop(service, None)
            self._record.kills.append(kill)
            print(
                f"{now - began:4.0f} s  {service:<9} down for {kill.down_seconds:4.1f} s,",
                f"started in {kill.start_seconds:4.1f} s,",
                f"still without {kill.missing}" if kill.missing else "everyone back",
                f"{kill.back_seconds:4.1f} s later",
                flush=True,
            )

    async def _note_crashes(self, service: str) -> None:
        if crashes := await self._deployment.crashes(service):
            self._record.surprises.append(f"{service} ended by itself {crashes} times")

    async def _sample(self) -> NoReturn:
        began = time.monotonic()
        while True:
            now = time.monotonic()
            for service in SERVICES:
                # It has been killed, or else its crash is reported as that.
                with suppress(httpx.TransportError, AssertionError):
                    sample = await self._deployment.sample(service, now - began)
                    self._record.samples.setdefault(service, []).append(sample)
            await asyncio.sleep(now + _SAMPLE_SECONDS - time.monotonic())

    async def _wind_down(self) -> None:
        """What has not happened in time is then missing from the record, and a check says so."""
        self._crowd.is_busy = False
        await asyncio.wait(self._load, timeout=2 * PATIENCE)
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * PATIENCE):
                await asyncio.gather(*itertools.starmap(self._settle, self._rooms.values()))

    async def _settle(self, host: Host, guests: Guests) -> None:
        async def all_have_heard(text: str) -> None:
            await host.call("chat.post", text=text)
            while not all(  # noqa: ASYNC110
                any(event.chat_posted.text == text for event in each.events[-100:])
                for each in guests.residents
            ):
                await asyncio.sleep(0.1)

        await all_have_heard("no more prompts")
        while unfinished_runs(guests.residents[0].events):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        await all_have_heard(_LAST_WORD)

    async def _take_stock(self) -> None:
        deployment, record = self._deployment, self._record
        with self._crowd.attempt("the last look at the directory"):
            await self._team.take_stock()
        for name, room in record.rooms.items():
            room.log = await deployment.log(name)
            room.trace = (await deployment.run(name, "sh", "-c", "touch trace; cat trace")).split()
            try:
                room_id = Link.parse(self._rooms[name][0].link).room
                await deployment.run(name, "moothall", "audit", "verify", room_id)
            except AssertionError as error:
                room.audit_failure = str(error)
        for relay in RELAYS:
            for labels, count in (await deployment.metrics(relay)).get("moothall_calls_total", ()):
                if labels["op"] == "relay.join":
                    record.connections[f"{relay} by {labels['transport']}"] += int(count)
        for service in SERVICES:
            await self._note_crashes(service)
        for service, count in (await deployment.tracebacks()).items():
            record.surprises.append(f"{service} logged {count} tracebacks")
