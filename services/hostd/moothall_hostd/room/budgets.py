"""The host's caps, and what they refuse."""

from moothall import amounts
from moothall.errors import Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged, Cap, ShowBudgetResponse
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.spending import GUESTS, ROOM, Spend
from moothall_hostd.room.types import AGENT, DEVICE, HOST, Run

UNPRICED_USD_PER_MILLION = 10.0
"""Above what most models cost, so that a cap in dollars errs on the host's side."""
_NEVER_PROMPT = (DEVICE, "importer")
_MOST_FORMER = 200


def set_cap(state: RoomState, scope: str, cap: Cap) -> list[ev.Event]:
    if scope == HOST or state.role_of(scope) in _NEVER_PROMPT:
        raise Invalid(f"{scope} has no cap. Name a guest, an agent's pass, guests or room.")
    if scope not in (ROOM, GUESTS) and scope not in state.purses.by_mark:
        raise NotFound(f"There is no member {scope!r}. Name one from /who, or guests, or room.")
    return [ev.Event(actor=HOST, budget_changed=BudgetChanged(scope=scope, cap=cap))]


def check(state: RoomState, member_id: str = "") -> None:
    """Refuse a request to the model for this member, or for the room alone."""
    purses = state.purses
    for purse in [purses.room, *([purses.by_mark[member_id]] if member_id else [])]:
        if _is_reached(purse, cap := purses.cap_of(purse)):
            whose = "The room" if purse is purses.room else member_id
            unpriced = cap.HasField("usd") and purse.spent.unpriced_tokens
            rate = f" {amounts.rate(UNPRICED_USD_PER_MILLION)}" if unpriced else ""
            raise Restricted(
                f"{whose} has reached a cap of {amounts.cap(cap)}, having spent "
                f"{amounts.spending(purse.spent)}.{rate} The host can raise it with /budget.",
                reason="over_budget",
            )


def count(run: Run | None, usage: ev.Usage) -> list[ev.Event]:
    """Without a run it is a briefing's, and guests are not told of those."""
    if run is None:
        return [ev.Event(actor=AGENT, only_for=[HOST], usage_counted=ev.UsageCounted(usage=usage))]
    counted = ev.UsageCounted(run_id=run.id, member_id=run.author, usage=usage)
    return [ev.Event(actor=AGENT, usage_counted=counted)]


def show(state: RoomState, by: str) -> ShowBudgetResponse:
    purses, whose = state.purses, [by]
    if state.member(by).role in (HOST, DEVICE):
        whose = [each for each in state.members if state.role_of(each) not in _NEVER_PROMPT]
        spenders = {x.scope: x.spent.tokens for x in purses.by_mark.values() if x.spent.tokens}
        former = sorted(spenders.keys() - state.members.keys(), key=lambda x: (-spenders[x], x))
        whose += former[:_MOST_FORMER]
    shown = ShowBudgetResponse(
        guests_cap=purses.guests_cap, unpriced_usd_per_million=UNPRICED_USD_PER_MILLION
    )
    for scope, purse in [(ROOM, purses.room), *((each, purses.by_mark[each]) for each in whose)]:
        cap = purses.cap_of(purse)
        shown.lines.add(scope=scope, spent=purse.spent, cap=cap, reached=_is_reached(purse, cap))
    return shown


def _is_reached(purse: Spend, cap: Cap) -> bool:
    spent = purse.spent
    usd = spent.usd + spent.unpriced_tokens * UNPRICED_USD_PER_MILLION / 1e6
    by_tokens = cap.HasField("tokens") and spent.tokens >= cap.tokens
    return by_tokens or (cap.HasField("usd") and usd >= cap.usd)
