"""The terminal app under Textual's pilot, seated in a real room."""

import asyncio
from contextlib import suppress

from textual import events

from moothall_terminal.ui.app.card_panel import SETTLING_SECONDS
from moothall_terminal.ui.app.room_app import RoomApp
from support.rooms import PATIENCE


class Watched:
    """Goes before an app's class."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.drew = asyncio.Event()
        self.left = asyncio.Event()
        self.bells = 0

    def post_display_hook(self):
        self.drew.set()

    def exit(self, *result):
        self.left.set()
        super().exit(*result)

    def bell(self):
        self.bells += 1


class _Room(Watched, RoomApp):
    pass


class Person:
    """Presses keys and reads the screen."""

    def __init__(self, visit, clock, kind=_Room, **options):
        self.app = kind(visit, clock=clock, **options)
        self._clock = clock

    async def start(self, stack, size):
        ready, done = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def run():
            # Textual must be entered and left in one task.
            async with self.app.run_test(size=size) as pilot:
                ready.set_result(pilot)
                await done.wait()

        async def stop():
            done.set()
            await task
            assert self.app.failure is None or hasattr(self.app.failure, "reason")

        task = asyncio.create_task(run())
        stack.push_async_callback(stop)
        self.pilot = await ready
        return self

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def rows(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def screen(self):
        return "\n".join(self.rows)

    @property
    def draft(self):
        return self.app.main.composer.text

    def style_of(self, text):
        return next(each.style for strip in self.strips for each in strip if text in each.text)

    async def until(self, condition):
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while not condition():
                    self.app.drew.clear()
                    await self.app.drew.wait()
        if self.app.failure and not hasattr(self.app.failure, "reason"):
            raise self.app.failure
        assert condition(), self.screen

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def no_longer_sees(self, text):
        await self.until(lambda: text not in self.screen)

    async def press(self, *keys):
        """In one burst, as a fast typist's keys come over a slow line."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.settle()

    async def type(self, text):
        await self.press(*({"\n": "enter", "\t": "tab"}.get(each, each) for each in text))

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.settle()

    async def settle(self):
        """Until the keys are taken, their calls are answered and the screen shows it."""
        taken = asyncio.Event()
        self.app.call_later(taken.set)
        await taken.wait()
        calls = [each for each in self.app.workers if each.group == "calls"]
        await asyncio.gather(*(each.wait() for each in calls))
        if isinstance(self.app, RoomApp):
            self.app.call_later(self.app.main.paint)
        await self.pilot.pause(0)

    async def answer(self, card, key):
        await self.sees(f"type /yes {card}")
        self._clock.advance(2 * SETTLING_SECONDS)
        await self.press("shift+tab", key, "enter")

    async def leaves_by(self, *keys):
        assert not self.app.left.is_set()
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await asyncio.wait_for(self.app.left.wait(), PATIENCE)
