"""Outside agents' tasks and model histories. A task's texts stay in the log, noted by seq."""

from copy import copy
from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall.v1 import task_pb2 as tasks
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


@dataclass
class TaskEntry:
    """One task's state. Its numbers are the seqs of events in the log."""

    run_id: str
    origin: ev.TaskOrigin
    state: tasks.TaskState
    prompt: int
    changed: int = 0
    changed_at: float = 0
    reply: list[int] = field(default_factory=list)
    """The latest message with text, after any that it continues."""
    reply_was_cut: bool = False
    writes: list[int] = field(default_factory=list)
    """The cards of those that were made."""
    card: int = 0
    was_refused: bool = False
    """The host's latest answer was no."""

    @property
    def is_final(self) -> bool:
        return self.state >= tasks.TASK_STATE_COMPLETED


@dataclass
class AgentAccount:
    """All that belongs to one agent's pass: its tasks, and a history for each of its contexts."""

    tasks: dict[str, TaskEntry] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)
    nonces: dict[bytes, float] = field(default_factory=dict)

    def history(self, task: ev.TaskOrigin) -> History:
        history = self.histories[task.context_id] = self.histories.pop(task.context_id, History())
        if len(self.histories) > MAX_HISTORIES:
            del self.histories[next(iter(self.histories))]
        return history

    def note(self, run: Run, event: ev.Event) -> None:
        """An event that has just been applied to that run, which is one of this pass's."""
        assert run.task
        body, at = body_of(event), seconds(event.at)
        state = _OPEN_STATES.get(run.state, tasks.TASK_STATE_WORKING)
        if isinstance(body, ev.PromptQueued):
            # A part of a message keeps all of it in memory, here the prompt's text.
            self.tasks[run.task.task_id] = TaskEntry(run.id, copy(run.task), state, event.seq)
            if len(self.tasks) > MAX_TASKS:
                del self.tasks[next(x for x, each in self.tasks.items() if each.is_final)]
            self.nonces = {x: then for x, then in self.nonces.items() if then > at - NONCE_SECONDS}
            self.nonces[run.task.nonce] = at
        entry = self.tasks[run.task.task_id]
        match body:
            case ev.PromptQueued() | ev.PromptPassed() | ev.RunStarted():
                pass
            case ev.ApprovalRequested():
                entry.card = event.seq
            case ev.ApprovalDecided():
                entry.was_refused = body.answer in (ev.ANSWER_REFUSED, ev.ANSWER_LAPSED)
            case ev.MessageFinished() if body.text.strip():
                entry.reply = [*entry.reply, event.seq] if entry.reply_was_cut else [event.seq]
                entry.reply_was_cut = bool(body.cut_short)
            case ev.ToolFinished() if body.HasField("change"):
                entry.writes.append(entry.card)
            case ev.RunFinished():
                state = _ENDINGS.get(body.outcome, tasks.TASK_STATE_FAILED)
                if entry.was_refused and state == tasks.TASK_STATE_COMPLETED:
                    state = tasks.TASK_STATE_REJECTED
            case _:
                return
        entry.state, entry.changed, entry.changed_at = state, event.seq, at
