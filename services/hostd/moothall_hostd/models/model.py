"""What the runner needs of a model."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from moothall.errors import MoothallError, Restricted
from moothall.v1.events_pb2 import MessageFinished, Usage
from moothall_hostd.room.state.history import HistoryItem
from moothall_hostd.tools.spec import ToolSpec

MAX_REPLY_BYTES = 512 << 10


def too_long() -> Restricted:
    return Restricted(
        f"The model's reply passed {MAX_REPLY_BYTES >> 10} KiB. Ask for less at a time.",
        reason="too_large",
    )


def excerpt(text: str) -> str:
    """For an error's message. Cut between words, as half of a key would get past the redactor."""
    return textwrap.shorten(text, 400, placeholder="...", break_on_hyphens=False).rstrip(".")


OVERFLOW = "context_overflow"
"""The reason of the error for a request that did not fit."""


@dataclass(frozen=True)
class ProjectInstructions:
    """The project's AGENTS.md."""

    text: str


@dataclass(frozen=True)
class ThreadInstructions:
    """What Moothall tells the model about working in a copy."""

    text: str


Instructions = ProjectInstructions | ThreadInstructions


@dataclass(frozen=True)
class SummaryRequest:
    """Asks the model to summarise a conversation."""

    transcript: str


@dataclass(frozen=True)
class BriefingRequest:
    """Asks the model to answer a teammate's question about a conversation."""

    transcript: str
    done: Sequence[str]
    name: str
    question: str


OneShotRequest = SummaryRequest | BriefingRequest
"""It stands alone in a request, which then offers no tools."""
ModelInput = HistoryItem | Instructions | OneShotRequest


class Overflow(Restricted):
    """A request that did not fit. `window` is in tokens, if the server named it."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message, reason=OVERFLOW)
        self.window = window


RETRY_SECONDS = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0, 60.0, 60.0, 60.0)
MANY_RETRIES = len(RETRY_SECONDS)
"""For a provider that is busy. They take five minutes."""
FEW_RETRIES = 3
"""For a server that is down, and for a broken reply, which is billed each time."""


class RetryableError(Exception):
    """A temporary provider error, such as a 429, after which the request is tried again."""

    def __init__(
        self,
        error: MoothallError,
        retries: int,
        retry_after: float | None = None,
        advice: str = "Prompt again.",
    ) -> None:
        self.error = error
        self.final_error = type(error)(f"{error.message} {advice}", reason=error.reason)
        """With what the reader can do, for when there will be no more tries."""
        self.retries = retries
        self.retry_after = retry_after


OnSpent = Callable[[Usage], None]


@dataclass(frozen=True)
class ModelRequest:
    """One request for a reply: what the model is given, and who hears of its progress."""

    conversation: Sequence[ModelInput]
    tools: Sequence[ToolSpec] = ()
    on_text: Callable[[str], None] = lambda _text: None
    """It gets each piece of text, and an empty one for any other sign of progress."""
    on_spent: OnSpent = lambda _usage: None
    """It hears once of a request that may be billed, even if that fails or is cancelled."""
    run_id: str = ""


class Model(Protocol):
    """Whatever writes the agent's replies: a provider's model, an ACP agent or a script."""

    name: str
    """As everyone in the room sees it."""
    key: str
    """The provider's key, if there is one, which must be kept out of the room."""

    async def warm(self) -> None:
        """Get ready for the first reply, without holding up the event loop."""

    async def reply(self, request: ModelRequest) -> MessageFinished:
        """Raises `RetryableError` or a `MoothallError`."""
