"""What a slash command is: one function with `@command`, whose docstring is its help."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from moothall.client import Room
from moothall.errors import Invalid
from moothall_terminal.view.entries import Entry, say
from moothall_terminal.view.room_view import TYPED, RoomView
from moothall_terminal.view.thread_view import ThreadView


class Output(Protocol):
    """Where a command's results go: line mode's transcript, or the app's screen."""

    def add(self, entry: Entry) -> None: ...

    def show_cards(self) -> None: ...

    def open_review(self, thread: ThreadView) -> bool:
        """Show the thread's open proposal on a screen of its own, if there can be one."""


class Context:
    """What a command works with: the room's operations, the view of it, and the output."""

    def __init__(self, room: Room, view: RoomView, output: Output) -> None:
        self.call = room.call
        self.view = view
        self.output = output
        # A command may wait its turn, and must still act where the person was when they sent it.
        self.thread, self.starts_thread = view.current, view.starts_thread

    def print(self, text: str, style: str = "") -> None:
        self.output.add(say("{}", text, style=style))

    def thread_id(self, word: str) -> str:
        """The thread that a typed word means. With no word it is the current one."""
        if not word and not self.thread.id:
            raise Invalid("Name a thread, as in t1. /threads lists them.")
        return word.lower() or self.thread.id

    def check_in_main(self, effect: str) -> None:
        """For a command that someone in another thread could take to be about that thread."""
        if self.thread.id:
            raise Invalid(f"{effect}, and you are in {self.thread.id}. /switch main first.")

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
        typed = {field: words} if field else {}
        await room.call(operation, fixed | typed)

    return Command(usage, help_text, (operation,), (), run)


def split(words: str) -> tuple[str, str]:
    """The first word, and the rest."""
    first, rest, *_ = *words.split(maxsplit=1), "", ""
    return first, rest
