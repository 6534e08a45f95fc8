"""A run, and the table of its states."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.history import History
from moothall_hostd.room.types import MAIN


class RunState(StrEnum):
    """Where a run is, between its prompt and its end."""

    HELD = auto()
    """Its prompt waits on a card."""
    QUEUED = auto()
    WORKING = auto()
    """The model is writing, or a tool call is being planned."""
    ASKING = auto()
    """A call waits on a card."""
    APPROVED = auto()
    """The host has said yes, and the call has yet to start."""
    CALLING = auto()
    CONNECTING = auto()
    """A running command waits on a card for a network name."""
    FINISHED = auto()


class Allowed:
    """Stands in the table for an `approval.decided` that says yes."""


class NetworkAsked:
    """Stands in the table for an `approval.requested` that names a host and port."""


# Rules make only the events that the table allows. To end a run, they first withdraw its card and
# give each call a result.
TRANSITIONS: dict[RunState, dict[type, RunState]] = {
    RunState.HELD: {ev.PromptPassed: RunState.QUEUED, ev.RunFinished: RunState.FINISHED},
    RunState.QUEUED: {ev.RunStarted: RunState.WORKING, ev.RunFinished: RunState.FINISHED},
    RunState.WORKING: {
        ev.ApprovalRequested: RunState.ASKING,
        ev.ToolStarted: RunState.CALLING,
        ev.ToolFinished: RunState.WORKING,
        ev.RunFinished: RunState.FINISHED,
    },
    RunState.ASKING: {Allowed: RunState.APPROVED, ev.ApprovalDecided: RunState.WORKING},
    RunState.APPROVED: {
        ev.ToolStarted: RunState.CALLING,
        ev.ToolFinished: RunState.WORKING,
        # The plan went stale while the card was open.
        ev.ApprovalRequested: RunState.ASKING,
    },
    RunState.CALLING: {
        ev.ToolFinished: RunState.WORKING,
        # The plan went stale before it did anything, and the call starts over.
        ev.ToolStarted: RunState.CALLING,
        ev.ApprovalRequested: RunState.ASKING,
        NetworkAsked: RunState.CONNECTING,
    },
    RunState.CONNECTING: {Allowed: RunState.CALLING, ev.ApprovalDecided: RunState.CALLING},
    RunState.FINISHED: {},
}


def table_key(body: object) -> type:
    """What stands for the event in `TRANSITIONS`."""
    match body:
        case ev.ApprovalDecided(answer=ev.ANSWER_ALLOWED):
            return Allowed
        case ev.ApprovalRequested() if body.network_host:
            return NetworkAsked
    return type(body)


@dataclass
class Run:
    """The agent's work on one prompt."""

    id: str
    author: str
    text: str
    state: RunState
    thread_id: str = MAIN
    history: History = field(default_factory=History)
    """What the model is shown: its thread's, or for an outside agent's task one of that agent's."""
    task: ev.TaskOrigin | None = None
    reviewed: bool = False
    tainted: bool = False
    calls: dict[str, ev.ToolCall] = field(default_factory=dict)
    """Those that still lack a result."""
    started_call: str = ""
    """The id of the one among them that has started."""
    uses_leave: bool = False
    """That call is a command in a thread, which started with no card."""
    approval: ev.ApprovalRequested = field(default_factory=ev.ApprovalRequested)
    """Its latest card."""
    decision: ev.ApprovalDecided = field(default_factory=ev.ApprovalDecided)
    """The answer to that card."""
    refused: list[ev.ApprovalRequested] = field(default_factory=list)
    """The cards that the host said no to."""
    network_cards: int = 0
    network_refusals: int = 0
    """How many of those were refused or lapsed. They are not among `refused`."""

    @property
    def grant(self) -> ev.ApprovalRequested | None:
        """The card that the host allowed, until its call starts."""
        return self.approval if self.state is RunState.APPROVED else None

    @property
    def has_own_history(self) -> bool:
        """Whether it is an outside agent's task that only waits its turn in the main thread."""
        return self.task is not None and not self.thread_id

    @property
    def waits_for_host(self) -> bool:
        return self.state in (RunState.ASKING, RunState.CONNECTING)

    def allows(self, event: type) -> bool:
        return event in TRANSITIONS[self.state]

    def apply(self, body: object) -> None:
        was_connecting = self.state is RunState.CONNECTING
        self.state = TRANSITIONS[self.state].get(table_key(body), self.state)
        match body:
            case ev.PromptPassed():
                self.reviewed = True
            case ev.RunStarted():
                self.tainted = body.tainted
            case ev.ContextCompacted():
                self.history.compact(body)
            case ev.MessageFinished():
                self.history.add_reply(body)
                self.calls = {call.call_id: call for call in body.calls}
            case ev.ApprovalRequested() if body.network_host:
                self.network_cards += 1
            case ev.ApprovalDecided() if was_connecting:
                self.network_refusals += body.answer in (ev.ANSWER_REFUSED, ev.ANSWER_LAPSED)
            case ev.ApprovalRequested():
                self.approval = body
            case ev.ApprovalDecided():
                self.decision = body
                if body.answer == ev.ANSWER_REFUSED:
                    self.refused.append(self.approval)
            case ev.ToolStarted():
                self.started_call = body.call_id
                self.uses_leave = bool(self.thread_id and body.sandboxed and not body.approval_id)
            case ev.ToolFinished():
                self.history.items.append(body)
                del self.calls[body.call_id]
                self.started_call, self.uses_leave = "", False
                self.tainted |= bool(body.source)
