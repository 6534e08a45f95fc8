"""An event loop on which time is virtual and nothing depends on chance, and machines on it."""

import asyncio
import contextvars
import itertools
import selectors
from concurrent.futures import Executor, Future

from moothall.clock import Clock

HERE = contextvars.ContextVar("machine", default=None)
_EPOCH = 1_800_000_000


class _Skipping(selectors.SelectSelector):
    """Where a loop would wait, this moves the time on."""

    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return []


class _Task(asyncio.Task):
    """asyncio keeps tasks in sets, whose order would otherwise follow their addresses."""

    def __init__(self, job, number, **options):
        self._number = number
        super().__init__(job, **options)

    def __hash__(self):
        return self._number


class AtOnce(Executor):
    """In place of a thread, which no seed controls."""

    def __init__(self, *_):
        pass

    def submit(self, job, /, *arguments):
        done = Future()
        try:
            done.set_result(job(*arguments))
        except Exception as error:
            done.set_exception(error)
        return done


class Timeline(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = _Skipping()
        self._numbers = itertools.count()
        super().__init__(self._skipping)
        self.set_task_factory(self._new_task)

    def time(self):
        return self._skipping.now

    def run_in_executor(self, executor, job, *arguments):
        return asyncio.wrap_future(AtOnce().submit(job, *arguments), loop=self)

    def call_soon_threadsafe(self, callback, *arguments, context=None):
        return self.call_soon(callback, *arguments, context=context)

    def _new_task(self, loop, job, context=None, **options):
        task = _Task(job, next(self._numbers), loop=loop, context=context, **options)
        if machine := context.get(HERE) if context is not None else HERE.get():
            machine.tasks[task] = None
            task.add_done_callback(machine.forget)
        return task


class VirtualClock(Clock):
    def now(self):
        return _EPOCH + asyncio.get_running_loop().time()


class Machine:
    """One life of one process. It owns every task that it starts, however indirectly."""

    def __init__(self, name):
        self.name = name
        self.alive = True
        self.tasks = {}

    def start(self, job):
        context = contextvars.Context()
        context.run(HERE.set, self)
        return asyncio.get_running_loop().create_task(job, context=context)

    def forget(self, task):
        del self.tasks[task]
        if not self.alive and not task.cancelled():
            task.exception()

    def kill(self):
        """No task takes another ordinary step. What they do as they unwind reaches nobody."""
        self.alive = False
        for task in self.tasks:
            task.cancel()
