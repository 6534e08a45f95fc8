"""Where listings are kept for their minute.

Each is filed under labels, such as its owner and its paths. A team's labels are kept in order, as
`LABEL/ROOM`, so a search costs as much as it finds, whatever the size of the team.
"""

import hashlib
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from moothall.clock import Clock
from moothall.errors import Denied, Restricted

LISTING_SECONDS = 60
MAX_LISTINGS = 5
"""The most rooms that one member can list in one team."""
ROOM_CHARACTERS = 26
EVERYONE = "owner/"


def owned_by(name: str) -> str:
    return f"{EVERYONE}{name.lower()}/"


def listed_by(device: str) -> str:
    return f"device/{device}/"


def changing(repository: str, path: str = "") -> str:
    """With no path, anything in the repository."""
    return hashlib.sha256(f"{len(repository)} {repository}{path}".encode()).hexdigest()[:20] + "/"


def room_taken() -> Denied:
    return Denied("Another member lists that room. Open one of your own.", reason="room_taken")


def too_many() -> Restricted:
    return Restricted(
        f"You list {MAX_LISTINGS} rooms already. Close one, or open this one with --private.",
        reason="too_many_listings",
    )


@dataclass(frozen=True)
class _Entry:
    record: str
    keys: Sequence[str]
    until: float


@dataclass
class _Team:
    rooms: dict[str, _Entry] = field(default_factory=dict)
    """In the order in which they run out."""
    index: list[str] = field(default_factory=list)

    def under(self, label: str, after: str = "") -> Iterator[str]:
        at = max(bisect_left(self.index, label), bisect_right(self.index, after))
        while at < len(self.index) and self.index[at].startswith(label):
            yield self.index[at][-ROOM_CHARACTERS:]
            at += 1

    def remove(self, room: str) -> None:
        for key in self.rooms.pop(room).keys:
            del self.index[bisect_left(self.index, key)]

    def expire(self, now: float) -> None:
        while self.rooms and self.rooms[room := next(iter(self.rooms))].until <= now:
            self.remove(room)


class ListingStore:
    """Keeps each team's listings in memory for a minute, and finds them by label."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._teams: dict[str, _Team] = {}

    async def put(self, team: str, room: str, record: str, labels: Sequence[str]) -> None:
        """The first label is the owner's. Checking the limits and storing are one step."""
        ours, keys = self._team(team), [label + room for label in labels]
        if room in ours.rooms:
            if ours.rooms[room].keys[0] != keys[0]:
                raise room_taken()
            ours.remove(room)
        elif len(list(ours.under(labels[0]))) >= MAX_LISTINGS:
            raise too_many()
        ours.rooms[room] = _Entry(record, keys, self._clock.now() + LISTING_SECONDS)
        for key in keys:
            insort(ours.index, key)

    async def find(
        self, team: str, labels: Sequence[str], *, after: str = "", rooms: int, characters: int
    ) -> list[str]:
        """Records, each once, under one label after another, until either amount is reached."""
        ours = self._team(team)
        found: dict[str, str] = {}
        for room in (room for label in labels for room in ours.under(label, after)):
            if room not in found:
                found[room] = ours.rooms[room].record
                characters -= len(found[room])
                if len(found) >= rooms or characters <= 0:
                    break
        return list(found.values())

    async def drop(self, team: str, label: str) -> None:
        """It never fails: what cannot be dropped now runs out within a minute."""
        ours = self._team(team)
        for room in list(ours.under(label)):
            ours.remove(room)

    async def tidy(self) -> None:
        """Free what has run out in the teams that nobody asks about. Redis does so by itself."""
        self._teams = {name: ours for name in self._teams if (ours := self._team(name)).rooms}

    def _team(self, team: str) -> _Team:
        ours = self._teams.setdefault(team, _Team())
        ours.expire(self._clock.now())
        return ours
