"""The host's saves and the kills that come in the middle of hostd's work."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from moothall.errors import MoothallError
from simulation.files.room import Killed

# The steps at which a fault can come, each with the least and the most that it lets pass first.
_ANYWHERE = [("disk", 0, 25), ("before log", 0, 3), ("after log", 0, 3)]
_IN_A_START = [("disk", 0, 4), ("disk", 0, 12), ("before replace", 0, 1), ("after swap", 0, 1)]
WHILE_WRITING = [
    *[("before replace", 1, 1), ("before log", 0, 0)] * 3,
    *[("before replace", 1, 3), ("before swap", 0, 1), ("after swap", 0, 1)],
    *[("disk", 0, 40), ("after log", 0, 0)],
]
_MOMENTS = {
    "before replace": "between the files of an apply",
    "before swap": "between the files of an apply",
    "before log": "between an apply's files and the log",
    "after log": "after an apply was logged",
}


@dataclass
class _Trap:
    """A save or a kill that waits for a step of hostd's."""

    what: str
    step: str
    passing: int


class Faults:
    def __init__(self, random, note, save):
        """`save` has the host save one of the paths that it is given."""
        self._random, self._note, self._save = random, note, save
        self._traps, self._doing, self._paths = [], "", ()
        self._writing, self._has_written = "", False

    async def attempt(self, room, doing, work, steps=_ANYWHERE, kills=0.08, saves=0.15, paths=()):
        """Does the work, and leaves the room open and idle. True if a kill cut the work short."""

        async def all_of_it():
            await asyncio.gather(*map(self._unless_refused, work))
            await room.settle()

        self._room, self._doing, self._paths = room, doing, paths
        self._writing, self._has_written = "", False
        self._set_trap("a save", saves, steps)
        self._set_trap("a kill", kills, steps)
        try:
            await room.while_alive(all_of_it())
        except Killed:
            await self._restart(saves)
            return True
        self._traps = []
        return False

    def before_step(self, step, path):
        self._writing = path or self._writing
        self._has_written |= step == "after swap"
        for trap in [each for each in self._traps if each.step == step]:
            trap.passing -= 1
            if trap.passing == -1:
                self._spring(trap)

    def _spring(self, trap):
        self._note(f"{trap.what} in {self._doing}", f"{trap.step} {self._writing}")
        if self._doing == "apply" and self._has_written:
            self._note(f"{trap.what} {_MOMENTS.get(trap.step, 'while an apply was writing')}")
        if trap.what == "a kill":
            self._room.hostd.kill()
        else:
            self._save_nearby()

    def _save_nearby(self):
        """Often the very file that hostd was last writing."""
        self._save(
            self._random.choice(([self._writing], self._paths)) if self._writing else self._paths
        )

    def _set_trap(self, what, share, steps):
        if self._random.random() < share:
            step, least, most = self._random.choice(steps)
            self._traps.append(_Trap(what, step, self._random.randint(least, most)))

    async def _unless_refused(self, work):
        try:
            await work
        except MoothallError as error:
            if self._room.hostd.was_killed:
                return
            self._note(f"{self._doing} was refused: {error.reason or error.type}", error.message)
            if error.type == "internal":
                raise

    async def _restart(self, saves):
        self._doing = "a start"
        while True:
            self._traps = []
            await self._room.kill()
            if self._random.random() < saves:
                self._note("a save while hostd was dead")
                self._save_nearby()
            self._set_trap("a kill", 0.4, _IN_A_START)
            self._set_trap("a save", saves / 2, _IN_A_START)
            with suppress(Killed):
                await self._room.start()
                break
        self._traps = []
        await self._room.enter()
        await self._room.settle()
