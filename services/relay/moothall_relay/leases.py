"""Which node has which room, and which nodes there are. Redis holds nothing else of a room."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from moothall.clock import Clock

if TYPE_CHECKING:
    from moothall.state.redis_state import RedisState

LEASE_SECONDS = 15
_NODES = "moothall:relay:nodes"

# A lease's stamp orders claims. A fresh one always wins, whatever the nodes' clocks say. A renewal
# loses only to a later claim, so it also puts back a lease that Redis has lost or never heard of.
_HOLD = """
local stamp, held = tonumber(ARGV[1]), tonumber(redis.call('HGET', KEYS[1], 'stamp') or 0)
if ARGV[4] == 'fresh' then stamp = math.max(stamp, held + 1) elseif held > stamp then return 0 end
redis.call('HSET', KEYS[1], 'stamp', string.format('%d', stamp), 'node', ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
return stamp
"""
_RELEASE = "if redis.call('HGET', KEYS[1], 'stamp') == ARGV[1] then redis.call('DEL', KEYS[1]) end"


def _key(room: str) -> str:
    return f"moothall:relay:room:{room}"


@dataclass(frozen=True)
class Lease:
    """A node's claim to a room. The one with the later stamp wins."""

    node: str
    stamp: int


class Leases:
    """Records in Redis which node has each room's host."""

    def __init__(self, redis: "RedisState", clock: Clock) -> None:
        self.node = ""
        """This node's address, once it is known."""
        self.others: list[str] = []
        """The other nodes, as they were when Redis last answered."""
        self._redis = redis
        self._client = redis.client
        self._clock = clock

    @property
    def reliable(self) -> bool:
        return self._redis.up

    async def claim(self, room: str) -> int:
        """The stamp of a new lease."""
        stamp = int(self._clock.now() * 1000)
        hold = (_HOLD, 1, _key(room), stamp, self.node, LEASE_SECONDS, "fresh")
        return await self._redis.attempt(lambda: self._client.eval(*hold), stamp)

    async def release(self, room: str, stamp: int) -> None:
        await self._redis.attempt(lambda: self._client.eval(_RELEASE, 1, _key(room), stamp), None)

    async def find(self, room: str) -> Lease | None:
        node, stamp = await self._redis.attempt(
            lambda: self._client.hmget(_key(room), "node", "stamp"), ("", 0)
        )
        return Lease(node, int(stamp)) if node else None

    async def renew(self, stamps: Mapping[str, int]) -> list[str]:
        """Keep this node's leases and presence. Gives the rooms that have been claimed since."""

        async def exchange() -> list[str]:
            now = self._clock.now()
            batch = self._client.pipeline(transaction=False)
            for room, stamp in stamps.items():
                batch.eval(_HOLD, 1, _key(room), stamp, self.node, LEASE_SECONDS, "renewal")
            batch.zadd(_NODES, {self.node: now + LEASE_SECONDS})
            batch.zremrangebyscore(_NODES, "-inf", now)
            batch.zrange(_NODES, 0, -1)
            *held, _, _, nodes = await batch.execute()
            self.others = [node for node in nodes if node != self.node]
            return [room for room, kept in zip(stamps, held, strict=True) if not kept]

        return await self._redis.attempt(exchange, [])
