"""A team around a real directory: its members' rooms, and walking into one."""

import asyncio
import subprocess

from support.rooms import PATIENCE, OpenRoom, Relay


class Team:
    """The directory, hostd and the devices share the manual clock. Hana owns the team."""

    def __init__(self, stack, folder, clock):
        self.stack, self.folder, self.clock = stack, folder, clock
        self._devices = {}

    async def start(self, directory):
        self.directory = directory
        self.relay = await Relay().start()
        self.stack.push_async_callback(self.relay.stop)
        self.owner = await self.device("hana")
        self.id = self.owner.membership.team
        return self

    async def device(self, name):
        if name not in self._devices:
            self._devices[name] = await self.directory.teammate(name, self.folder / f"{name}-home")
        return self._devices[name]

    def workspace(self, name):
        (self.folder / name / "app").mkdir(parents=True, exist_ok=True)
        return self.folder / name / "app"

    async def room(self, name="hana", **options):
        """Once it is listed, unless it is private."""
        mine = (await self.device(name)).membership
        room = OpenRoom(self.stack, mine.home, self.workspace(name), self.clock)
        await room.open(relay=self.relay.url, membership=mine, **options)
        if not options.get("private"):
            await room.host.next("listing.changed", listed=True)
        return room

    async def listing(self, room):
        listed = await self.owner.listings()
        return next((each for each in listed if each.room == room.ready.room), None)

    async def enter(self, room, name):
        return await room.enter(await self.device(name), await self.listing(room))

    async def remove(self, name):
        await self.owner.call("teams.remove", team=self.id, name=name)

    async def tick_until(self, look, **pace):
        return await tick_until(self.clock, look, **pace)


def clone(folder, remote):
    for command in (["init", "-q", "-b", "main"], ["remote", "add", "origin", remote]):
        subprocess.run(["git", *command], cwd=folder, check=True)


async def tick_until(clock, look, step=1, pause=0.02):
    """Move the clock a step at a time until `look` gives something."""
    async with asyncio.timeout(PATIENCE):
        while not (found := await look()):
            clock.advance(step)
            await asyncio.sleep(pause)
    return found
