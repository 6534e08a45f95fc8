"""Listings in Redis. Each operation is one script, so no two replicas can race."""

from collections.abc import Sequence
from typing import Any

from moothall.clock import Clock
from moothall.errors import Internal
from moothall.state.redis_state import RedisState
from moothall_directory.storage.listing_store import (
    LISTING_SECONDS,
    MAX_LISTINGS,
    ROOM_CHARACTERS,
    ListingStore,
    room_taken,
    too_many,
)

_KEYS = ("records", "filed", "index", "ends")
"""A team's: each room's record, each room's index entries, the index, and when each runs out."""

_PRELUDE = f"""
local records, filed, index, ends = unpack(KEYS)
local now = tonumber(ARGV[1])

local function under(label, from, most)
  local keys = redis.call('ZRANGEBYLEX', index, from, '(' .. label .. '\\255', 'LIMIT', 0, most)
  for at, key in ipairs(keys) do keys[at] = key:sub(-{ROOM_CHARACTERS}) end
  return keys
end

local function remove(room)
  for key in (redis.call('HGET', filed, room) or ''):gmatch('%S+') do
    redis.call('ZREM', index, key)
  end
  redis.call('HDEL', records, room)
  redis.call('HDEL', filed, room)
  redis.call('ZREM', ends, room)
end

for _, room in ipairs(redis.call('ZRANGEBYSCORE', ends, '-inf', ARGV[1])) do remove(room) end
"""
_PUT = f"""
local room, record, owner = ARGV[2], ARGV[3], ARGV[4]
local before = redis.call('HGET', filed, room)
if before then
  if before:match('%S+') ~= owner .. room then return 'taken' end
  remove(room)
elseif #under(owner, '[' .. owner, -1) >= {MAX_LISTINGS} then
  return 'full'
end
local keys = {{}}
for at = 4, #ARGV do
  keys[#keys + 1] = ARGV[at] .. room
  redis.call('ZADD', index, 0, keys[#keys])
end
redis.call('HSET', records, room, record)
redis.call('HSET', filed, room, table.concat(keys, ' '))
redis.call('ZADD', ends, now + {LISTING_SECONDS}, room)
for _, key in ipairs(KEYS) do redis.call('EXPIRE', key, {LISTING_SECONDS}) end
return 'ok'
"""
_FIND = """
local rooms, characters, found, seen = tonumber(ARGV[2]), tonumber(ARGV[3]), {}, {}
for at = 4, #ARGV, 2 do
  for _, room in ipairs(under(ARGV[at], ARGV[at + 1], rooms)) do
    local record = not seen[room] and redis.call('HGET', records, room)
    if record then
      seen[room], found[#found + 1], characters = true, record, characters - #record
      if #found >= rooms or characters <= 0 then return found end
    end
  end
end
return found
"""
_DROP = """
for _, room in ipairs(under(ARGV[2], '[' .. ARGV[2], -1)) do remove(room) end
"""


class RedisListingStore(ListingStore):
    """The listing store that a directory's replicas share."""

    def __init__(self, redis: RedisState, clock: Clock) -> None:
        super().__init__(clock)
        self._redis = redis
        self._put, self._find, self._drop = (
            redis.client.register_script(_PRELUDE + body) for body in (_PUT, _FIND, _DROP)
        )

    async def put(self, team: str, room: str, record: str, labels: Sequence[str]) -> None:
        match await self._run(self._put, team, room, record, *labels):
            case "taken":
                raise room_taken()
            case "full":
                raise too_many()
            case None:
                raise _away()

    async def find(
        self, team: str, labels: Sequence[str], *, after: str = "", rooms: int, characters: int
    ) -> list[str]:
        ranges = [
            x for each in labels for x in (each, f"({after}" if after >= each else f"[{each}")
        ]
        found: list[str] | None = await self._run(self._find, team, rooms, characters, *ranges)
        if found is None:
            raise _away()
        return found

    async def drop(self, team: str, label: str) -> None:
        await self._run(self._drop, team, label)

    async def _run(self, script: Any, team: str, *arguments: str | int) -> Any:
        """Gives None while Redis is away."""
        keys = [f"moothall:listings:1:{{{team}}}:{name}" for name in _KEYS]
        return await self._redis.attempt(
            lambda: script(keys, [self._clock.now(), *arguments]), None
        )


def _away() -> Internal:
    return Internal(
        "The directory cannot reach Redis just now, so it lists no rooms. Try again shortly.",
        reason="redis_away",
    )
