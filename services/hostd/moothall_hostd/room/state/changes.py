"""Which runs changed the workspace, and what the model is told when one is taken back."""

from dataclasses import dataclass, field

from moothall.errors import Conflict, NotFound
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.room.state.history import Undone
from moothall_hostd.room.types import Run

_NAMED = 50
_PROMPT_CHARACTERS = 200


@dataclass(slots=True)
class Changed:
    seq: int
    """Of its `run.changed`, which stays in the log."""
    problem: str
    doubt: str
    restorable: bool
    author: str
    prompt: str
    tainted: bool
    context_id: str | None
    """Set if it is an outside agent's."""

    def note(self, undone: RunUndone | RunRedone, *, in_full: bool) -> Undone:
        """A tainted run chose its files' names, so those must not reach an untainted context."""
        redone = isinstance(undone, RunRedone)
        if not in_full:
            return Undone("", redone)
        more = [f"and {undone.file_count - _NAMED:,} more"] * (undone.file_count > _NAMED)
        heading = "Brought back:" if redone else "Taken back:"
        lines = [f"Its prompt began: {self.prompt}", heading, *undone.paths[:_NAMED], *more]
        if isinstance(undone, RunUndone) and undone.unrestorable:
            lines += ["Still as it left them:", *(x.path for x in undone.unrestorable[:_NAMED])]
        return Undone("\n".join(lines), redone)


@dataclass
class Changes:
    """A part of `RoomState`."""

    changes: dict[str, Changed] = field(default_factory=dict)
    """By run id, the latest last."""
    _undone: list[str] = field(default_factory=list)
    """The ids of the runs that are undone now, in the order that they were undone."""
    _last_run: Run | None = None
    """The one that started last. Its changes are told before another starts."""
    _written: set[str] = field(default_factory=set)
    """The paths that it is known to have changed."""

    def _note_changes(self, body: RunChanged, seq: int) -> None:
        run = self._last_run
        assert run
        self.changes[body.run_id] = Changed(
            seq,
            body.problem,
            body.doubt,
            bool(body.file_count),
            run.author,
            run.text[:_PROMPT_CHARACTERS],
            run.tainted,
            run.task.context_id if run.task else None,
        )

    def _note_undo(self, body: RunUndone | RunRedone) -> Changed:
        self._undone = [each for each in self._undone if each != body.run_id]
        if isinstance(body, RunUndone):
            self._undone.append(body.run_id)
        return self.changes[body.run_id]

    def to_undo(self, run_id: str) -> str:
        """The id of the run that is meant, if it can be undone."""
        run_id = run_id or next((x for x in reversed(self.changes) if x not in self._undone), "")
        if not run_id:
            raise NotFound("No run has changes to undo.")
        changed = self._changes_of(run_id)
        if run_id in self._undone:
            raise Conflict(f"{run_id} is undone already.", reason="undone")
        if changed.doubt:
            raise Conflict(
                f"{run_id} cannot be undone. {changed.doubt} Its own changes cannot be told from "
                f"the rest: see /diff {run_id}, and take them back by hand.",
                reason="unsure",
            )
        if changed.problem or not changed.restorable:
            why = changed.problem or f"No snapshot holds what it changed: see /diff {run_id}."
            raise Conflict(
                f"{run_id} cannot be undone. {why} To undo an earlier run, give its id.",
                reason="no_snapshot",
            )
        return run_id

    def to_redo(self, run_id: str) -> str:
        """The id of the run that is meant, if it is undone."""
        if not (run_id or self._undone):
            raise NotFound("No run is undone, so there is nothing to redo.")
        run_id = run_id or self._undone[-1]
        self._changes_of(run_id)
        if run_id not in self._undone:
            raise Conflict(f"{run_id} is not undone.", reason="not_undone")
        return run_id

    def _changes_of(self, run_id: str) -> Changed:
        if run_id not in self.changes:
            raise NotFound(
                f"No run {run_id[:40]!r} has changed files. /diff shows the latest that did."
            )
        return self.changes[run_id]
