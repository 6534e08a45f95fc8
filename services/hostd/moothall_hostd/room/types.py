"""The constants and plain types that every part of a room shares."""

from dataclasses import dataclass, field
from typing import Any, Literal

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.v1 import events_pb2 as ev

HOST = "host"
"""The host's member id, and their role."""
PARTICIPANT = "participant"
VIEWER = "viewer"
DEVICE = "device"
"""The role of the host's paired device, which answers cards and does nothing else."""
OUTSIDERS = ("agent", "importer")
"""The roles of those who hold a pass. They get none of the room's events."""
AGENT = "agent"
"""The actor of what the room's own agent does."""
RECENT_SECONDS = 30 * 60
"""How long a change to a file is listed, and can conflict with another room's."""


@dataclass(frozen=True)
class RoomOptions:
    """What the host chose when starting hostd."""

    prompts: Literal["open", "review"] = "open"
    admission: Literal["approve", "open"] = "approve"
    approval_seconds: float = 30 * 60
    sandbox: Literal["tainted", "always"] = "tainted"
    team: str = ""
    """The id of the host's team."""
    private: bool = False
    gateway: str = ""
    """Its HTTP address, for passes."""
    team_viewers: Literal["open", "ask"] = "open"


@dataclass
class Run:
    id: str
    author: str
    text: str
    held_until: float | None = None
    task: ev.TaskOrigin | None = None
    reviewed: bool = False
    tainted: bool = False
    calls: dict[str, ev.ToolCall] = field(default_factory=dict)
    """Those that still lack a result."""
    card: ev.ApprovalRequested | None = None
    grant: ev.ApprovalRequested | None = None
    """A card that the host allowed, until its call starts."""
    network_granted: bool = False
    refused: list[ev.ApprovalRequested] = field(default_factory=list)
    """The cards that the host said no to."""
    running_call: str = ""


@dataclass
class ToolCallSummary:
    """A tool call that started."""

    tool: str
    subject: str
    outcome: ev.ToolOutcome = ev.TOOL_OUTCOME_UNSPECIFIED


@dataclass
class Receipt:
    """What is remembered of an offer, for the pass that made it."""

    member_id: str
    digest: bytes
    answer: ev.Answer = ev.ANSWER_UNSPECIFIED


def body_of(event: ev.Event) -> Any:
    """The message that says what happened. None for an event of a later Moothall."""
    kind = event.WhichOneof("body")
    return getattr(event, kind) if kind else None


def timestamp(at: float) -> Timestamp:
    return Timestamp(seconds=int(at), nanos=int(at % 1 * 1000) * 1_000_000)


def seconds(at: Timestamp) -> float:
    return at.seconds + at.nanos / 1e9
