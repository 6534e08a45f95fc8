"""What a slash command is: one function with `@command`, whose docstring is its help."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from moothall.client import Room
from moothall.errors import Invalid
from moothall_terminal.view.entries import Entry, say
from moothall_terminal.view.room_view import TYPED, RoomView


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

    def member_id(self, word: str) -> str:
        """Whom a typed word means: an id as it is, and otherwise the latest member of that name."""
        names = self.view.names
        if not word:
            raise Invalid("Name a member, by id or by name. /who lists them.")
        if word in names:
            return word
        if not self._is_named(word) and self._is_named(TYPED + word):
            # A guest who typed a teammate's name must not get what was meant for the teammate.
            if self.view.could_be_teammate(word):
                raise Invalid(f"{word} could be a teammate or {TYPED}{word}. Use an id from /who.")
            word = TYPED + word
        if any(name.casefold().startswith(f"{word.casefold()} ") for name in names.values()):
            raise Invalid(f"{word} may be the start of a longer name. Use an id from /who.")
        return next((n for n in reversed(names) if names[n].casefold() == word.casefold()), word)

    def _is_named(self, word: str) -> bool:
        """Whether it is a member's name, or the first words of one."""
        start = f"{word.casefold()} "
        return any(f"{name.casefold()} ".startswith(start) for name in self.view.names.values())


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
            words = room.member_id(words)
        typed = {field: words.lower() if field == "run_id" else words} if field else {}
        await room.call(operation, fixed | typed)

    return Command(usage, help_text, (operation,), (), run)


def split(words: str) -> tuple[str, str]:
    """The first word, and the rest."""
    first, rest, *_ = *words.split(maxsplit=1), "", ""
    return first, rest
