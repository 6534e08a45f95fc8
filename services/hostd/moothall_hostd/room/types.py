"""The constants and plain types that every part of a room shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from google.protobuf.message import Message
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
MAIN = ""
"""The main thread's id."""
RECENT_SECONDS = 30 * 60
"""How long a change to a file is listed, and can conflict with another room's."""
_FIELD_OF: dict[object, str] = {
    each.message_type: each.name for each in ev.Event.DESCRIPTOR.oneofs[0].fields
}


@dataclass(frozen=True)
class PolicySettings:
    """The permission mode and the rules that the flags, or the config file, give."""

    mode: str = ""
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()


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
    threads: Literal["ask", "open", "off"] = "ask"
    threads_at_once: int = 4
    check: str = ""
    """The command that is run on each proposal."""
    flag_policy: PolicySettings = PolicySettings()
    file_policy: PolicySettings = PolicySettings()


def body_of(event: ev.Event) -> Any:
    """The message that says what happened. None for an event of a later Moothall."""
    kind = event.WhichOneof("body")
    return getattr(event, kind) if kind else None


def event_of(
    body: Message, actor: str = "", only_for: Sequence[str] = (), thread_id: str = MAIN
) -> ev.Event:
    field: dict[str, Any] = {_FIELD_OF[body.DESCRIPTOR]: body}
    return ev.Event(actor=actor, only_for=only_for, thread_id=thread_id, **field)


def timestamp(at: float) -> Timestamp:
    return Timestamp(seconds=int(at), nanos=int(at % 1 * 1000) * 1_000_000)


def seconds(at: Timestamp) -> float:
    return at.seconds + at.nanos / 1e9
