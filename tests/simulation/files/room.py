"""A room whose hostd can be killed at any step, with its host, its guests and its log so far."""

import asyncio
from contextlib import AsyncExitStack

from moothall.client import attach, join
from moothall.transport.envelope import event_name
from simulation.files.hostd import Hostd
from support.rooms import PATIENCE, Member, body, running

GUESTS = ("gus", "ida")


class Killed(Exception):
    """hostd was killed before the work was done."""


class Room:
    def __init__(self, setup, before_step):
        self._setup, self._before_step = setup, before_step
        self._seats = AsyncExitStack()
        self.hostd, self.members = None, {}
        self.log = []

    @property
    def host(self):
        return self.members["hana"]

    def logged(self, name, since=0):
        return [body(event) for event in self.log[since:] if event_name(event) == name]

    async def start(self):
        self.hostd = Hostd(self._setup, self._before_step)
        await self.while_alive(asyncio.shield(self.hostd.link))

    async def enter(self):
        await self._seat("hana", attach(self._setup.room, home=self._setup.home))
        for name in GUESTS:
            await self._seat(
                name, join(self.hostd.link.result(), name, key=name.encode().ljust(32))
            )

    async def kill(self):
        if self.hostd and not self.hostd.ended.done():
            self.hostd.kill()
            await self.hostd.ended
        await self._seats.aclose()

    async def close(self):
        await self.host.call("room.close")
        assert await asyncio.wait_for(asyncio.shield(self.hostd.ended), PATIENCE) == 0

    async def while_alive(self, work):
        """The work's result, or `Killed`."""
        async with running(asyncio.wait_for(work, 2 * PATIENCE)) as task:
            await asyncio.wait([task, self.hostd.ended], return_when=asyncio.FIRST_COMPLETED)
        if self.hostd.was_killed:
            raise Killed
        assert not self.hostd.ended.done(), f"hostd ended, with status {self.hostd.ended.result()}"
        return task.result()

    async def settle(self):
        """Waits until no run is left, and reads the log to its end. The host refuses each card."""
        while True:
            await self._read_log()
            queued, ended = (self._ids(x, "run_id") for x in ("prompt.queued", "run.finished"))
            if queued <= ended:
                return
            asked, answered = (
                self._ids(x, "approval_id") for x in ("approval.requested", "approval.decided")
            )
            for card in asked - answered:
                await self.host.call("approval.decide", approval_id=card, choice="CHOICE_REJECT")
            await self.host.until(self._has_news)

    def _has_news(self):
        later = (event for event in self.host.events if event.seq > self.log[-1].seq)
        return any(event_name(x) in ("run.finished", "approval.requested") for x in later)

    def _ids(self, name, field):
        return {getattr(each, field) for each in self.logged(name)}

    async def _read_log(self):
        more = True
        while more:
            page = await self.host.call(
                "history.list", after_seq=self.log[-1].seq if self.log else 0
            )
            self.log += page.events
            more = page.more

    async def _seat(self, name, entering):
        member = self.members[name] = Member(await self._seats.enter_async_context(entering))
        await self._seats.enter_async_context(running(member.listen()))
