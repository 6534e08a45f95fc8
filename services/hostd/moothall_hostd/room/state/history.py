"""What the model is shown, and whether it is tainted."""

from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.taint import Taint


@dataclass(frozen=True)
class Unfinished:
    """A run that was stopped, was interrupted or failed, with the start of its prompt."""

    outcome: ev.RunOutcome
    prompt: str


@dataclass(frozen=True)
class Prompt:
    name: str
    role: str
    text: str
    follows: Unfinished | None = None
    """Not a turn of its own, because summaries in stored logs count the turns that they replace."""


@dataclass(frozen=True)
class Summary:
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
    """The host has undone a run's changes, or redone them."""

    text: str
    redone: bool = False


HistoryItem = Prompt | Summary | ExternalContext | Undone | ev.MessageFinished | ev.ToolFinished


@dataclass
class History:
    """One history of the model's."""

    conversation: list[HistoryItem] = field(default_factory=list)
    """What the model is shown. Chat is not part of it."""
    measured: tuple[int, int] | None = None
    """So many of its first turns came to so many tokens, by the provider's count."""
    unfinished: Unfinished | None = None
    """Its latest run, if that did not complete. The model is told with the next prompt."""


@dataclass
class Context:
    """A part of `RoomState`."""

    shared: History = field(default_factory=History)
    """The room's own. The rest of this class is about it alone."""
    thread: History = field(init=False)
    """The one in use: an outside agent's during its run, and otherwise the shared one."""
    taint: Taint = field(default_factory=Taint)
    notes: dict[str, ExternalContext] = field(default_factory=dict)
    """All that have come, given or not."""
    unread: list[ExternalContext | Undone] = field(default_factory=list)
    """Given, and waiting for the next run, so that none changes a run that is under way."""

    def __post_init__(self) -> None:
        self.thread = self.shared

    def _apply_to_context(self, body: object) -> None:
        match body:
            case ev.ContextCleared():
                self.shared.conversation, self.shared.measured, self.unread = [], None, []
                self.shared.unfinished = None
            case ev.NotesGiven():
                self.unread.append(self.notes[body.notes_id])
            case ev.ContextCompacted():
                turns = self.thread.conversation
                older, kept = turns[: body.turns], turns[body.turns :]
                if not any(isinstance(turn, Prompt) for turn in kept):
                    # The prompt that is being worked on stays in its author's own words.
                    kept[:0] = [turn for turn in older if isinstance(turn, Prompt)][-1:]
                self.thread.conversation, self.thread.measured = (
                    [Summary(body.summary), *kept],
                    None,
                )
            case ev.ModelChanged():
                self.model, self.shared.measured = body.model, None
