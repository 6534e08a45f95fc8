"""Limits on how often a caller may call, and on how much they may have open at once."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from moothall.clock import Clock
from moothall.errors import Restricted

_MAX_CALLERS = 100_000


@dataclass(frozen=True)
class Rates:
    """How many calls a minute each kind of caller may make."""

    address: int = 600
    """For callers with no valid token."""
    identity: int = 1200
    by_role: Mapping[str, int] = field(default_factory=dict)
    """In place of `identity`."""
    always_by_address: bool = False
    """Where anyone can make a valid token, its calls count against the address too."""
    audited_refusals: int = 120
    """Per caller. Further refusals are only counted, so that a flood cannot fill the disk."""


class Bucket:
    """A token bucket: `burst` at once, refilled at `per_second`."""

    __slots__ = ("_at", "_burst", "_level", "_per_second")

    def __init__(self, burst: float, per_second: float) -> None:
        self._level = self._burst = burst
        self._per_second = per_second
        self._at = 0.0

    def take(self, cost: float, now: float) -> bool:
        refill = max(now - self._at, 0) * self._per_second
        self._level, self._at = min(self._burst, self._level + refill), now
        if cost > self._level:
            return False
        self._level -= cost
        return True

    def is_full(self, now: float) -> bool:
        return self._level + (now - self._at) * self._per_second >= self._burst


class LocalRateLimits:
    """One node's rate limits, as a token bucket for each name. Unused buckets are dropped."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._buckets: OrderedDict[str, Bucket] = OrderedDict()

    async def allow(self, name: str, per_minute: int) -> bool:
        """Count one call against the named limit, and say whether it fits."""
        return self.take(name, per_minute)

    def take(self, name: str, per_minute: int) -> bool:
        buckets, now = self._buckets, self._clock.now()
        if name not in buckets:
            while buckets and (
                len(buckets) >= _MAX_CALLERS or next(iter(buckets.values())).is_full(now)
            ):
                buckets.popitem(last=False)
            buckets[name] = Bucket(per_minute, per_minute / 60)
        buckets.move_to_end(name)
        return buckets[name].take(1, now)


@contextmanager
def counted(counts: Counter[str], name: str, limit: float, refusal: str) -> Iterator[None]:
    """Count one more for `name` during the block. At the limit, refuse with that message."""
    if counts[name] >= limit:
        raise Restricted(refusal, reason="too_many")
    counts[name] += 1
    try:
        yield
    finally:
        counts[name] -= 1
        if not counts[name]:
            del counts[name]
