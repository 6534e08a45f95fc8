"""Line mode: events as lines out, and prompts and slash commands as lines in."""

from contextlib import suppress

from moothall.client import Room
from moothall.errors import MoothallError
from moothall.v1.events_pb2 import Event
from moothall_terminal.commands.agents import without_token
from moothall_terminal.commands.command import Context
from moothall_terminal.commands.slash import Quit, handle_input
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript


class LineMode:
    """The client for a pipe or a plain terminal: it prints the room, and reads typed lines."""

    def __init__(self) -> None:
        self._screen = Screen()
        self.transcript = Transcript(self._screen)

    async def meet(self, room: Room) -> None:
        # If the room has gone, its events say why.
        with suppress(MoothallError):
            self.transcript.view.learn(await room.call("room.describe"))

    def show(self, event: Event) -> None:
        self.transcript.show(event)

    async def handle_input(self, room: Room, line: bytes) -> bool:
        """Act on a line of input, and say whether to go on."""
        self._screen.typed()
        text = line.decode("utf-8-sig", errors="replace")
        if (safe := without_token(text)) != text:
            self._screen.retype(text.rstrip("\r\n"), f"{safe}[hidden]")
        try:
            await handle_input(Context(room, self.transcript.view, self.transcript), text)
        except Quit:
            return False
        except MoothallError as error:
            self.transcript.error(error.type, error.message)
        return True
