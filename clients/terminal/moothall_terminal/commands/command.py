"""What a slash command is: one function with `@command`, whose docstring is its help."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from moothall.client import Room
from moothall_terminal.commands.member_names import member_id
from moothall_terminal.view.entries import Entry, say
from moothall_terminal.view.room_view import RoomView


class Output(Protocol):
    """Where a command's results go: line mode's transcript, or the app's screen."""

    def add(self, entry: Entry) -> None: ...

    def show_cards(self) -> None: ...


class Context:
    """What a command works with: the room's operations, the view of it, and the output."""

    def __init__(self, room: Room, view: RoomView, output: Output) -> None:
        self.call = room.call
        self.view = view
        self.output = output

    def print(self, text: str, style: str = "") -> None:
        self.output.add(say("{}", text, style=style))


_Run = Callable[[Context, str], Awaitable[None]]


@dataclass(frozen=True)
class Command:
    """A slash command, with what help and completion say of it."""

    usage: str
    help: str
    needs: tuple[str, ...]
    """Help and completion offer it to those whom the room allows all of these operations."""
    words: tuple[str, ...]
    """What completion offers for its last argument. A MEMBER in `usage` is completed too."""
    run: _Run


def command(usage: str, *needs: str, words: Sequence[str] = ()) -> Callable[[_Run], Command]:
    return lambda run: Command(usage, run.__doc__ or "", needs, tuple(words), run)


def calling(usage: str, operation: str, field: str, help_text: str, **fixed: object) -> Command:
    """A command that only calls an operation. What is typed after it goes in `field`, if any."""

    async def run(room: Context, words: str) -> None:
        if field == "member_id":
            words = member_id(room.view, words)
        typed = {field: words.lower() if field == "run_id" else words} if field else {}
        await room.call(operation, fixed | typed)

    return Command(usage, help_text, (operation,), (), run)


def split(words: str) -> tuple[str, str]:
    """The first word, and the rest."""
    first, rest, *_ = *words.split(maxsplit=1), "", ""
    return first, rest
