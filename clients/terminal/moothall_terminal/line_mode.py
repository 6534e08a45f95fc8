"""Line mode: what is typed is a prompt, unless it starts with a slash."""

from moothall.client import Room
from moothall.errors import MoothallError, NotFound
from moothall.v1.events_pb2 import Event
from moothall_terminal.screen import Screen
from moothall_terminal.slash import COMMANDS, Slash
from moothall_terminal.transcript import Transcript


class LineMode:
    def __init__(self) -> None:
        self._screen = Screen()
        self.transcript = Transcript(self._screen)

    def show(self, event: Event) -> None:
        self.transcript.show(event)

    async def obey(self, room: Room, line: bytes) -> bool:
        self._screen.typed()
        text = line.decode("utf-8-sig", errors="replace").strip()
        word, _, rest = text.partition(" ")
        slash = Slash(room, self.transcript, self._screen)
        has_cards = self.transcript.answers_cards and bool(self.transcript.cards)
        try:
            if word.lower() == "/quit":
                return False
            if word.startswith("/") and not word.startswith("//"):
                if word.lower() not in COMMANDS:
                    raise NotFound(
                        f"There is no {word[:40]}. See /help, or start a prompt with //."
                    )
                await COMMANDS[word.lower()].run(slash, rest.strip())
            elif text.lower() in ("y", "yes", "n", "no") and has_cards:
                raise slash.which_card()
            elif text:
                await room.call("prompt.submit", text=text.removeprefix("/"))
        except MoothallError as error:
            self.transcript.error(error.type, error.message)
        return True
