"""The entries of a conversation: what the fold makes of events, and each front end renders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.v1 import events_pb2 as ev
from moothall.v1.error_pb2 import Error
from moothall.v1.undo_pb2 import RunChanged
from moothall_terminal.view.screen import DIM


class Quoted(str):
    """A part of one of our sentences that someone else wrote, such as a name."""

    __slots__ = ()


class Hint(str):
    """A part of one of our sentences that says what to type. Only a terminal shows it."""

    __slots__ = ()


@dataclass(eq=False, kw_only=True, slots=True)
class Entry:
    """One item of a conversation. The fold gives it when it is new, and again when it changes."""

    version: int = 0
    """How often it has changed."""


@dataclass(eq=False, slots=True)
class Notice(Entry):
    """One of our own sentences. `say` makes one."""

    parts: tuple[str, ...]
    style: str = DIM
    detail: str = ""
    """Someone else's text, for which only the export has room."""

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if not isinstance(part, Hint))

    @property
    def with_hint(self) -> str:
        return "".join(self.parts)


def say(
    template: str, *values: str | Notice, style: str = DIM, hint: str = "", detail: str = ""
) -> Notice:
    """Each {} takes a value. Only our own words go in the template: the export trusts them."""
    first, *others = template.split("{}")
    parts = [first]
    for value, words in zip(values, others, strict=True):
        parts += value.parts if isinstance(value, Notice) else [Quoted(value)]
        parts.append(words)
    if hint:
        parts.append(Hint(f" {hint}"))
    return Notice(tuple(parts), style, detail)


@dataclass(eq=False, slots=True)
class Quotation(Entry):
    """Someone else's text, under a heading of ours."""

    heading: Notice
    text: str
    is_whole: bool = False
    """It may be handed to the model, so none of it is folded away."""


@dataclass(eq=False, slots=True)
class Link(Entry):
    """A link or a token that our own hostd made."""

    about: str
    """What the link is for. If this is empty, the app shows the link and opens no page for it."""
    link: str
    warnings: Sequence[str] = ()


@dataclass(eq=False, slots=True)
class Chat(Entry):
    """What a member said to people. The model does not see it."""

    author: str
    to: str
    text: str


@dataclass(eq=False, slots=True)
class Prompt(Entry):
    """What a member or an outside agent asked the agent to do."""

    run_id: str
    author_id: str
    author: str
    text: str
    at: Timestamp
    origin: Notice | None
    """Who signed it, if it is an outside agent's."""
    stage: Literal["queued", "started", "dropped"] = "queued"
    passed: Notice | None = None
    """Who passed it, if it was held."""


@dataclass(eq=False, slots=True)
class Reply(Entry):
    """A message of the model's. One that a retry made void has no text."""

    draft: int
    pieces: list[str] = field(default_factory=list)
    is_streaming: bool = True

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass(eq=False, slots=True)
class ToolUse(Entry):
    """A tool call, from its card to its result."""

    tool: str
    arguments: str
    subject: str = ""
    stage: Literal["asking", "started", "printing", "ended"] = "asking"
    verdict: str = ""
    diff: str = ""
    """From its result, or else from its card."""
    output: str = ""
    latest_output: str = ""
    outcome: int = ev.TOOL_OUTCOME_UNSPECIFIED


@dataclass(eq=False, slots=True)
class Verdict(Entry):
    """How a card was settled."""

    card_id: str
    notice: Notice
    is_of_tool_call: bool


@dataclass(eq=False, slots=True)
class Changes(Entry):
    """What a run changed in the workspace."""

    changed: RunChanged
    notice: Notice


@dataclass(eq=False, slots=True)
class RunEnd(Entry):
    """How a run ended."""

    notice: Notice
    is_completed: bool
    error: Error | None


@dataclass(eq=False, slots=True)
class Table(Entry):
    """Terms and their meanings, as /help lists them."""

    rows: Sequence[tuple[str, str]]


@dataclass(eq=False, slots=True)
class Diff(Entry):
    """A diff that the person asked for."""

    heading: str
    text: str
