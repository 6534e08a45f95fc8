"""What the soak saw, as plain data. The load fills it in, and the checks read nothing else."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from moothall.v1.events_pb2 import Event

Kind = Literal["chat", "whisper", "prompt", "task", "yes", "no"]


@dataclass
class Call:
    kind: Kind
    text: str
    """Unique in its room. For the host's yes or no, it is the card's id."""
    by: str
    to: str = ""
    acknowledged: bool = False
    task_ids: set[str] = field(default_factory=set)
    """All that the gateway gave for it, however often it was sent."""


@dataclass
class Reader:
    """One client's events, from joining to its last."""

    member_id: str
    after_seq: int = 0
    stays: bool = True
    """It must have read to the log's end, where a visitor may stop anywhere."""
    events: list[Event] = field(default_factory=list)
    streamed: dict[int, str] = field(default_factory=dict)
    """Each draft's deltas, joined."""


@dataclass
class RoomRecord:
    calls: list[Call] = field(default_factory=list)
    readers: list[Reader] = field(default_factory=list)
    log: list[Event] = field(default_factory=list)
    """From the file itself."""
    trace: list[str] = field(default_factory=list)
    """A line for each time that a command ran."""
    audit_failure: str = ""
    listed: bool = False

    def begin(self, kind: Kind, text: str, by: str, to: str = "") -> Call:
        self.calls.append(Call(kind, text, by, to))
        return self.calls[-1]


@dataclass
class DirectoryRecord:
    """Members and devices go by name and fingerprint. One in neither set may be there or not."""

    present: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)
    writes: int = 0
    roster: list[str] = field(default_factory=list)
    listing_reads: list[tuple[int, int | None]] = field(default_factory=list)
    """The number last acknowledged, and the one that was read after that, if any."""


@dataclass
class Kill:
    service: str
    down_seconds: float
    start_seconds: float = 0
    back_seconds: float = 0
    """From when it was ready until everyone had been served again."""
    missing: list[str] = field(default_factory=list)


@dataclass
class Sample:
    seconds: float
    mebibytes: float
    files: int


@dataclass
class Record:
    seconds: float = 0
    rooms: dict[str, RoomRecord] = field(default_factory=dict)
    directory: DirectoryRecord = field(default_factory=DirectoryRecord)
    kills: list[Kill] = field(default_factory=list)
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    """Each service's, from after its own last kill."""
    connections: Counter[str] = field(default_factory=Counter)
    """By node and transport, as the relays counted them after the last kill."""
    errors: Counter[str] = field(default_factory=Counter)
    """Those that clients got, which a service's absence explains."""
    surprises: list[str] = field(default_factory=list)
    """Any other error, and any crash that was not a kill."""
