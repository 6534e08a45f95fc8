"""What each person and the room have spent, and their caps: a fold over the log."""

from copy import copy
from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged, Cap, Spending
from moothall.v1.thread_pb2 import LeaveRevoked
from moothall_hostd.room.types import HOST

ROOM = "room"
GUESTS = "guests"


def add(total: Spending, usage: ev.Usage) -> None:
    tokens = usage.input_tokens + usage.output_tokens
    total.tokens += tokens
    total.usd += usage.cost_usd
    total.unpriced_tokens += 0 if usage.HasField("cost_usd") else tokens
    total.estimated_tokens += tokens if usage.estimated else 0
    total.cached_tokens += usage.cache_read_tokens
    total.cache_usd += usage.cache_cost_usd


@dataclass
class UsageReader:
    """Finds the requests to the model in a log."""

    _counts: bool = False
    _running: tuple[str, str] = ("", "")

    def charge(self, body: object) -> ev.UsageCounted | None:
        if isinstance(body, ev.UsageCounted):
            self._counts = True
            return body
        if self._counts:
            return None
        # A log from before `usage.counted` has only what its replies say.
        match body:
            case ev.RunStarted():
                self._running = body.run_id, body.author
            case ev.MessageFinished(cut_short=ev.CUT_RUN_ENDED):
                return None
            case ev.MessageFinished() | ev.ContextCompacted():
                run_id, author = self._running
                return ev.UsageCounted(run_id=run_id, member_id=author, usage=body.usage)
            case ev.BriefingFinished():
                return ev.UsageCounted(usage=body.usage)
        return None


@dataclass(frozen=True)
class Costs:
    """What the room's runs have cost, and what its answers to teammates have."""

    runs: ev.Cost = field(default_factory=ev.Cost)
    briefings: ev.Cost = field(default_factory=ev.Cost)

    def after(self, charge: ev.UsageCounted | None) -> "Costs":
        # A briefing that failed before it reached the model has no usage, and cost nothing.
        if charge is None or not (charge.run_id or charge.usage.ByteSize()):
            return self
        cost, usage = self.runs if charge.run_id else self.briefings, charge.usage
        incomplete = cost.incomplete or not usage.HasField("cost_usd")
        cost = ev.Cost(usd=cost.usd + usage.cost_usd, incomplete=incomplete)
        return Costs(cost, self.briefings) if charge.run_id else Costs(self.runs, cost)


@dataclass
class Spend:
    """What one person has spent through all their seats, or the whole room has, and the cap."""

    scope: str
    spent: Spending = field(default_factory=Spending)
    cap: Cap = field(default_factory=Cap)
    identities: set[object] = field(default_factory=set)
    """The member ids, Noise keys and certified names that are this person's."""
    is_blank: bool = False
    """They have had one seat, no prompt, cap or revoked leave, so it is dropped when they go."""
    approved: Spending = field(default_factory=Spending)
    """What they had spent when the host last let them go on. The built-in cap counts from there."""
    was_refused: bool = False
    """The host did not let them go past the built-in cap."""

    def absorb(self, other: "Spend") -> None:
        """Two turned out to be one person. The stricter cap holds."""
        self.identities |= other.identities
        self.was_refused |= other.was_refused
        for total, more in ((self.spent, other.spent), (self.approved, other.approved)):
            for part, amount in more.ListFields():
                setattr(total, part.name, getattr(total, part.name) + amount)
        for part, most in other.cap.ListFields():
            if not self.cap.HasField(part.name) or most < getattr(self.cap, part.name):
                setattr(self.cap, part.name, most)


@dataclass
class SpendTotals:
    """What the room and each person in it have spent."""

    room: Spend = field(default_factory=lambda: Spend(ROOM))
    guests_cap: Cap | None = None
    """None until the host sets or lifts it."""
    by_identity: dict[object, Spend] = field(default_factory=lambda: {HOST: Spend(HOST)})
    costs: Costs = field(default_factory=Costs)
    reader: UsageReader = field(default_factory=UsageReader)

    def cap_of(self, spend: Spend) -> Cap | None:
        """The one that the host set. None where the built-in cap applies."""
        has_own = spend.scope in (ROOM, HOST) or spend.cap.ListFields()
        return spend.cap if has_own else self.guests_cap

    def seats_of(self, member_id: str) -> set[object]:
        """It holds each member id that this person has had. One who joins again gets a new id."""
        spend = self.by_identity.get(member_id)
        return {member_id, *(spend.identities if spend else ())}

    def apply(self, body: object, actor: str) -> None:
        if charge := self.reader.charge(body):
            self.costs = self.costs.after(charge)
            add(self.room.spent, charge.usage)
            if charge.member_id:
                add(self._used(charge.member_id).spent, charge.usage)
            return
        match body:
            case ev.MemberJoined():
                self._seat(body)
            case ev.PromptQueued():
                self._used(actor)
            case LeaveRevoked():
                self._used(body.member_id)
            case ev.MemberLeft() if (spend := self.by_identity[body.member_id]).is_blank:
                for identity in spend.identities:
                    del self.by_identity[identity]
            case BudgetChanged() if body.scope == GUESTS:
                self.guests_cap = copy(body.cap)
            case BudgetChanged():
                spend = self.room if body.scope == ROOM else self._used(body.scope)
                spend.cap, spend.was_refused = copy(body.cap), False

    def apply_answer(self, body: object, asked: object) -> None:
        """`asked` is the event that opened the card that this one settles."""
        if isinstance(body, ev.BudgetDecided) and isinstance(asked, ev.BudgetRequested):
            spend = self.by_identity[asked.member_id]
            spend.was_refused = body.answer in (ev.ANSWER_REFUSED, ev.ANSWER_LAPSED)
            if body.answer == ev.ANSWER_ALLOWED:
                spend.approved = copy(spend.spent)

    def _used(self, member_id: str) -> Spend:
        spend = self.by_identity[member_id]
        spend.is_blank = False
        return spend

    def _seat(self, member: ev.MemberJoined) -> None:
        identities: list[object] = [member.member_id, *([member.key] if member.key else [])]
        if member.HasField("teammate"):
            identities.append((member.teammate.team, member.teammate.name.lower()))
        known = {
            each.scope: each for identity in identities if (each := self.by_identity.get(identity))
        }
        spend, *others = known.values() or [Spend(member.member_id)]
        for other in others:
            spend.absorb(other)
            identities += other.identities
        spend.scope, spend.is_blank = member.member_id, not known
        spend.identities.update(identities)
        self.by_identity.update(dict.fromkeys(identities, spend))
