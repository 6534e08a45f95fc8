"""Starts each queued prompt when its turn comes."""

import asyncio
from typing import NoReturn

from moothall.cancellation import race
from moothall.errors import MoothallError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.models.switch import ModelSwitch
from moothall_hostd.room.threads import runs, turns
from moothall_hostd.runtime.runner import Runner
from moothall_hostd.runtime.tool_calls import ToolCalls


async def run_prompts(room: LiveRoom, models: ModelSwitch, calls: ToolCalls) -> None:
    """It ends only if the room does."""
    await models.current.model.warm()
    await race(_run_main_thread(room, models, calls), _run_other_threads(room, models, calls))


async def _run_main_thread(room: LiveRoom, models: ModelSwitch, calls: ToolCalls) -> NoReturn:
    while True:
        async with calls.recorder.workspace_lock:
            if room.commit(runs.start_next(room.state.main)) and (context := room.running()):
                await Runner(room, models, calls, context).run()
                continue
        await room.next_event(lambda event: bool(event.seq))


async def _run_other_threads(room: LiveRoom, models: ModelSwitch, calls: ToolCalls) -> None:
    latest: dict[str, asyncio.Task[None]] = {}

    async def run(runner: Runner, thread_id: str, before: asyncio.Task[None] | None) -> None:
        # A run that was aborted has ended for the room, but may still be stopping its command.
        if before:
            await before
        await runner.run()
        if latest[thread_id] is asyncio.current_task():
            del latest[thread_id]

    try:
        async with asyncio.TaskGroup() as tasks:
            while True:
                while thread := turns.next_thread(room.state):
                    room.commit(runs.start_next(thread))
                    context = room.running(thread.id)
                    assert context
                    runner, before = Runner(room, models, calls, context), latest.get(thread.id)
                    latest[thread.id] = tasks.create_task(run(runner, thread.id, before))
                await room.next_event(lambda event: bool(event.seq))
    except* MoothallError as failures:
        raise failures.exceptions[0] from None
