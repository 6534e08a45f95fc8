"""What a room is at one moment: a fold over its log."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev

HOST = "host"
"""The host's member id, and their role."""
PARTICIPANT = "participant"
AGENT = "agent"
"""The actor of what the room's own agent does."""


@dataclass(frozen=True)
class Rules:
    """What the host chose when starting hostd."""

    prompts: Literal["open", "review"] = "open"
    admission: Literal["approve", "open"] = "approve"
    approval_seconds: float = 30 * 60


@dataclass
class Run:
    id: str
    author: str
    text: str
    held_until: float | None = None
    reviewed: bool = False
    tainted: bool = False
    calls: dict[str, ev.ToolCall] = field(default_factory=dict)
    """Those that still lack a result."""
    card: ev.ApprovalRequested | None = None
    grant: ev.ApprovalRequested | None = None
    """A card that the host allowed, until its call starts."""
    running_call: str = ""


@dataclass(frozen=True)
class Prompt:
    name: str
    role: str
    text: str


Turn = Prompt | ev.MessageFinished | ev.ToolFinished


@dataclass
class RoomState:
    seq: int = 0
    model: str = ""
    invite: int = 0
    """How often the link has been replaced."""
    members: dict[str, ev.MemberJoined] = field(default_factory=dict)
    kicked: set[bytes] = field(default_factory=set)
    """Noise keys, so that those who return can be told why they have no seat."""
    knocks: dict[str, ev.JoinRequested] = field(default_factory=dict)
    queue: dict[str, Run] = field(default_factory=dict)
    run: Run | None = None
    conversation: list[Turn] = field(default_factory=list)
    """What the model is shown. Chat is not part of it."""
    tainted: bool = False
    call_ids: set[str] = field(default_factory=set)
    _made: Counter[str] = field(default_factory=Counter)

    def next_id(self, kind: Literal["a", "k", "m", "r"]) -> str:
        """The id of the next approval, knock, member or run."""
        return f"{kind}{self._made[kind] + 1}"

    def member(self, member_id: str) -> ev.MemberJoined:
        """The member who gives a command."""
        if member_id not in self.members:
            raise Denied("You no longer have a seat in this room.", reason="no_seat")
        return self.members[member_id]

    def apply(self, event: ev.Event) -> None:
        self.seq = event.seq
        match body := getattr(event, event.WhichOneof("body") or ""):
            case ev.RoomOpened():
                self.model = body.model
                self.members[HOST] = ev.MemberJoined(member_id=HOST, name=body.host_name, role=HOST)
            case ev.InviteReplaced():
                self.invite += 1
            case ev.JoinRequested():
                self._made["k"] += 1
                self.knocks[body.request_id] = body
            case ev.JoinDecided():
                del self.knocks[body.request_id]
            case ev.MemberJoined():
                self._made["m"] += 1
                self.members[body.member_id] = body
                self.kicked.discard(body.key)
            case ev.MemberLeft():
                key = self.members.pop(body.member_id).key
                if body.kicked:
                    self.kicked.add(key)
            case ev.PromptQueued():
                self._made["r"] += 1
                until = seconds(body.expires_at) if body.held else None
                self.queue[body.run_id] = Run(body.run_id, event.actor, body.text, until)
            case ev.PromptPassed():
                passed = self.queue[body.run_id]
                passed.held_until, passed.reviewed = None, True
            case ev.RunStarted():
                self.run = self.queue.pop(body.run_id)
                self.run.tainted = self.tainted = body.tainted
                author = self.members[self.run.author]
                self.conversation.append(Prompt(author.name, author.role, self.run.text))
            case ev.RunFinished() if body.run_id in self.queue:
                del self.queue[body.run_id]
            case ev.RunFinished():
                self.run = None
            case ev.ContextTrusted():
                self.tainted = False
            case ev.ContextCleared():
                self.conversation, self.tainted = [], False
            case _ if self.run:
                self._apply_to_run(self.run, body)

    def _apply_to_run(self, run: Run, body: object) -> None:
        match body:
            case ev.MessageFinished():
                self.conversation.append(body)
                run.calls = {call.call_id: call for call in body.calls}
                self.call_ids.update(run.calls)
            case ev.ApprovalRequested():
                self._made["a"] += 1
                run.card, run.grant = body, None
            case ev.ApprovalDecided():
                run.card, run.grant = None, run.card if body.answer == ev.ANSWER_ALLOWED else None
            case ev.ToolStarted():
                run.grant, run.running_call = None, body.call_id
            case ev.ToolFinished():
                self.conversation.append(body)
                del run.calls[body.call_id]
                run.grant, run.running_call = None, ""


def may_see(member_id: str, event: ev.Event) -> bool:
    return not event.only_for or member_id in event.only_for


def timestamp(at: float) -> Timestamp:
    return Timestamp(seconds=int(at), nanos=int(at % 1 * 1000) * 1_000_000)


def seconds(at: Timestamp) -> float:
    return at.seconds + at.nanos / 1e9
