"""A tool call that has been checked and described, and not yet carried out."""

from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from moothall.errors import storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.policy.actions import Action
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.sandbox.network.gate import Gate
from moothall_hostd.tools.seen import Sighting
from moothall_hostd.workspace.replace import FileWrite

MAX_OUTPUT_CHARACTERS = 30_000
_MAX_NAMED = 5


class StalePlan(Exception):
    """What the plan was made from has changed since. Nothing was done, so it can be made again."""


@dataclass(frozen=True)
class Result:
    """What a tool call produced."""

    output: str
    failed: bool = False
    change: ev.FileChange | None = None
    source: str = ""
    """Whose words the output is, if they are from outside the room. They taint the run."""
    sighting: Sighting | None = None


@dataclass(frozen=True)
class Permit:
    """How the room lets a command run."""

    sandboxed: bool = False
    network: bool = False
    on_output: Callable[[str], None] = lambda _text: None
    gate: Gate | None = None
    """With none, a sandboxed command reaches only the names that the project allows."""
    limited: bool = False
    """Its memory, processes and disk are bounded. In a copy they always are."""


@dataclass(frozen=True)
class Plan:
    """The action that a tool call would take, and the code that takes it."""

    action: Action
    run: Callable[[Permit], Awaitable[Result]]
    """Does exactly what `action` says, or raises `StalePlan` or `ToolError`."""
    is_current: Callable[[], bool] = lambda: True
    """Whether `action` is still what would happen."""
    warnings: tuple[str, ...] = ()
    write: FileWrite | None = None
    """Set by a file tool that changes this file and no other."""


def bounded(text: str, redactor: Redactor, limit: int = MAX_OUTPUT_CHARACTERS) -> str:
    """Text from outside, redacted and then cut: half of a secret would not be recognised."""
    text = redactor.redact(storable(text))
    return text if len(text) <= limit else f"{text[:limit]}\n[The rest is cut.]"


def first_few(names: Collection[str]) -> str:
    """Such as "a, b, c, d, e and 2 more"."""
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return storable(", ".join(sorted(names)[:_MAX_NAMED])) + more
