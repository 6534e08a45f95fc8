"""A room's guests, through the public SDK: those who stay, and visitors who come and go."""

import asyncio
import itertools
from collections.abc import Sequence
from contextlib import aclosing

from bench.soak.crowd import Crowd
from bench.soak.record import Kind, Reader
from moothall.cancellation import race
from moothall.client import join
from moothall.client.guest import Guest
from moothall.link import Link

_KINDS: dict[Kind, float] = {"chat": 0.68, "whisper": 0.3, "prompt": 0.02}


class Guests:
    def __init__(self, crowd: Crowd, room: str) -> None:
        self.residents: list[Reader] = []
        self._crowd = crowd
        self._room = room
        self._record = crowd.record.rooms[room]
        self._numbers = itertools.count()

    def reside(self, guest: Guest, tasks: asyncio.TaskGroup) -> list[asyncio.Task[None]]:
        """The task that talks until the load ends, and the one that listens."""
        name, reader = f"{self._room}'s {guest.seat.name}", Reader(guest.seat.member_id)
        self.residents.append(reader)
        self._record.readers.append(reader)
        self._crowd.expect(name, f"{name}, reading")
        return [
            tasks.create_task(self._talk(guest, name)),
            tasks.create_task(self._listen(guest, reader, f"{name}, reading")),
        ]

    async def visit(self, links: Sequence[Link]) -> None:
        """One stranger after another reads the latest history, says something and leaves."""
        name = f"{self._room}'s visitors"
        dice = self._crowd.dice(name)
        while self._crowd.is_busy:
            await asyncio.sleep(dice.uniform(1, 3))
            with self._crowd.attempt(name):
                async with join(dice.choice(links), f"visitor{next(self._numbers)}") as guest:
                    latest = self.residents[0].events[-dice.randint(1, 100) :]
                    reader = Reader(guest.seat.member_id, latest[0].seq, stays=False)
                    self._record.readers.append(reader)
                    await race(self._listen(guest, reader), self._linger(guest, name))
                    await guest.call("member.leave")

    async def _linger(self, guest: Guest, name: str) -> None:
        await self._say(guest, name, "chat")
        await asyncio.sleep(0.5)

    async def _talk(self, guest: Guest, name: str) -> None:
        dice = self._crowd.dice(name)
        while self._crowd.is_busy:
            await asyncio.sleep(dice.uniform(0, 1))
            [kind] = dice.choices(list(_KINDS), list(_KINDS.values()))
            to = dice.choice(self.residents).member_id if kind == "whisper" else ""
            if await self._say(guest, name, kind, to):
                self._crowd.served(name)

    async def _say(self, guest: Guest, name: str, kind: Kind, to: str = "") -> bool:
        text = f"{'trace' if kind == 'prompt' else kind} n{next(self._numbers)}"
        call = self._record.begin(kind, text, guest.seat.member_id, to)
        with self._crowd.attempt(name):
            if kind == "prompt":
                await guest.call("prompt.submit", text=text)
            else:
                await guest.call("chat.post", text=text, to=to)
            call.acknowledged = True
        return call.acknowledged

    async def _listen(self, guest: Guest, reader: Reader, name: str = "") -> None:
        with self._crowd.attempt(name or "a visitor"):
            async with aclosing(guest.events(reader.after_seq)) as events:
                async for event in events:
                    if event.seq:
                        reader.events.append(event)
                        if name:
                            self._crowd.served(name)
                    elif (delta := event.text_delta).text:
                        before = reader.streamed.get(delta.draft, "")
                        reader.streamed[delta.draft] = before + delta.text
