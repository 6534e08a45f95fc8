"""What a client knows of its room: a fold over the events, with no I/O and no rules."""

from dataclasses import dataclass

from moothall.v1 import events_pb2 as ev
from moothall.v1.room_pb2 import DescribeRoomResponse
from moothall.v1.team_pb2 import Teammate
from moothall.v1.undo_pb2 import RunChanged

TYPED = "~"
"""In a team's room, hostd puts it before each name that no certificate vouches for."""
_DIFFS_KEPT = 200
PASS_ROLES = ("agent", "importer")


@dataclass(frozen=True)
class Prompt:
    run_id: str
    author: str
    text: str
    task: ev.TaskOrigin | None = None
    """Set if it is an outside agent's."""


class RoomView:
    def __init__(self) -> None:
        self.me = ""
        self.operations: frozenset[str] = frozenset()
        """What the room last said that we may call."""
        self.names: dict[str, str] = {}
        """Of everyone who has ever had a seat."""
        self.teammates: dict[str, Teammate] = {}
        """Those of them who showed a team's certificate."""
        self.passes: set[str] = set()
        """Those of them who held a pass."""
        self.typed_seatings = 0
        """How many events have seated someone under a name with that mark."""
        self.roles: dict[str, str] = {}
        """Of those who have one now."""
        self.here: set[str] = set()
        self.cards: dict[str, ev.Event] = {}
        """Those that await the host's answer, by id."""
        self.rules: set[str] = set()
        self.queue: dict[str, Prompt] = {}
        self.running: Prompt | None = None
        self.changes: dict[str, RunChanged] = {}
        """Of the latest runs that changed files."""
        self.workspace = self.model = self.mode = ""
        self.tainted = False
        self.has_notes = False
        """The model has been given notes, whose taint stays."""
        self.sharing = "ask"
        self.connected = False
        self.context = ev.ContextUse()
        self.cost_usd = 0.0
        self.cost_is_whole = True
        """No reply has come without a price."""

    def who(self, member_id: str) -> str:
        """The id comes first, since that is the part that its owner did not choose."""
        return f"[{member_id}] {self.names.get(member_id, '')}".rstrip()

    def could_be_teammate(self, start: str) -> bool:
        """Whether a name that starts so is a teammate's, in the room or at its door."""
        knocking = (card.join_requested.teammate for card in self.cards.values())
        names = [each.name for each in (*self.teammates.values(), *knocking)]
        return any(name.casefold().startswith(start.casefold()) for name in names if name)

    def may(self, *operations: str) -> bool:
        return self.operations.issuperset(operations)

    def learn(self, room: DescribeRoomResponse) -> None:
        """Take in what the stored events do not tell."""
        self.operations = frozenset(room.operations)
        self.here = {member.member_id for member in room.members if member.here} | {self.me}
        self.model, self.mode, self.tainted = room.model, room.mode, room.tainted

    def apply(self, event: ev.Event) -> None:
        match body(event):
            case ev.RoomJoined() as joined:
                self.me, self.connected = joined.member_id, True
                self.here.add(self.me)
                self._seat(joined.member_id, joined.name, joined.role)
            case ev.RoomOpened() as opened:
                self.workspace, self.model = opened.workspace, opened.model
                self._seat("host", opened.host_name, "host")
            case ev.MemberJoined() as joined:
                self._seat(joined.member_id, joined.name, joined.role)
                if joined.HasField("teammate"):
                    self.teammates[joined.member_id] = joined.teammate
            case ev.MemberLeft() as left:
                self.roles.pop(left.member_id, None)
            case ev.RoleChanged() as changed:
                self.roles[changed.member_id] = changed.role
            case ev.PresenceChanged() as presence:
                (self.here.add if presence.here else self.here.discard)(presence.member_id)
            case ev.ConnectionLost() | ev.ConnectionRestored() as news:
                self.connected = isinstance(news, ev.ConnectionRestored)
            case ev.JoinRequested(request_id=card) | ev.AccessRequested(request_id=card):
                self.cards[card] = event
            case ev.ApprovalRequested(approval_id=card):
                self.cards[card] = event
            case ev.JoinDecided(request_id=card) | ev.AccessDecided(request_id=card):
                self.cards.pop(card, None)
            case ev.BriefingRequested(request_id=card, held=True):
                self.cards[card] = event
            case ev.ImportOffered(offer_id=card):
                self.cards[card] = event
            case ev.BriefingDecided(request_id=card) | ev.ImportDecided(offer_id=card):
                self.cards.pop(card, None)
            case ev.BriefingFinished() as paid if paid.HasField("usage") or paid.briefing.text:
                self._spend(paid.usage)
            case ev.UsageCounted(usage=usage) if usage.estimated:
                self._spend(usage)
            case ev.SharingChanged(sharing=sharing):
                self.sharing = sharing
            case ev.NotesGiven():
                self.tainted = self.has_notes = True
            case ev.ApprovalDecided(approval_id=card) | ev.PromptPassed(run_id=card):
                self.cards.pop(card, None)
            case ev.PromptQueued() as queued:
                task = queued.task if queued.HasField("task") else None
                self.queue[queued.run_id] = Prompt(queued.run_id, event.actor, queued.text, task)
                if queued.held:
                    self.cards[queued.run_id] = event
            case ev.RunStarted() as started:
                self.running = self.queue.pop(started.run_id, None)
                self.tainted = self.tainted if started.apart else started.tainted
            case ev.RunFinished(run_id=run_id):
                self.cards.pop(run_id, None)
                if not self.queue.pop(run_id, None):
                    self.running = None
            case ev.MessageFinished(cut_short=ev.CUT_RUN_ENDED):
                pass  # Its cost comes in `usage.counted`.
            case ev.MessageFinished() | ev.ContextCompacted() as spent:
                if spent.HasField("context") and not (self.running and self.running.task):
                    self.context = spent.context
                self._spend(spent.usage)
            case RunChanged() as changes:
                self.changes[changes.run_id] = changes
                if len(self.changes) > _DIFFS_KEPT:
                    del self.changes[next(iter(self.changes))]
            case ev.ContextCleared():
                self.context = ev.ContextUse(window=self.context.window)
                self.tainted = self.has_notes
            case ev.ToolFinished(source=source) if source:
                self.tainted |= not (self.running and self.running.task)
            case ev.ContextTrusted():
                self.tainted = False
            case ev.ModeChanged(mode=mode):
                self.mode = mode
            case ev.ModelChanged(model=model):
                self.model = model
            case ev.RuleAdded(rule_id=rule_id):
                self.rules.add(rule_id)
            case ev.RuleRemoved(rule_id=rule_id):
                self.rules.discard(rule_id)

    def _spend(self, usage: ev.Usage) -> None:
        self.cost_usd += usage.cost_usd
        self.cost_is_whole &= usage.HasField("cost_usd")

    def _seat(self, member_id: str, name: str, role: str) -> None:
        self.names[member_id], self.roles[member_id] = name, role
        if role in PASS_ROLES:
            self.passes.add(member_id)
        self.typed_seatings += name.startswith(TYPED)


def body(event: ev.Event) -> object:
    """None for an event of a later Moothall."""
    kind = event.WhichOneof("body")
    return getattr(event, kind) if kind else None
