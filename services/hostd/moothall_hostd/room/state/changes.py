"""Which runs changed the workspace, and what the model is told when one is taken back."""

from dataclasses import dataclass, field
from itertools import islice

from moothall.errors import Conflict, NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.room.state.history import Undone
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.types import RECENT_SECONDS, seconds

KEPT_RUNS = 50
"""How many of the latest runs that changed files keep their snapshots."""
_NAMED = 50
_PROMPT_CHARACTERS = 200


@dataclass(slots=True)
class Changed:
    """What is remembered of a run that changed the workspace."""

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
        heading = "Brought back:" if redone else "Taken back:"
        origin = f"Its prompt began: {self.prompt}" if self.prompt else "It applied a proposal."
        lines = [origin, heading, *undone.paths[:_NAMED]]
        if undone.file_count > _NAMED:
            lines.append(f"and {undone.file_count - _NAMED:,} more")
        if isinstance(undone, RunUndone) and undone.unrestorable:
            lines += ["Still as it left them:", *(x.path for x in undone.unrestorable[:_NAMED])]
        return Undone("\n".join(lines), redone)


@dataclass
class Changes:
    """The runs that changed the workspace, and the files that they changed lately."""

    by_run: dict[str, Changed] = field(default_factory=dict)
    """By run id, the latest last."""
    files: dict[str, float] = field(default_factory=dict)
    """When a run last changed each, the latest last."""
    _undone: list[str] = field(default_factory=list)
    """The ids of the runs that are undone now, in the order that they were undone."""
    _last_run: Run | None = None
    """The one that started last. Its changes are told before another starts."""
    _written: set[str] = field(default_factory=set)
    """The paths that it is known to have changed."""

    def apply(self, event: ev.Event, body: object, run: Run | None) -> None:
        match body:
            case ev.RunStarted():
                self._last_run, self._written = run, set()
            case ev.ToolFinished():
                self._written.add(body.change.path)
                self._note_file(body.change.path, seconds(event.at))
            case RunChanged() if not self._last_run or self._last_run.id != body.run_id:
                self._note_applied_proposal(body, event)
            case RunChanged():
                self._note_run(body, event.seq)
                for path in (x for file in body.files for x in (file.old_path, file.path)):
                    # What a file tool wrote has its own time and place already.
                    if path not in self._written:
                        self._note_file(path, seconds(event.at))
            case RunUndone() | RunRedone():
                self._undone = [each for each in self._undone if each != body.run_id]
                if isinstance(body, RunUndone):
                    self._undone.append(body.run_id)

    def _note_run(self, body: RunChanged, seq: int) -> None:
        run = self._last_run
        assert run
        self.by_run[body.run_id] = Changed(
            seq,
            body.problem,
            body.doubt,
            bool(body.file_count),
            run.author,
            run.text[:_PROMPT_CHARACTERS],
            run.tainted,
            run.task.context_id if run.task else None,
        )

    def _note_applied_proposal(self, body: RunChanged, event: ev.Event) -> None:
        """It counts as tainted, since the names of its files may be a guest's words."""
        self.by_run[body.run_id] = Changed(
            event.seq, "", "", True, event.actor, "", tainted=True, context_id=None
        )
        for path in (x for file in body.files for x in (file.old_path, file.path)):
            self._note_file(path, seconds(event.at))

    def _note_file(self, path: str, at: float) -> None:
        if path and not path.startswith("/"):
            self.files.pop(path, None)
            self.files[path] = at
            while self.files[oldest := next(iter(self.files))] < at - RECENT_SECONDS:
                del self.files[oldest]

    def with_snapshots(self) -> set[str]:
        """The ids of the runs that are recent enough to undo or redo."""
        return set(islice(reversed(self.by_run), KEPT_RUNS))

    def to_undo(self, run_id: str) -> str:
        """The id of the run that is meant, if it can be undone."""
        run_id = run_id or next((x for x in reversed(self.by_run) if x not in self._undone), "")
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
        if run_id not in self.by_run:
            raise NotFound(
                f"No run {run_id[:40]!r} has changed files. /diff shows the latest that did."
            )
        if run_id not in self.with_snapshots():
            raise Conflict(
                f"{run_id} is too old: only the latest {KEPT_RUNS} runs that changed files keep "
                f"their snapshots. See /diff {run_id}, and make the change by hand.",
                reason="no_snapshot",
            )
        return self.by_run[run_id]
