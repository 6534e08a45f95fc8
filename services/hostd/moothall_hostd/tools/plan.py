"""A tool call that has been checked and described, and not yet carried out."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev

MAX_OUTPUT_CHARACTERS = 30_000


class ToolError(Exception):
    """The call cannot be carried out. The message is for the model."""


@dataclass(frozen=True)
class Result:
    output: str
    failed: bool = False
    change: ev.FileChange | None = None


@dataclass(frozen=True)
class Plan:
    subject: str
    run: Callable[[], Awaitable[Result]]
    """Does exactly what `shown` says, or raises."""
    shown: ev.ApprovalRequested = field(default_factory=ev.ApprovalRequested)
    """The call's part of its card."""
    is_current: Callable[[], bool] = lambda: True
    """Whether `shown` is still what would happen."""
