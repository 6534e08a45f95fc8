"""What replicas share through Redis. A node carries on by itself while Redis is away."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import structlog
from limits import RateLimitItemPerMinute
from limits.aio.storage import RedisStorage
from limits.aio.strategies import SlidingWindowCounterRateLimiter
from redis import RedisError
from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import AuthenticationError, ResponseError

from moothall.checkpoint.rate_limits import LocalRateLimits
from moothall.checkpoint.revocations import LocalRevocations
from moothall.clock import Clock
from moothall.errors import Invalid, NotFound

T = TypeVar("T")

_SECONDS = 2
_REVOKED = "moothall:revoked"
_log = structlog.get_logger()


class RedisState:
    """A node's connection to Redis, and whether Redis answers."""

    def __init__(self, url: str) -> None:
        try:
            self.pool = BlockingConnectionPool.from_url(url, decode_responses=True)
            # The client times a write with `wait_for`, which on Python 3.11 can swallow the
            # cancellation that stops a node. Each use has its own time limit here.
            self.pool.connection_kwargs["socket_timeout"] = None
            # Only this looks at the address's options.
            self.pool.make_connection()  # type: ignore[no-untyped-call]
        except (ValueError, TypeError):
            # The address is not repeated, since it may hold a password.
            raise Invalid(
                "--redis must be an address such as redis://:PASSWORD@host:6379"
            ) from None
        self.client: Any = Redis(connection_pool=self.pool)
        self.up = True

    async def attempt(self, work: Callable[[], Awaitable[T]], otherwise: T) -> T:
        """After one failure nobody waits for Redis, until `probe` finds it back."""
        if self.up:
            try:
                async with asyncio.timeout(_SECONDS):
                    return await work()
            except (RedisError, OSError) as error:
                if self.up:
                    _log.warning("Redis is away", cause=repr(error))
                self.up = False
        return otherwise

    async def probe(self) -> None:
        if not self.up and await self._failure() is None:
            _log.info("Redis is back")
            self.up = True

    async def check(self, *, must_answer: bool) -> None:
        """A wrong password stops start-up. A Redis that is merely away need not."""
        error = await self._failure()
        if isinstance(error, AuthenticationError):
            raise Invalid("Redis refuses the password in --redis. Correct it.")
        if isinstance(error, ResponseError) and "DB index" in str(error):
            raise Invalid("Redis has no database with the number in --redis. Correct it.")
        if error and must_answer:
            raise NotFound("Redis does not answer. Check --redis.", reason="unreachable")

    async def close(self) -> None:
        await self.pool.disconnect()

    async def _failure(self) -> Exception | None:
        try:
            async with asyncio.timeout(_SECONDS):
                await self.pool.disconnect(inuse_connections=False)
                await self.client.ping()
        except (RedisError, OSError) as error:
            return error
        return None


class RedisRateLimits(LocalRateLimits):
    """Rate limits that replicas share. A call must also fit the node's own, which outlast Redis."""

    def __init__(self, redis: RedisState, service: str, clock: Clock) -> None:
        super().__init__(clock)
        self._redis = redis
        pool: Any = redis.pool
        storage = RedisStorage(
            "async+redis://",
            implementation="redispy",
            key_prefix=f"moothall:{service}:budget",
            connection_pool=pool,
        )
        self._limiter = SlidingWindowCounterRateLimiter(storage)

    async def allow(self, name: str, per_minute: int) -> bool:
        limit = RateLimitItemPerMinute(per_minute)
        return self.take(name, per_minute) and await self._redis.attempt(
            lambda: self._limiter.hit(limit, name), True
        )


class RedisRevocations(LocalRevocations):
    """Revocations that replicas share. Each node keeps a copy, for when Redis is away or empty."""

    def __init__(self, redis: RedisState, clock: Clock) -> None:
        super().__init__(clock)
        self._redis = redis

    async def add(self, name: str, until: float) -> None:
        await super().add(name, until)
        await self.sync()

    async def among(self, names: Sequence[str]) -> list[str]:
        scores: list[float | None] = await self._redis.attempt(
            lambda: self._redis.client.zmscore(_REVOKED, list(names)), []
        )
        if found := {name: until for name, until in zip(names, scores, strict=False) if until}:
            self.merge(found)
        return await super().among(names)

    async def sync(self) -> None:
        async def exchange() -> None:
            client = self._redis.client
            await client.zremrangebyscore(_REVOKED, "-inf", self._clock.now())
            theirs = dict(await client.zrange(_REVOKED, 0, -1, withscores=True))
            self.merge(theirs)
            if ours := {name: end for name, end in self.until.items() if name not in theirs}:
                await client.zadd(_REVOKED, ours)

        await self._redis.attempt(exchange, None)
