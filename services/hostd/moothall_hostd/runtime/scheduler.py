"""Starts each queued prompt when its turn comes."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from moothall.cancellation import race
from moothall.errors import MoothallError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.models.switch import ModelSwitch
from moothall_hostd.room.threads import runs, turns
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.runtime.runner import Runner
from moothall_hostd.runtime.spending_gate import SpendingGate
from moothall_hostd.runtime.tool_calls import ToolCalls

_MakeRunner = Callable[[RunContext], Runner]


async def run_prompts(room: LiveRoom, models: ModelSwitch, calls: ToolCalls) -> None:
    """It ends only if the room does."""
    await models.current.model.warm()
    runner_for = partial(Runner, room, models, calls, SpendingGate(room))
    await race(_run_main_thread(room, runner_for, calls), _run_other_threads(room, runner_for))


async def _run_main_thread(room: LiveRoom, runner_for: _MakeRunner, calls: ToolCalls) -> NoReturn:
    while True:
        async with calls.recorder.workspace_lock:
            started = room.commit(runs.start_next(room.state, room.state.main))
            if started and (context := room.running()):
                await runner_for(context).run()
                continue
        await room.next_event(lambda event: bool(event.seq))


async def _run_other_threads(room: LiveRoom, runner_for: _MakeRunner) -> None:
    latest: dict[str, asyncio.Task[None]] = {}

    async def run(runner: Runner, thread_id: str, before: asyncio.Task[None] | None) -> None:
        # A run that was aborted has ended for the room, but may still be stopping its command.
        if before:
            await before
        await runner.run()
        if latest[thread_id] is asyncio.current_task():
            del latest[thread_id]

    def start_turns(tasks: asyncio.TaskGroup) -> None:
        while thread := turns.next_thread(room.state):
            room.commit(runs.start_next(room.state, thread))
            context = room.running(thread.id)
            assert context
            runner, before = runner_for(context), latest.get(thread.id)
            latest[thread.id] = tasks.create_task(run(runner, thread.id, before))

    try:
        async with asyncio.TaskGroup() as tasks:
            while True:
                start_turns(tasks)
                await room.next_event(lambda event: bool(event.seq))
    except* MoothallError as failures:
        raise failures.exceptions[0] from None
