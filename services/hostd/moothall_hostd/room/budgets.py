"""The host's caps, and what they refuse."""

from moothall import amounts
from moothall.errors import Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged, Cap, ShowBudgetResponse
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.state.spending import GUESTS, ROOM, Spend
from moothall_hostd.room.types import AGENT, DEVICE, HOST

UNPRICED_USD_PER_MILLION = 10.0
"""Above what most models cost, so that a cap in dollars errs on the host's side."""
_NEVER_PROMPT = (DEVICE, "importer")
_MOST_FORMER = 200


def set_cap(state: RoomState, scope: str, cap: Cap) -> list[ev.Event]:
    if scope == HOST or state.people.role_of(scope) in _NEVER_PROMPT:
        raise Invalid(f"{scope} has no cap. Name a guest, an agent's pass, guests or room.")
    if scope not in (ROOM, GUESTS) and scope not in state.spend.by_identity:
        raise NotFound(f"There is no member {scope!r}. Name one from /who, or guests, or room.")
    return [ev.Event(actor=HOST, budget_changed=BudgetChanged(scope=scope, cap=cap))]


def check(state: RoomState, member_id: str = "") -> None:
    """Refuse a request to the model for this member, or for the room alone."""
    totals = state.spend
    for spend in [totals.room, *([totals.by_identity[member_id]] if member_id else [])]:
        if _is_reached(spend, cap := totals.cap_of(spend)):
            whose = "The room" if spend is totals.room else member_id
            unpriced = cap.HasField("usd") and spend.spent.unpriced_tokens
            rate = f" {amounts.rate(UNPRICED_USD_PER_MILLION)}" if unpriced else ""
            raise Restricted(
                f"{whose} has reached a cap of {amounts.cap(cap)}, having spent "
                f"{amounts.spending(spend.spent)}.{rate} The host can raise it with /budget.",
                reason="over_budget",
            )


def count(run: Run | None, usage: ev.Usage) -> list[ev.Event]:
    """Without a run it is a briefing's, and guests are not told of those."""
    if run is None:
        return [ev.Event(actor=AGENT, only_for=[HOST], usage_counted=ev.UsageCounted(usage=usage))]
    counted = ev.UsageCounted(run_id=run.id, member_id=run.author, usage=usage)
    return [ev.Event(actor=AGENT, thread_id=run.thread_id, usage_counted=counted)]


def show(state: RoomState, by: str) -> ShowBudgetResponse:
    totals, whose = state.spend, [by]
    if state.people.member(by).role in (HOST, DEVICE):
        whose = [
            each for each in state.people.members if state.people.role_of(each) not in _NEVER_PROMPT
        ]
        spenders = {x.scope: x.spent.tokens for x in totals.by_identity.values() if x.spent.tokens}
        former = sorted(
            spenders.keys() - state.people.members.keys(), key=lambda x: (-spenders[x], x)
        )
        whose += former[:_MOST_FORMER]
    response = ShowBudgetResponse(
        guests_cap=totals.guests_cap, unpriced_usd_per_million=UNPRICED_USD_PER_MILLION
    )
    for scope, spend in [
        (ROOM, totals.room),
        *((each, totals.by_identity[each]) for each in whose),
    ]:
        cap = totals.cap_of(spend)
        response.lines.add(scope=scope, spent=spend.spent, cap=cap, reached=_is_reached(spend, cap))
    return response


def _is_reached(spend: Spend, cap: Cap) -> bool:
    spent = spend.spent
    usd = spent.usd + spent.unpriced_tokens * UNPRICED_USD_PER_MILLION / 1e6
    by_tokens = cap.HasField("tokens") and spent.tokens >= cap.tokens
    return by_tokens or (cap.HasField("usd") and usd >= cap.usd)
