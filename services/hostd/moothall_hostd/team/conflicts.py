"""Files that teammates' rooms have changed lately. They are only ever a warning."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Listing
from moothall_hostd.room.types import HOST, RECENT_SECONDS, seconds

_NAMED_ON_A_CARD = 3
MAX_NOTICES = 100
"""In half an hour. They are logged, and a directory can invent any number of teammates."""


@dataclass(frozen=True)
class _Change:
    owner: str
    room: str
    at: float


class Conflicts:
    """Remembers which files teammates' rooms changed lately, to warn of overlaps."""

    def __init__(self) -> None:
        self._theirs: dict[str, dict[str, _Change]] = {}
        """By path from the workspace, the latest of each owner's."""
        self._told: dict[tuple[str, str], float] = {}
        """When the host last heard of each owner and path."""
        self._notices: list[float] = []

    def learn(self, neighbours: Iterable[Listing], prefix: str, now: float) -> None:
        self._theirs = defaultdict(dict)
        for listing in neighbours:
            for change in listing.changes:
                if change.path.startswith(prefix):
                    seen = _Change(listing.owner, listing.room, min(seconds(change.at), now))
                    owners = self._theirs[change.path.removeprefix(prefix)]
                    if seen.at >= owners.get(seen.owner, seen).at:
                        owners[seen.owner] = seen

    def warnings(self, path: str, now: float) -> list[str]:
        """For the card of a write."""
        return [
            f"{each.owner}'s room changed this file {_ago(now - each.at)}."
            for each in self._recent(path, now)[:_NAMED_ON_A_CARD]
        ]

    def news(self, ours: Mapping[str, float], now: float) -> list[ev.Event]:
        """The overlaps that the host has not been told of in the past half hour."""
        self._told = {key: at for key, at in self._told.items() if at > now - RECENT_SECONDS}
        self._notices = [at for at in self._notices if at > now - RECENT_SECONDS]
        found: dict[tuple[str, str], list[str]] = defaultdict(list)
        for path in (path for path, at in ours.items() if at > now - RECENT_SECONDS):
            for each in self._recent(path, now):
                fits = len(self._notices) + len(found) < MAX_NOTICES
                if fits and (each.owner, path) not in self._told:
                    self._told[each.owner, path] = now
                    found[each.owner, each.room].append(path)
        self._notices += [now] * len(found)
        return [
            ev.Event(
                only_for=[HOST],
                conflict_noticed=ev.ConflictNoticed(owner=owner, room=room, paths=paths),
            )
            for (owner, room), paths in found.items()
        ]

    def _recent(self, path: str, now: float) -> list[_Change]:
        return [
            each for each in self._theirs.get(path, {}).values() if each.at > now - RECENT_SECONDS
        ]


def _ago(elapsed: float) -> str:
    return f"{elapsed // 60:.0f} min ago" if elapsed >= 60 else "just now"
