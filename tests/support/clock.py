import asyncio
import time

from moothall.clock import Clock


class _Timer:
    def __init__(self, due, callback, timers):
        self.due, self.callback, self._timers = due, callback, timers

    def cancel(self):
        if self in self._timers:
            self._timers.remove(self)


class ManualClock(Clock):
    """Stands still until a test moves it."""

    def __init__(self):
        self._now = float(int(time.time()))
        self._timers = []
        self._set = asyncio.Event()

    def now(self):
        return self._now

    def call_later(self, seconds, callback):
        self._timers.append(_Timer(self._now + seconds, callback, self._timers))
        self._set.set()
        return self._timers[-1]

    def advance(self, seconds):
        self._now += seconds
        while due := [timer for timer in self._timers if timer.due <= self._now]:
            timer = min(due, key=lambda each: each.due)
            timer.cancel()
            timer.callback()

    def jump(self, seconds):
        """As when the machine sleeps: the date moves, and timers stand still."""
        self._now += seconds
        for timer in self._timers:
            timer.due += seconds

    async def pass_wait(self, seconds, waiters=1):
        """Wait until so many wait for just so long, and then let that time pass."""
        while sum(timer.due == self._now + seconds for timer in self._timers) < waiters:
            self._set.clear()
            await self._set.wait()
        self.advance(seconds)
