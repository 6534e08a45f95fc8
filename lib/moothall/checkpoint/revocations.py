"""Tokens that were ended early."""

from collections.abc import Mapping, Sequence

from moothall.clock import Clock


class LocalRevocations:
    """One node's revocations. Each is kept only until its tokens would have expired anyway.

    A name is a token's id, or a subject to revoke all of their tokens.
    """

    def __init__(self, clock: Clock) -> None:
        self.until: dict[str, float] = {}
        self._clock = clock

    def merge(self, more: Mapping[str, float]) -> None:
        now = self._clock.now()
        self.until = {name: end for name, end in {**self.until, **more}.items() if end > now}

    async def add(self, name: str, until: float) -> None:
        self.merge({name: until})

    async def among(self, names: Sequence[str]) -> list[str]:
        """Which of the names are revoked."""
        return [name for name in names if name in self.until]

    async def sync(self) -> None:
        """Exchange revocations with the other nodes, if there are any."""
