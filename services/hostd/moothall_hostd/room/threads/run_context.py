"""What is handed to everything that serves a run."""

from dataclasses import dataclass
from typing import Any

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.types import AGENT, event_of


@dataclass(frozen=True)
class RunContext:
    """One run, with its thread and its room. It stays that run's after the run has ended."""

    state: RoomState
    thread: Thread
    run: Run

    @property
    def has_ended(self) -> bool:
        return self.thread.run is not self.run

    def event(self, body: Any) -> ev.Event:
        """An event of the agent's that names this run."""
        body.run_id = self.run.id
        return event_of(body, AGENT, thread_id=self.thread.id)
