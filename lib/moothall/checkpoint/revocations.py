"""Tokens that were ended early."""

from collections.abc import Sequence
from typing import Protocol

from moothall.clock import Clock


class Revocations(Protocol):
    """A name is a token's id, or a subject to revoke all of their tokens."""

    async def add(self, name: str, until: float) -> None: ...

    async def among(self, names: Sequence[str]) -> list[str]:
        """Those of the names that are revoked."""


class LocalRevocations:
    """One node's revocations. Each is kept only until its tokens would have expired anyway."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._until: dict[str, float] = {}

    async def add(self, name: str, until: float) -> None:
        now = self._clock.now()
        self._until = {each: end for each, end in self._until.items() if end > now} | {name: until}

    async def among(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self._until]
