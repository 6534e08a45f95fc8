"""What the model is shown of a conversation."""

from dataclasses import dataclass, field
from typing import Literal

from moothall.v1 import events_pb2 as ev


@dataclass(frozen=True)
class Unfinished:
    """A run that was stopped, was interrupted or failed, with the start of its prompt."""

    outcome: ev.RunOutcome
    prompt: str


@dataclass(frozen=True)
class Prompt:
    """What a member asked the agent to do."""

    name: str
    role: str
    text: str
    follows: Unfinished | None = None
    """Not an item of its own, since summaries in stored logs count the items that they replace."""


@dataclass(frozen=True)
class Summary:
    """What stands for the oldest items of a history that grew too long."""

    text: str


@dataclass(frozen=True)
class ExternalContext:
    """Text from outside the room, which only the host can hand to the model."""

    id: str
    kind: str
    name: str
    text: str


@dataclass(frozen=True)
class Undone:
    """A note to the model that the host has undone a run's changes, or redone them."""

    text: str
    redone: bool = False


@dataclass(frozen=True)
class FilesChanged:
    """A note to the model that names files which changed between two of its runs."""

    cause: Literal["applied", "updated"]
    """The host applied a proposal, or the thread's copy was updated from the workspace."""
    text: str


Note = ExternalContext | Undone | FilesChanged
HistoryItem = Prompt | Summary | Note | ev.MessageFinished | ev.ToolFinished


@dataclass
class History:
    """One conversation, as the model is shown it. Chat is not part of it."""

    items: list[HistoryItem] = field(default_factory=list)
    measured: tuple[int, int] | None = None
    """A number of its first items, and their tokens by the provider's count."""
    unfinished: Unfinished | None = None
    """Its latest run, if that did not complete. The model is told with the next prompt."""

    def add_prompt(self, author: ev.MemberJoined, text: str) -> None:
        self.items.append(Prompt(author.name, author.role, text, self.unfinished))
        self.unfinished = None

    def add_reply(self, message: ev.MessageFinished) -> None:
        self.items.append(message)
        tokens = message.usage.input_tokens + message.usage.output_tokens
        # Most of what a cut reply used is not kept.
        if tokens and not message.cut_short:
            self.measured = len(self.items), tokens

    def compact(self, compacted: ev.ContextCompacted) -> None:
        older, kept = self.items[: compacted.turns], self.items[compacted.turns :]
        if not any(isinstance(item, Prompt) for item in kept):
            # The prompt that is being worked on stays in its author's own words.
            kept[:0] = [item for item in older if isinstance(item, Prompt)][-1:]
        self.items, self.measured = [Summary(compacted.summary), *kept], None

    def clear(self) -> None:
        self.items, self.measured, self.unfinished = [], None, None
