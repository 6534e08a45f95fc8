"""A thread: one conversation with the agent, and the runs that take turns in it."""

from collections import deque
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import Spending
from moothall.v1.record_pb2 import CallRecord
from moothall_hostd.room.state.history import ExternalContext, History, Note, Prompt, Unfinished
from moothall_hostd.room.state.run import Run, RunState
from moothall_hostd.room.state.taint import Taint
from moothall_hostd.room.types import HOST, MAIN

_CALLS_KEPT = 300
_QUOTED_CHARACTERS = 200
_TITLE_CHARACTERS = 80


@dataclass
class Thread:
    """A conversation with the agent: its history, its taint, its queue and its current run.

    The main thread works in the workspace, and every other in a copy. An outside agent's task
    that waits its turn in the main thread has a history of its own.
    """

    id: str = MAIN
    owner: str = HOST
    context_id: str = ""
    """Set if it stands for one context of an outside agent's."""
    title: str = ""
    has_copy: bool = False
    """The room has been told that its copy is made."""
    latest_seq: int = 0
    active_at: float = 0
    """The seq and the time of its latest event. The main thread has neither."""
    prompters: list[str] = field(default_factory=list)
    """Those whose prompts have run in it, in the order of their first. The main thread has none."""
    spent: Spending = field(default_factory=Spending)
    history: History = field(default_factory=History)
    taint: Taint = field(default_factory=Taint)
    queue: dict[str, Run] = field(default_factory=dict)
    run: Run | None = None
    unread: list[Note | Prompt] = field(default_factory=list)
    """It joins the history with the next run, so that nothing changes a run that is under way."""
    recent_calls: deque[CallRecord] = field(default_factory=lambda: deque(maxlen=_CALLS_KEPT))

    def open_runs(self) -> list[Run]:
        return [self.run, *self.queue.values()] if self.run else list(self.queue.values())

    def waiting(self) -> list[Run]:
        """The queue in the order that it will run: the host's prompts go ahead of guests'."""
        return sorted(self.queue.values(), key=lambda run: run.author != HOST)

    def first_ready(self, paused: Container[object]) -> Run | None:
        """The first in the queue that is not held, and whose author is not among `paused`."""
        ready = (run for run in self.waiting() if run.allows(ev.RunStarted))
        return next((run for run in ready if run.author not in paused), None)

    def next_run(self, paused: Container[object]) -> Run | None:
        """The one that could start now."""
        return None if self.run else self.first_ready(paused)

    def find(self, run_id: str) -> Run | None:
        return self.run if self.run and self.run.id == run_id else self.queue.get(run_id)

    def holds(self, notes: ExternalContext | None) -> bool:
        """Whether the model has them word for word, or gets them with the next prompt."""
        return notes in self.unread or notes in self.history.items

    def add(self, queued: ev.PromptQueued, author: str) -> None:
        state = RunState.HELD if queued.held else RunState.QUEUED
        task = queued.task if queued.HasField("task") else None
        run = Run(queued.run_id, author, queued.text, state, self.id, task=task)
        self.queue[run.id] = run
        self.title = self.title or " ".join(run.text.split())[:_TITLE_CHARACTERS]

    def start(self, run: Run, author: ev.MemberJoined, history: History) -> None:
        self.run, run.history = self.queue.pop(run.id), history
        if history is self.history:
            history.items += self.unread
            self.unread = []
        history.add_prompt(author, run.text)
        if self.id and run.author not in self.prompters:
            self.prompters.append(run.author)

    def apply_to_run(self, run: Run, body: object) -> None:
        """An event of one of the thread's open runs."""
        run.apply(body)
        self.taint = self.taint.after(body, run)
        match body:
            case ev.RunFinished() if run is self.run:
                if body.outcome != ev.RUN_OUTCOME_COMPLETED:
                    run.history.unfinished = Unfinished(body.outcome, run.text[:_QUOTED_CHARACTERS])
                self.run = None
            case ev.RunFinished():
                del self.queue[run.id]
            case ev.ToolStarted():
                call = CallRecord(call_id=body.call_id, tool=body.tool, subject=body.subject)
                self.recent_calls.append(call)
            case ev.ToolFinished() if self.recent_calls:
                if self.recent_calls[-1].call_id == body.call_id:
                    self.recent_calls[-1].outcome = body.outcome

    def apply(self, body: object, notes: Mapping[str, ExternalContext]) -> None:
        """An event that names no run."""
        self.taint = self.taint.after(body, self.run)
        match body:
            case ev.ContextTrusted() if self.run:
                self.run.tainted = False
            case ev.ContextCleared():
                self.history.clear()
                self.unread = []
            case ev.NotesGiven():
                self.unread.append(notes[body.notes_id])
