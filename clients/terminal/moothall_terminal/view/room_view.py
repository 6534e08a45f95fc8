"""What a client knows of its room."""

from moothall import amounts
from moothall.v1 import events_pb2 as ev
from moothall.v1.room_pb2 import DescribeRoomResponse
from moothall.v1.team_pb2 import Teammate
from moothall.v1.undo_pb2 import RunChanged
from moothall_terminal.view.thread_view import MAIN, ThreadView

TYPED = "~"
"""In a team's room, hostd puts it before each name that no certificate vouches for."""
PASS_ROLES = ("agent", "importer")


class RoomView:
    """The room as it stands: people, cards, threads and settings. `Fold` keeps it up to date."""

    def __init__(self) -> None:
        self.me = ""
        self.operations: frozenset[str] = frozenset()
        """What the room last said that we may call."""
        self.names: dict[str, str] = {}
        """The name of everyone who has ever had a seat."""
        self.teammates: dict[str, Teammate] = {}
        """Those of them who showed a team's certificate."""
        self.passes: set[str] = set()
        """Those of them who held a pass."""
        self.typed_seatings = 0
        """How many events have seated someone under a name that starts with `TYPED`."""
        self.roles: dict[str, str] = {}
        """The role of everyone who has a seat now."""
        self.here: set[str] = set()
        self.cards: dict[str, ev.Event] = {}
        """The events that opened the cards which await the host's answer, by id."""
        self.rules: set[str] = set()
        self.main = ThreadView()
        self.threads = {MAIN: self.main}
        """Closed ones too, oldest first."""
        self.has_threads = False
        """The host lets threads be started."""
        self.current = self.main
        """The thread that the person has turned to."""
        self.starts_thread = False
        """Their next prompt starts a thread, and does not go to the current one."""
        self.changes: dict[str, RunChanged] = {}
        """What the latest runs changed."""
        self.workspace = self.model = self.mode = ""
        self.sharing = "ask"
        self.connected = False
        self.status: ev.RoomStatus | None = None
        """Taint and cost, as the host told them. An older host does not tell."""
        self._briefing_cost = ev.Cost()

    def who(self, member_id: str) -> str:
        """The id comes first, since that is the part that its owner did not choose."""
        return f"[{member_id}] {self.names.get(member_id, '')}".rstrip()

    def could_be_teammate(self, start: str) -> bool:
        """Whether a name that starts so is a teammate's, in the room or at its door."""
        knocking = (card.join_requested.teammate for card in self.cards.values())
        names = [each.name for each in (*self.teammates.values(), *knocking)]
        return any(name.casefold().startswith(start.casefold()) for name in names if name)

    def thread(self, thread_id: str) -> ThreadView:
        """A live event can come before the history that started its thread."""
        if thread_id not in self.threads:
            self.threads[thread_id] = ThreadView(thread_id)
        return self.threads[thread_id]

    def open_threads(self) -> list[ThreadView]:
        """All but the main thread."""
        return [each for each in self.threads.values() if each.id and not each.is_closed]

    def cards_of(self, thread: ThreadView) -> list[str]:
        return [card_id for card_id, event in self.cards.items() if event.thread_id == thread.id]

    def state_of(self, thread: ThreadView) -> str:
        """In a word."""
        states = {
            "closed": thread.is_closed,
            "asking": self.cards_of(thread),
            "checking": thread.is_checking,
            "working": thread.running,
            "queued": thread.queue,
            "proposed": thread.proposal,
        }
        return next((state for state, holds in states.items() if holds), thread.outcome)

    def needs_me(self, thread: ThreadView) -> bool:
        """Whether it waits for this member's answer, or is theirs and has news."""
        if self.may("proposal.decide") and (thread.proposal or self.cards_of(thread)):
            return True
        return thread.has_news and thread.owner == self.me and not thread.is_closed

    def proposing(self, proposal_id: str) -> ThreadView | None:
        """The thread whose open proposal that is."""
        proposers = (each for each in self.open_threads() if each.proposal)
        return next((each for each in proposers if each.proposal_id == proposal_id), None)

    def turn_to(self, thread: ThreadView, *, starts_thread: bool = False) -> None:
        self.current, self.starts_thread = thread, starts_thread
        thread.has_news = False

    def may(self, *operations: str) -> bool:
        return self.operations.issuperset(operations)

    def learn(self, room: DescribeRoomResponse) -> None:
        """Take in what the stored events do not tell."""
        self.operations = frozenset(room.operations)
        self.here = {member.member_id for member in room.members if member.here} | {self.me}
        self.model, self.mode = room.model, room.mode
        if room.HasField("status"):
            self.take_status(room.status)

    def take_status(self, told: ev.RoomStatus) -> None:
        """A reply and an event can cross, so the older of two is ignored."""
        if self.status is None or told.seq >= self.status.seq:
            self.status = told
            if told.HasField("briefing_cost"):
                self._briefing_cost = told.briefing_cost

    def cost(self) -> str:
        """Of runs and of answers to teammates."""
        costs = (self.status.cost if self.status else ev.Cost(incomplete=True), self._briefing_cost)
        usd = sum(each.usd for each in costs)
        if not any(each.incomplete for each in costs):
            return amounts.dollars(usd)
        return f"{amounts.dollars(usd)} + unknown" if usd else "cost unknown"

    def seat(self, member_id: str, name: str, role: str) -> None:
        self.names[member_id], self.roles[member_id] = name, role
        if role in PASS_ROLES:
            self.passes.add(member_id)
        self.typed_seatings += name.startswith(TYPED)


def body(event: ev.Event) -> object:
    """None for an event of a later Moothall."""
    kind = event.WhichOneof("body")
    return getattr(event, kind) if kind else None
