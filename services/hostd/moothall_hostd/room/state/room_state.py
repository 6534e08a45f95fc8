"""The parts of a room's state, put together."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from moothall.v1.events_pb2 import Event
from moothall_hostd.room.state.cards import OpenCards
from moothall_hostd.room.state.changes import Changes
from moothall_hostd.room.state.network import ThreadNames
from moothall_hostd.room.state.outside import Outside
from moothall_hostd.room.state.people import People
from moothall_hostd.room.state.proposals import Proposals
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.state.settings import Settings
from moothall_hostd.room.state.spending import SpendTotals
from moothall_hostd.room.state.task_index import AgentAccount
from moothall_hostd.room.state.thread import Thread
from moothall_hostd.room.state.threads import Leaves, Threads
from moothall_hostd.room.types import MAIN, RoomOptions, body_of


@dataclass
class RoomState:
    """What a room is at one moment. `fold.apply` moves it on by one event."""

    options: RoomOptions = field(default_factory=RoomOptions, compare=False)
    """The one part that comes from the start of hostd, and not from the log."""
    seq: int = 0
    people: People = field(default_factory=People)
    cards: OpenCards = field(default_factory=OpenCards)
    threads: Threads = field(default_factory=Threads)
    leaves: Leaves = field(default_factory=Leaves)
    network: ThreadNames = field(default_factory=ThreadNames)
    proposals: Proposals = field(default_factory=Proposals)
    settings: Settings = field(default_factory=Settings)
    changes: Changes = field(default_factory=Changes)
    spend: SpendTotals = field(default_factory=SpendTotals)
    outside: Outside = field(default_factory=Outside)
    accounts: dict[str, AgentAccount] = field(default_factory=lambda: defaultdict(AgentAccount))
    """By the member id of an agent's pass."""
    call_ids: set[str] = field(default_factory=set)
    counts: Counter[type] = field(default_factory=Counter)
    """How many events of each kind there have been."""

    @property
    def main(self) -> Thread:
        return self.threads[MAIN]

    def open_runs(self) -> list[Run]:
        return [run for thread in self.threads for run in thread.open_runs()]

    def next_id(self, letter: str, made_by: type, ahead: int = 0) -> str:
        """Such as `r3`, for what the third event of that kind makes."""
        return f"{letter}{self.counts[made_by] + 1 + ahead}"

    def run_of(self, event: Event) -> Run | None:
        """The open run that the event names. Older logs leave some of a run's events unnamed."""
        if not (thread := self.threads.get(event.thread_id)):
            return None
        run_id = getattr(body_of(event), "run_id", "")
        return thread.find(run_id) if run_id else thread.run
