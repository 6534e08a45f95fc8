"""The two frontends that work line by line: text for a person, and JSON for a program."""

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import aclosing, suppress

from moothall.cancellation import forever, race
from moothall.cli import prompt, stdin
from moothall.cli.prompt import Reply
from moothall.cli.text import write_line
from moothall.client import Room
from moothall.errors import Denied, MoothallError
from moothall.transport.envelope import Envelope, error_json, event_json, output_json
from moothall.v1.events_pb2 import Event
from moothall_terminal.commands.agents import without_token
from moothall_terminal.commands.command import Context
from moothall_terminal.commands.slash import Quit, handle_input
from moothall_terminal.view.screen import Screen
from moothall_terminal.view.transcript import Transcript


class LineFrontend(ABC):
    """Shows a room's events on standard output, and acts on each line of standard input."""

    def __init__(self, *, all_threads: bool = False) -> None:
        self._all_threads = all_threads

    @abstractmethod
    def show(self, event: Event) -> None: ...

    @abstractmethod
    async def handle_input(self, room: Room, line: bytes) -> bool:
        """Act on a line of input, and say whether to go on."""

    async def ask(self, question: str, hidden: bool) -> Reply:
        return Reply()

    async def attend(self, room: Room, observe: Callable[[Event], None] = lambda _: None) -> None:
        """Until the input ends or the room closes. With no input at all, it only watches."""
        busy, greeted = asyncio.Lock(), asyncio.Event()

        async def listen() -> None:
            try:
                async with aclosing(room.events(all_threads=self._all_threads)) as events:
                    async for event in events:
                        self.show(event)
                        observe(event)
                        if event.HasField("room_joined"):
                            greeted.set()
            except Denied as error:
                if error.reason != "no_seat":
                    raise
            # The call that closed the room, or left it, still gets its reply.
            await busy.acquire()

        async def speak() -> None:
            await (forever() if stdin.is_absent() else greeted.wait())
            async with aclosing(stdin.lines()) as lines:
                async for line in lines:
                    async with busy:
                        if not await self.handle_input(room, line):
                            return

        await race(listen(), speak())


class JsonMode(LineFrontend):
    """`--json`, the client for a program: one JSON line for each call, reply and event."""

    def show(self, event: Event) -> None:
        write_line(event_json(event))

    async def handle_input(self, room: Room, line: bytes) -> bool:
        if line.strip():
            envelope = Envelope({})
            try:
                envelope = Envelope.parse(line)
                write_line(output_json(envelope.id, await room.call(*envelope.call())))
            except MoothallError as error:
                write_line(error_json(envelope.id, error))
        return True


class LineMode(LineFrontend):
    """The client for a pipe or a plain terminal: it prints the room, and reads typed lines."""

    def __init__(self) -> None:
        super().__init__(all_threads=True)
        self._screen = Screen()
        self.transcript = Transcript(self._screen)

    async def meet(self, room: Room) -> None:
        # If the room has gone, its events say why.
        with suppress(MoothallError):
            self.transcript.view.learn(await room.call("room.describe"))

    async def attend(self, room: Room, observe: Callable[[Event], None] = lambda _: None) -> None:
        await self.meet(room)
        await super().attend(room, observe)

    async def ask(self, question: str, hidden: bool) -> Reply:
        is_attended = os.isatty(0) and os.isatty(2)
        return Reply(await prompt.ask(question, hidden=hidden) if is_attended else "")

    def show(self, event: Event) -> None:
        self.transcript.show(event)

    async def handle_input(self, room: Room, line: bytes) -> bool:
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
