"""What could finish the word before the cursor: a command, its argument, or a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from textual.strip import Strip

from moothall_terminal.commands.command import Command
from moothall_terminal.commands.slash import offered
from moothall_terminal.ui.rendering import rows
from moothall_terminal.ui.rendering.rows import CYAN, DIM, MARKED, PLAIN
from moothall_terminal.view.room_view import TYPED, RoomView

_FILE = re.compile(r"(?:^|\s)@(\S{0,200})\Z")
_ROWS = 6


@dataclass(frozen=True)
class Suggestion:
    """One row of the completion menu."""

    text: str
    """It replaces the word. If it is empty, this only explains."""
    label: str
    help: str = ""


def file_query(before: str) -> str | None:
    found = _FILE.search(before[-202:])
    return found[1] if found else None


def for_command(before: str, view: RoomView) -> list[Suggestion]:
    if not before.startswith("/") or "\n" in before:
        return []
    commands = offered(view)
    name, *words = before.lower().split(" ")
    if not words:
        names = sorted((x for x in commands if x.startswith(name)), key=lambda x: (x != name, x))
        return [Suggestion(x, commands[x].usage, commands[x].help) for x in names]
    if name not in commands:
        return []
    command = commands[name]
    slots, word = command.usage.split()[1:], words[-1]
    found = []
    if len(words) == 1 and slots[:1] == ["MEMBER"]:
        members = view.roles if "ban.lift" not in command.needs else view.names.keys() - view.roles
        for_people = command.needs in (("chat.post",), ("member.set_role",))
        starts = (word,) if view.could_be_teammate(word) else (word, TYPED + word)
        found = [
            Suggestion(member, view.who(member), view.roles.get(member, ""))
            for member in members
            if member != view.me and not (for_people and member in view.passes)
            if member.startswith(word) or view.names[member].lower().startswith(starts)
        ]
    elif len(words) == 1 + (slots[:1] == ["MEMBER"]):
        choices = {**_ids_for(command, view), **dict.fromkeys(command.words, "")}
        found = [Suggestion(x, x, about) for x, about in choices.items() if x.startswith(word)]
    return found or [Suggestion("", command.usage, command.help)]


def _ids_for(command: Command, view: RoomView) -> dict[str, str]:
    """The open threads or proposals that the command takes, each with its thread's title."""
    threads = view.open_threads()
    if any(operation.startswith("proposal.") for operation in command.needs):
        return {each.proposal_id: each.title for each in threads if each.proposal}
    return {each.id: each.title for each in threads if "THREAD" in command.usage}


class Menu:
    """The completion menu under the composer, and which suggestion is chosen."""

    def __init__(self) -> None:
        self.suggestions: Sequence[Suggestion] = ()
        self.is_steered = False
        self._place = 0

    @property
    def chosen(self) -> str:
        return self.suggestions[self._place].text if self.suggestions else ""

    def offer(self, suggestions: Sequence[Suggestion]) -> None:
        if suggestions != self.suggestions:
            self.suggestions, self._place, self.is_steered = suggestions, 0, False

    def move(self, by: int) -> None:
        self._place, self.is_steered = (self._place + by) % len(self.suggestions), True

    def draw(self, width: int) -> list[Strip]:
        first = max(min(self._place - _ROWS // 2, len(self.suggestions) - _ROWS), 0)
        drawn = []
        for place, each in enumerate(self.suggestions[first : first + _ROWS], first):
            is_chosen = place == self._place and bool(each.text)
            label = (f" {each.label:<22} ", CYAN + MARKED if is_chosen else CYAN)
            count = f"{place + 1}/{len(self.suggestions)}" * (len(self.suggestions) > _ROWS)
            about = (f" {each.help}", PLAIN if is_chosen else DIM)
            drawn.append(
                rows.apart([(" ", PLAIN), label, about], [(count * is_chosen, DIM)], width)
            )
        return drawn
