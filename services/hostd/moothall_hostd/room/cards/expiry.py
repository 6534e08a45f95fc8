"""A card that nobody answers lapses as a refusal, and invites, pairings and passes run out."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.members import door, invites
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import seconds


def next_lapse(state: RoomState) -> float | None:
    return min((at for at, _ in _deadlines(state)), default=None)


def lapse(state: RoomState, now: float) -> list[ev.Event]:
    """The first that is due. What it brings about may settle others, so ask again after it."""
    at, events = min(_deadlines(state), key=lambda each: each[0], default=(now, list))
    return events() if at <= now else []


def _deadlines(state: RoomState) -> Iterator[tuple[float, Callable[[], list[ev.Event]]]]:
    """When each lapses, and what happens then."""
    for card in state.cards:
        yield card.expires_at, partial(_unanswered, card)
    for invite in state.people.invites.values():
        yield seconds(invite.expires_at), partial(invites.end, state, invite.invite_id, by="")
    for member_id, until in state.people.seat_ends.items():
        yield until, partial(door.expire, state, member_id)


def _unanswered(card: Card[Any]) -> list[ev.Event]:
    return [card.settle(ev.ANSWER_LAPSED, by="")]
