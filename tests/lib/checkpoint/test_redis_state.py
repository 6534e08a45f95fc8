import asyncio

import pytest

from moothall.state.redis_state import RedisState
from support.rooms import PATIENCE


@pytest.mark.needs("redis-server")
@pytest.mark.parametrize("options", ["", "?socket_timeout=5"])
async def test_a_stop_is_not_lost_at_any_step_of_a_call_to_redis(options, start_redis, stack):
    redis = RedisState((await start_redis()).url + options)
    stack.push_async_callback(redis.close)

    async def chore(connected):
        assert await redis.attempt(redis.client.ping, False)
        connected.set()
        await redis.attempt(redis.client.ping, False)
        await asyncio.Event().wait()

    for steps in range(8):
        connected = asyncio.Event()
        task = asyncio.create_task(chore(connected))
        await connected.wait()
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE)
        assert task.cancelled()
