"""Caps on spending. One that the host set refuses, and the built-in one asks the host."""

from collections.abc import Collection
from typing import Any, NamedTuple

from moothall import amounts
from moothall.errors import Invalid, NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged, Cap, ShowBudgetResponse
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.state.spending import GUESTS, ROOM, Spend
from moothall_hostd.room.types import AGENT, DEVICE, HOST, event_of, timestamp

BUILT_IN_CAP = Cap(usd=10, tokens=10_000_000)
"""For each guest and pass. Its tokens are those with no known price."""
UNPRICED_USD_PER_MILLION = 10.0
"""Above what most models cost, so that a cap in dollars errs on the host's side."""
_NEVER_PROMPT = (DEVICE, "importer")
_MOST_FORMER = 200


class InFlight(NamedTuple):
    """A request to the model that has been sent and not yet counted."""

    member_id: str
    tokens: int


def set_cap(state: RoomState, scope: str, cap: Cap) -> list[ev.Event]:
    if scope == HOST or state.people.role_of(scope) in _NEVER_PROMPT:
        raise Invalid(f"{scope} has no cap. Name a guest, an agent's pass, guests or room.")
    if scope not in (ROOM, GUESTS) and scope not in state.spend.by_identity:
        raise NotFound(f"There is no member {scope!r}. Name one from /who, or guests, or room.")

    def is_answered(card: Card[Any]) -> bool:
        if not isinstance(card.body, ev.BudgetRequested):
            return False
        return scope == GUESTS or scope in state.spend.seats_of(card.asker)

    changed = BudgetChanged(scope=scope, cap=cap)
    return [*state.cards.withdraw(is_answered, HOST), event_of(changed, HOST)]


def check(state: RoomState, member_id: str = "") -> None:
    """Refuse a request to the model for this member, or for the room alone."""
    totals = state.spend
    for spend in [totals.room, *([totals.by_identity[member_id]] if member_id else [])]:
        cap = totals.cap_of(spend)
        if cap is None and spend.was_refused:
            raise Restricted(
                f"{member_id} has reached the cap for each guest, having spent "
                f"{amounts.spending(spend.spent)}, and the host has not allowed more. "
                "The host can raise it with /budget.",
                reason="over_budget",
            )
        if cap is not None and _is_reached(spend, cap):
            whose = "The room" if spend is totals.room else member_id
            unpriced = cap.HasField("usd") and spend.spent.unpriced_tokens
            rate = f" {amounts.rate(UNPRICED_USD_PER_MILLION)}" if unpriced else ""
            raise Restricted(
                f"{whose} has reached a cap of {amounts.cap(cap)}, having spent "
                f"{amounts.spending(spend.spent)}.{rate} The host can raise it with /budget.",
                reason="over_budget",
            )


def ask_if_reached(state: RoomState, member_id: str, now: float) -> list[ev.Event]:
    """One card for a person who has reached the built-in cap, however many runs they have."""
    spend = state.spend.by_identity[member_id]
    is_reached = state.spend.cap_of(spend) is None and _is_reached(spend, None)
    if not is_reached or member_id in paused(state):
        return []
    asked = ev.BudgetRequested(
        request_id=state.next_id("s", ev.BudgetRequested),
        member_id=member_id,
        spent=spend.spent,
        more=BUILT_IN_CAP,
        expires_at=timestamp(now + state.options.approval_seconds),
    )
    return [event_of(asked, member_id)]


def paused(state: RoomState) -> set[object]:
    """The members whose runs wait for the host to let them spend more."""
    asking = state.cards.of(ev.BudgetRequested)
    return {seat for card in asking for seat in state.spend.seats_of(card.member_id)}


def give_way(state: RoomState, run: Run) -> None:
    """A paused run keeps the main thread only while nobody else needs it."""
    if run is state.main.run and state.main.first_ready(paused(state)):
        raise Restricted(
            f"{run.author} has reached the cap for each guest, and someone else's prompt is "
            "waiting. The host has been asked for more. Prompt again to go on after their yes.",
            reason="over_budget",
        )


def has_room(state: RoomState, member_id: str, in_flight: Collection[InFlight]) -> bool:
    """False while requests that are not yet counted may have used up what is left of a cap."""
    if member_id == HOST:
        return True
    totals = state.spend
    spend = totals.by_identity[member_id]
    own = sum(each.tokens for each in in_flight if each.member_id in spend.identities)
    everyones = sum(each.tokens for each in in_flight)
    return not (
        _is_reached(spend, totals.cap_of(spend), own)
        or _is_reached(totals.room, totals.room.cap, everyones)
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
        guests_cap=BUILT_IN_CAP if totals.guests_cap is None else totals.guests_cap,
        guests_cap_built_in=totals.guests_cap is None,
        unpriced_usd_per_million=UNPRICED_USD_PER_MILLION,
    )
    for scope, spend in [
        (ROOM, totals.room),
        *((each, totals.by_identity[each]) for each in whose),
    ]:
        cap = totals.cap_of(spend)
        response.lines.add(
            scope=scope,
            spent=spend.spent,
            cap=_built_in_cap(spend) if cap is None else cap,
            reached=_is_reached(spend, cap),
            built_in=cap is None,
        )
    return response


def _built_in_cap(spend: Spend) -> Cap:
    return Cap(
        usd=spend.approved.usd + BUILT_IN_CAP.usd,
        tokens=spend.approved.unpriced_tokens + BUILT_IN_CAP.tokens,
    )


def _is_reached(spend: Spend, cap: Cap | None, more_tokens: int = 0) -> bool:
    """None is the built-in cap. `more_tokens` have yet to be counted, so their price is unknown."""
    spent = spend.spent
    usd = spent.usd + more_tokens * UNPRICED_USD_PER_MILLION / 1e6
    if cap is None:
        cap, tokens = _built_in_cap(spend), spent.unpriced_tokens
    else:
        tokens = spent.tokens
        usd += spent.unpriced_tokens * UNPRICED_USD_PER_MILLION / 1e6
    by_tokens = cap.HasField("tokens") and tokens + more_tokens >= cap.tokens
    return by_tokens or (cap.HasField("usd") and usd >= cap.usd)
