"""The app's root: it runs a visit, and carries events and calls between the room and the screen."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NoReturn

from textual import events
from textual.app import App

from moothall.cancellation import race
from moothall.cli.prompt import Reply
from moothall.client import Room
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Denied, MoothallError
from moothall.link import link_warnings
from moothall.v1.events_pb2 import Event
from moothall_terminal.commands.command import Context
from moothall_terminal.commands.slash import Quit, handle_input, parse
from moothall_terminal.ui.app.keyboard import Keyboard
from moothall_terminal.ui.app.keys import KEYS
from moothall_terminal.ui.app.main_screen import MainScreen
from moothall_terminal.ui.app.pages import LinkPage, QuestionPage
from moothall_terminal.ui.app.threads.stage import Job
from moothall_terminal.ui.rendering.driver import TerminalDriver
from moothall_terminal.view import notices
from moothall_terminal.view.entries import Link, Table
from moothall_terminal.view.screen import RED

_TYPING_GAP_SECONDS = 3
_FINDING_PAUSE_SECONDS = 0.08
_HISTORY_PAUSE_SECONDS = 0.05
_STORING = ("No, ask me next time", "Yes, store it")

Visit = Callable[["RoomApp"], Awaitable[None]]
"""Gets into a room, calls `attend`, and cleans up."""


class RoomApp(App[None], inherit_bindings=False):
    """The full-screen client for one room."""

    TITLE = "Moothall"
    ENABLE_COMMAND_PALETTE = False

    def __init__(
        self, visit: Visit, *, owns_room: bool = False, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        super().__init__(driver_class=TerminalDriver)
        self.theme = "ansi-dark"
        self.owns_room = owns_room
        """Quitting closes the room."""
        self.failure: Exception | None = None
        self.farewell = ""
        self.main = MainScreen(clock, self.act)
        self._view = self.main.view
        self._keyboard = Keyboard(self.main, self)
        self._visit = visit
        self._visiting: asyncio.Task[None] | None = None
        self._clock = clock
        self._room: Room | None = None
        self._began_at = clock.now()
        self._signalled_at = -math.inf
        self._is_closing = False
        self._in_order = asyncio.Lock()
        self._undescribed = asyncio.Event()
        self._replaying = asyncio.Event()
        self._leaving = asyncio.Event()

    def get_default_screen(self) -> MainScreen:
        return self.main

    def on_load(self) -> None:
        # Textual asks for tasks that start at once, which the SDK is not written for.
        asyncio.get_running_loop().set_task_factory(None)

    def on_ready(self) -> None:
        self._visiting = asyncio.create_task(self._run_visit())
        self.run_worker(self.main.keep_painted())
        self.main.changed()

    async def on_unmount(self) -> None:
        await self.wind_up()

    async def wind_up(self) -> None:
        """However the app was stopped, the visit gets to clean up."""
        self._leaving.set()
        if self._visiting:
            await self._visiting

    async def on_event(self, event: events.Event) -> None:
        """Keys take one path, in order, and none goes by focus or by a binding."""
        if isinstance(event, events.Key):
            await self._keyboard.press(
                event.key, event.character or "" if event.is_printable else ""
            )
        elif isinstance(event, events.Paste):
            self._keyboard.paste(event.text)
        else:
            await super().on_event(event)
            return
        self.main.changed()

    def post_display_hook(self) -> None:
        if isinstance(self._driver, TerminalDriver):
            page = self.main.page
            self._driver.offer_for_selection(page.link if isinstance(page, LinkPage) else "")

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print each frame's variables, and one may hold a key.
        self.failure = error
        self.exit()

    async def ask(self, question: str, hidden: bool) -> Reply:
        """The last page stays up until the room opens, and swallows the rest of a paste."""
        from moothall_hostd.models.remote_model import PROVIDERS

        if not hidden:
            local = "For a local model, start with --model openai:NAME --base-url URL."
            return Reply(await self._answer(QuestionPage(question, list(PROVIDERS), local)))
        key = await self._answer(QuestionPage(question, remark="Guests never see it."))
        where = "It goes in a file that only you can read, as with `moothall login`."
        page = QuestionPage("Store this key for next time?", _STORING, where)
        return Reply(key, store=bool(key) and await self._answer(page) == _STORING[1])

    async def attend(self, room: Room, observe: Callable[[Event], None] = lambda _: None) -> None:
        """Until the room closes, or we are put out."""

        async def listen() -> None:
            async with aclosing(room.events(all_threads=True)) as news:
                async for event in news:
                    self.show(event)
                    observe(event)
            if self._view.me in self._view.teammates:
                self.farewell = notices.CLOSED_TO_TEAM
            elif self._view.me != "host":
                self.farewell = notices.CLOSED
            elif not self._is_closing:
                self.farewell = "Another client of yours closed the room."

        self._room = room
        try:
            asking = self.main.unproposed.keep_asking(room, self.main.changed)
            await race(listen(), self._keep_described(room), self._wait_out_history(), asking)
        except Denied as error:
            if error.reason != "no_seat":
                raise
        finally:
            self._room = None

    def show(self, event: Event) -> None:
        main, view = self.main, self._view
        cards, had_threads = len(view.cards), view.has_threads
        main.apply(event)
        kind = event.WhichOneof("body")
        is_history = bool(event.seq) and event.at.ToNanoseconds() / 1e9 < self._began_at
        if kind in ("room_joined", "connection_restored") or (
            kind == "role_changed" and event.role_changed.member_id == view.me
        ):
            self._undescribed.set()
        elif kind == "room_ready":
            ready = event.room_ready
            warnings = link_warnings(ready.link, ready.open_admission)
            is_new = self.owns_room and not view.me
            main.page = LinkPage(Link(notices.INVITATION, ready.link, warnings)) if is_new else None
        elif view.has_threads != had_threads:
            # A guest's typing goes to a thread of their own until they choose otherwise.
            view.starts_thread = view.has_threads and view.me != "host"
        elif kind == "prompt_queued" and event.actor == view.me and is_history:
            text = event.prompt_queued.text
            main.composer.remember(f"/{text}" if text.startswith("/") else text)
        if is_history:
            self._replaying.set()
            return
        if len(view.cards) > cards and view.may("approval.decide"):
            main.page = None
            self._ring("a card waits for your answer")
        elif kind == "proposal_opened" and view.may("proposal.decide"):
            self._ring("a proposal waits for your verdict")
        main.changed()

    def send(self, text: str, on_failure: Callable[[], None] | None = None) -> None:
        name = parse(text)[0]
        self._is_closing |= name == "/close"
        self._signalled_at = -math.inf

        async def handle(room: Context) -> None:
            # Words keep their order. A command, such as a card's answer, does not wait for them.
            async with self._in_order if name in ("", "/say", "/tell") else asyncio.Lock():
                if name == "/help":
                    self.main.add(Table(KEYS))
                await handle_input(room, text)

        self.act(handle, on_failure)

    def act(self, job: Job, on_failure: Callable[[], None] | None = None) -> None:
        """The job acts on the thread that is current now, whenever it comes to run."""
        room = Context(self._room, self._view, self.main) if self._room else None
        self._start(partial(self._run_job, job, room, on_failure))

    def find_files(self, query: str, found: Callable[[Sequence[str]], None]) -> None:
        async def find() -> None:
            await asyncio.sleep(_FINDING_PAUSE_SECONDS)
            with suppress(MoothallError):
                if self._room:
                    found((await self._room.call("file.find", query=query)).paths)
                    self.main.changed()

        self.workers.cancel_group(self, "files")
        self._start(find, "files")

    def signal_typing(self) -> None:
        async def signal(room: Room) -> None:
            with suppress(MoothallError):
                await room.call("presence.typing")

        is_due = self._clock.now() - self._signalled_at >= _TYPING_GAP_SECONDS
        if self._room and is_due and self._view.connected and self._view.may("presence.typing"):
            self._signalled_at = self._clock.now()
            self._start(partial(signal, self._room))

    def leave(self) -> None:
        self.main.hint = "Closing the room…" if self.owns_room else ""
        self._leaving.set()

    def _ring(self, why: str) -> None:
        self.bell()
        if isinstance(self._driver, TerminalDriver):
            self._driver.notify(f"Moothall: {why}")

    def _start(self, job: Callable[[], Any], group: str = "calls") -> None:
        """The app owns the task, and ends if it fails."""
        self.run_worker(job, group=group, description=group)

    async def _run_visit(self) -> None:
        visit = asyncio.ensure_future(self._visit(self))
        await race(asyncio.wait([visit]), self._leaving.wait())
        visit.cancel()
        await asyncio.wait([visit])
        error = None if visit.cancelled() else visit.exception()
        if isinstance(error, Exception):
            self.failure = self.failure or error
        ending = error.message if isinstance(error, MoothallError) else self.farewell
        if ending and self._view.me:
            # It stays up: what they were typing must not fall through to their shell.
            self.main.ending, self.main.page = ending, None
            self.main.cards.release_keys()
            self.main.stage.close()
            self.main.menu.offer(())
            self._view.cards.clear()
            self.main.changed()
            await self._leaving.wait()
        self.exit()

    async def _answer(self, page: QuestionPage) -> str:
        self.main.page = page
        self.main.changed()
        return await page.answer

    async def _run_job(
        self, job: Job, room: Context | None, on_failure: Callable[[], None] | None
    ) -> None:
        try:
            if room is None:
                raise Denied("You are no longer in the room, so that was not sent.")
            await job(room)
        except Quit:
            self.leave()
        except MoothallError as error:
            self.main.note(error.message, RED)
            if on_failure:
                on_failure()
        self.main.changed()

    async def _keep_described(self, room: Room) -> NoReturn:
        while True:
            await self._undescribed.wait()
            self._undescribed.clear()
            try:
                self._view.learn(await room.call("room.describe"))
            except MoothallError:
                # If the room has gone, its events say why.
                await asyncio.sleep(1)
                self._undescribed.set()
            self.main.changed()

    async def _wait_out_history(self) -> NoReturn:
        """Paint when it pauses, so that it loads fast and old cards do not flash by."""
        while True:
            await self._replaying.wait()
            self.main.is_catching_up = True
            while self._replaying.is_set():
                self._replaying.clear()
                await asyncio.sleep(_HISTORY_PAUSE_SECONDS)
            self.main.is_catching_up = False
            self.main.changed()
            # Nobody tells a client of those who came and went while it caught up.
            self._undescribed.set()
