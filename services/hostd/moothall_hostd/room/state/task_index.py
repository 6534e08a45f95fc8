"""Outside agents' tasks and model histories. A task's texts stay in the log, noted by seq."""

from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as proposals
from moothall.v1 import task_pb2 as tasks
from moothall.v1.task_pb2 import TaskState
from moothall_hostd.room.state.history import History
from moothall_hostd.room.state.run import Run, RunState
from moothall_hostd.room.types import body_of, seconds

MAX_HISTORIES = 50
"""Of one pass. The one unused for longest is forgotten."""
MAX_TASKS = 1000
"""Of one pass. The oldest that has ended is forgotten."""
NONCE_SECONDS = 5 * 60
"""Longer than a signature can be fresh for, on any clock that is accepted."""
_OPEN_STATES = {
    RunState.HELD: tasks.TASK_STATE_WAITING,
    RunState.QUEUED: tasks.TASK_STATE_QUEUED,
    RunState.ASKING: tasks.TASK_STATE_WAITING,
    RunState.CONNECTING: tasks.TASK_STATE_WAITING,
}
_ENDINGS = {
    ev.RUN_OUTCOME_COMPLETED: tasks.TASK_STATE_COMPLETED,
    ev.RUN_OUTCOME_ABORTED: tasks.TASK_STATE_CANCELED,
    ev.RUN_OUTCOME_REFUSED: tasks.TASK_STATE_REJECTED,
}


class Stage(Enum):
    """How far an open task has come. One in the main thread ends with its run."""

    RUNNING = auto()
    RETURNED = auto()
    """The host has returned its proposal, and their prompt is the next event."""
    RAN = auto()
    """Its run has completed, and hostd has yet to propose what that changed."""
    PROPOSED = auto()
    ACCEPTED = auto()
    """The host has applied it or made it a branch, and hostd has yet to store its diff."""


class Accepted(NamedTuple):
    """A proposal, and the verdict that took some or all of it."""

    opened: proposals.ProposalOpened
    decided: proposals.ProposalDecided


@dataclass
class TaskEntry:
    """One task's state. Its numbers are the seqs of events in the log."""

    run_id: str
    """Its latest run. After a proposal has been returned, that is the host's."""
    origin: ev.TaskOrigin
    state: TaskState
    prompt: int
    thread_id: str
    stage: Stage = Stage.RUNNING
    status: str = ""
    """A sentence about the state, if there is more to say than the usual one."""
    changed: int = 0
    changed_at: float = 0
    reply: list[int] = field(default_factory=list)
    """The latest message with text, after any that it continues."""
    reply_was_cut: bool = False
    writes: list[int] = field(default_factory=list)
    """The cards of those that were made in the workspace."""
    card: int = 0
    was_refused: bool = False
    """The host's latest answer was no."""
    accepted: Accepted | None = None
    diff: int = 0
    """For one in a thread: the `task.changed` that holds it."""
    given_up: bool = False
    """It was in a thread, and its own agent cancelled it."""

    @property
    def id(self) -> str:
        return self.origin.task_id

    @property
    def is_final(self) -> bool:
        return self.state >= tasks.TASK_STATE_COMPLETED


@dataclass
class AgentAccount:
    """All that belongs to one agent's pass: its tasks, and a history for each of its contexts."""

    tasks: dict[str, TaskEntry] = field(default_factory=dict)
    open: dict[str, TaskEntry] = field(default_factory=dict)
    """Those of `tasks` that have not ended."""
    histories: dict[str, History] = field(default_factory=dict)
    nonces: dict[bytes, float] = field(default_factory=dict)

    def history(self, task: ev.TaskOrigin) -> History:
        history = self.histories[task.context_id] = self.histories.pop(task.context_id, History())
        if len(self.histories) > MAX_HISTORIES:
            del self.histories[next(iter(self.histories))]
        return history

    def open_in(self, thread_id: str, stage: Stage | None = None) -> list[TaskEntry]:
        in_thread = (entry for entry in self.open.values() if entry.thread_id == thread_id)
        return [entry for entry in in_thread if stage in (None, entry.stage)]

    def note(self, run: Run, event: ev.Event) -> None:
        """An event that has just been applied to a run of this pass's, or in a thread of its."""
        if event.HasField("prompt_queued"):
            if run.task:
                self._add(run, run.task, event)
            for entry in self.open_in(run.thread_id, Stage.RETURNED):
                entry.run_id, entry.stage, entry.was_refused = run.id, Stage.RUNNING, False
        for entry in self.open_in(run.thread_id, Stage.RUNNING):
            if entry.run_id == run.id:
                self._follow(entry, run, event)

    def note_change(self, event: ev.Event) -> None:
        changed = event.task_changed
        for entry in [self.open[task_id] for task_id in changed.task_id]:
            entry.stage, entry.accepted = Stage.PROPOSED, None
            entry.diff = event.seq if changed.diff or changed.cut else 0
            entry.given_up = changed.state == tasks.TASK_STATE_CANCELED
            self._move(entry, changed.state, event, changed.status)

    def note_verdict(self, event: ev.Event, opened: proposals.ProposalOpened) -> None:
        decided = event.proposal_decided
        accepted = Accepted(opened, decided)
        for entry in self.open_in(decided.thread_id, Stage.PROPOSED):
            if decided.verdict == proposals.VERDICT_RETURN:
                entry.stage = Stage.RETURNED
            elif decided.verdict == proposals.VERDICT_DECLINE:
                status = f"The host declined its changes. {decided.reason}".strip()
                self._move(entry, tasks.TASK_STATE_REJECTED, event, status)
            else:
                entry.stage, entry.accepted = Stage.ACCEPTED, accepted

    def note_closing(self, event: ev.Event) -> None:
        for entry in self.open_in(event.thread_closed.thread_id):
            if entry.stage is not Stage.ACCEPTED:
                self._move(entry, tasks.TASK_STATE_REJECTED, event, "The host closed its thread.")

    def _add(self, run: Run, task: ev.TaskOrigin, event: ev.Event) -> None:
        # A part of a message keeps all of it in memory, here the prompt's text.
        entry = TaskEntry(run.id, copy(task), tasks.TASK_STATE_QUEUED, event.seq, run.thread_id)
        self.tasks[entry.id] = self.open[entry.id] = entry
        if len(self.tasks) > MAX_TASKS:
            del self.tasks[next(x for x, each in self.tasks.items() if each.is_final)]
        at = seconds(event.at)
        self.nonces = {x: then for x, then in self.nonces.items() if then > at - NONCE_SECONDS}
        self.nonces[task.nonce] = at

    def _follow(self, entry: TaskEntry, run: Run, event: ev.Event) -> None:
        state = _OPEN_STATES.get(run.state, tasks.TASK_STATE_WORKING)
        match body := body_of(event):
            case ev.PromptQueued() | ev.PromptPassed() | ev.RunStarted():
                pass
            case ev.ApprovalRequested():
                entry.card = event.seq
            case ev.ApprovalDecided():
                entry.was_refused = body.answer in (ev.ANSWER_REFUSED, ev.ANSWER_LAPSED)
            case ev.MessageFinished() if body.text.strip():
                entry.reply = [*entry.reply, event.seq] if entry.reply_was_cut else [event.seq]
                entry.reply_was_cut = bool(body.cut_short)
            case ev.ToolFinished() if body.HasField("change") and not run.thread_id:
                entry.writes.append(entry.card)
            case ev.RunFinished(outcome=ev.RUN_OUTCOME_COMPLETED) if run.thread_id:
                entry.stage = Stage.RAN
            case ev.RunFinished():
                state = _ENDINGS.get(body.outcome, tasks.TASK_STATE_FAILED)
                if entry.was_refused and state == tasks.TASK_STATE_COMPLETED:
                    state = tasks.TASK_STATE_REJECTED
            case _:
                return
        self._move(entry, state, event)

    def _move(self, entry: TaskEntry, state: TaskState, event: ev.Event, status: str = "") -> None:
        entry.state, entry.status = state, status
        entry.changed, entry.changed_at = event.seq, seconds(event.at)
        if entry.is_final:
            del self.open[entry.id]
