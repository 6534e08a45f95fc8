"""Whether a thread's history holds words from someone other than the host."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.run import Run


@dataclass(frozen=True)
class Taint:
    """Whether a thread is tainted, why, and whether the host can lift it."""

    is_set: bool = False
    has_answers: bool = False
    """A tool has brought in words from outside the room, which a summary may now retell."""
    source: str = ""
    """Who gave the latest of those answers, until the host trusts them."""
    given: Mapping[str, ev.NotesGiven] = field(default_factory=dict)
    """The notes that the host has handed over, by id. With any, nothing lifts the taint."""

    @property
    def why_permanent(self) -> str:
        """Empty if the host can lift it."""
        if not self.given:
            return ""
        *_, latest = self.given.values()
        return f"The agent was given {latest.name}'s {latest.kind}, and nothing lifts that taint."

    def after(self, body: object, run: Run | None) -> "Taint":
        """`run` is the thread's current one. One with its own history leaves the taint alone."""
        match body:
            case ev.RunStarted() if not body.apart or (run and run.thread_id):
                return replace(self, is_set=body.tainted)
            case ev.ToolFinished() if body.source and run and not run.has_own_history:
                return replace(self, is_set=True, has_answers=True, source=body.source)
            case ev.NotesGiven():
                return replace(self, is_set=True, given={**self.given, body.notes_id: body})
            case ev.ContextTrusted():
                return replace(self, is_set=False, source="")
            case ev.ContextCleared():
                return Taint(is_set=bool(self.given), given=self.given)
        return self
