"""The team's rooms, live: it asks the directory every few seconds, and takes the keys."""

import asyncio
from typing import NoReturn

from textual import events
from textual.app import App, ComposeResult

from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import MoothallError
from moothall.team.device import Device
from moothall.v1.team_pb2 import Listing
from moothall_terminal.ui.lobby.room_list import RoomList
from moothall_terminal.ui.rendering.driver import TerminalDriver
from moothall_terminal.ui.rendering.pane import Pane
from moothall_terminal.view.listings import OUT_OF_TEAM

POLL_SECONDS = 3
SLOW_SECONDS = 10
_FAR = 10**9


class Lobby(App[Listing | None], inherit_bindings=False):
    """The full-screen list from which a teammate picks a room."""

    TITLE = "Moothall"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    CSS = "Screen { overflow: hidden; } Pane { height: 100%; }"

    def __init__(self, device: Device, room_list: RoomList, clock: Clock = SYSTEM_CLOCK) -> None:
        super().__init__(driver_class=TerminalDriver)
        self.theme = "ansi-dark"
        self.room_list = room_list
        self.failure: Exception | None = None
        self._device = device
        self._clock = clock
        self._pane = Pane("room_list", grows=False)

    async def choose(self) -> Listing | None:
        """None if the person quits."""
        chosen = await self.run_async()
        if self.failure:
            raise self.failure
        return chosen

    def compose(self) -> ComposeResult:
        yield self._pane

    def on_load(self) -> None:
        # Textual asks for tasks that start at once, which the SDK is not written for.
        asyncio.get_running_loop().set_task_factory(None)

    def on_ready(self) -> None:
        self.run_worker(self._keep_listed())
        self._paint()

    def on_resize(self) -> None:
        self.call_later(self._paint)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key):
            self._press(event.key, event.character or "" if event.is_printable else "")
        elif isinstance(event, events.Paste):
            self.room_list.narrow(self.room_list.filter + " ".join(event.text.split()))
        elif isinstance(event, events.MouseScrollUp | events.MouseScrollDown):
            self.room_list.move(-1 if isinstance(event, events.MouseScrollUp) else 1)
        else:
            await super().on_event(event)
            return
        self._paint()

    def _handle_exception(self, error: Exception) -> None:
        # Textual would print each frame's variables, and one may hold a token.
        self.failure = getattr(error, "error", error)
        self.exit()

    def _press(self, key: str, character: str) -> None:
        room_list = self.room_list
        room_list.problem = ""
        steps = {"up": -1, "down": 1, "home": -_FAR, "end": _FAR}
        steps |= {"pageup": -room_list.page, "pagedown": room_list.page}
        if key in ("ctrl+c", "ctrl+d", "ctrl+q") or (key == "escape" and not room_list.filter):
            self.exit()
        elif key == "enter" and room_list.chosen:
            self.exit(room_list.chosen)
        elif key in steps:
            room_list.move(steps[key])
        elif key in ("escape", "ctrl+u", "backspace"):
            room_list.narrow(room_list.filter[:-1] if key == "backspace" else "")
        elif character:
            room_list.narrow(room_list.filter + character)

    def _paint(self) -> None:
        self._pane.show(self.room_list.draw(*self.size, self._clock.now()))

    def _away(self, why: str) -> None:
        self.room_list.away = why
        self._paint()

    async def _keep_listed(self) -> NoReturn:
        clock = self._clock
        while True:
            began = clock.now()
            slow = clock.call_later(SLOW_SECONDS, lambda: self._away("The directory is slow."))
            try:
                await self._device.renew_if_due()
                self.room_list.update(await self._device.listings(), clock.now())
                self._paint()
            except MoothallError as error:
                if error.reason in OUT_OF_TEAM:
                    raise
                is_away = error.reason == "unreachable"
                self._away("The directory does not answer." if is_away else error.message)
            finally:
                slow.cancel()
            # A long list is read less often, so that it never takes most of anyone's time.
            await clock.sleep(min(max(POLL_SECONDS, 4 * (clock.now() - began)), SLOW_SECONDS))
