"""A card as it is shown, and its answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from moothall_terminal.view.entries import Entry, Notice
from moothall_terminal.view.screen import RED, YELLOW


@dataclass(frozen=True)
class Answer:
    """One of the answers that a card offers."""

    key: str
    label: str
    command: str
    """The slash command that gives it. ID becomes the card's id, so it cannot land on another."""
    effect: str
    takes_reason: bool = False


@dataclass(eq=False, slots=True)
class Card(Entry):
    """A question for the host, as one member sees it."""

    heading: str
    text: str
    """Someone else's, to be shown whole."""
    source: Notice
    """Whom it comes from."""
    answers: Sequence[Answer]
    """A plain yes, a plain no, and then the rest. Someone who only watches has none."""
    facts: Sequence[str] = ()
    reason: str = ""
    warnings: Sequence[str] = ()
    path: str = ""
    is_tainted: bool = False
    is_diff: bool = False
    is_red: bool = False
    is_remark: bool = False
    """A yes is not a yes to the text, so line mode may leave out its middle."""
    id: str = field(init=False)
    noun: str = field(init=False)
    expires_at: int = field(init=False)
    thread_id: str = field(init=False)

    @property
    def title(self) -> str:
        return f"{self.id}{self.thread_id and f' in {self.thread_id}'}: {self.heading}"

    def styled_facts(self) -> list[tuple[str, str]]:
        lead = ("TAINTED." if self.is_tainted else "", self.reason, self.size(), self.source.text)
        first = (" ".join(filter(None, lead)), RED if self.is_tainted else YELLOW)
        return [first, *((fact, YELLOW) for fact in self.facts)]

    def size(self) -> str:
        if self.is_remark:
            return ""
        if (lines := self.text.count("\n") + 1) > 10:
            return f"All {lines:,} lines count."
        return f"All {len(self.text):,} characters count." if len(self.text) > 400 else ""


def yes_and_no(label: str, effect: str, *, reason: bool = False) -> list[Answer]:
    no = Answer("n", "refuse", "/no ID", "refuses", reason)
    return [Answer("y", label, "/yes ID", effect), no]
