"""Readers' turns. Time is virtual, so each gap is exact."""

import asyncio

from moothall_hostd.live.fair_queue import FairQueue
from simulation.network.timeline import Timeline


def starts(*members, leaver=None):
    """Who began at which millisecond, when each reads for five after getting the turn."""
    loop, turns, began = Timeline(), FairQueue(), []

    async def read(member):
        await turns.take(member)
        began.append((member, round(loop.time() * 1000)))
        loop._skipping.now += 0.005

    async def play():
        tasks = {asyncio.create_task(read(each)): each for each in members}
        for task, member in tasks.items():
            if member == leaver:
                loop.call_later(0.006, task.cancel)
        await asyncio.wait(tasks)

    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.run(play())
    return began


def test_a_gap_follows_all_the_work_of_a_turn_and_a_greedy_reader_goes_last():
    assert starts("a", "a", "b") == [("a", 0), ("b", 7), ("a", 14)]


def test_a_reader_who_gives_up_passes_the_turn_on():
    assert [member for member, _ in starts("a", "b", "c", leaver="b")] == ["a", "c"]
