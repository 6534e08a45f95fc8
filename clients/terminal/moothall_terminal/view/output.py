"""What a slash command can show, in line mode and in the app."""

from collections.abc import Sequence
from typing import Protocol


class Output(Protocol):
    """Where a command's results go."""

    def note(self, text: str, style: str = ...) -> None: ...

    def table(self, rows: Sequence[tuple[str, str]]) -> None: ...

    def link(self, about: str, link: str, warnings: Sequence[str]) -> None: ...

    def show_cards(self) -> None: ...

    def diff(self, heading: str, text: str) -> None: ...
