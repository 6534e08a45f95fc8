"""The cards that wait for the host's answer. `room/cards/kinds.py` has a row for each kind."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.types import body_of, event_of, seconds

_Body = TypeVar("_Body", bound=Message)


@dataclass(frozen=True)
class CardKind:
    """All that sets one kind of card apart from the others."""

    name: str
    """Its label in metrics."""
    opened_by: type[Message]
    """An event with `expires_at`. One that has `held` opens a card only if that is set."""
    decided_by: type[Message]
    """An event with `answer`. It is for the same members as the one that opened the card."""
    request: type[Message]
    """The input of its `*.decide` operation. Its first field is the id, so named in all three."""
    not_open: str
    """How the error begins if no such card is open."""
    decide: Callable[..., list[ev.Event]]
    """Takes the state, the card, the request and who sent it, and gives the answer's events."""
    copied_to_forks: bool = True

    @cached_property
    def id_field(self) -> str:
        return str(self.request.DESCRIPTOR.fields[0].name)

    @property
    def events(self) -> tuple[type[Message], ...]:
        return self.opened_by, self.decided_by

    def decision(self, card: "Card[Any]", answer: ev.Answer) -> Message:
        of_run = {"run_id": card.run_id} if card.run_id else {}
        return self.decided_by(**{self.id_field: card.id, "answer": answer}, **of_run)

    def answer_in(self, event: ev.Event) -> ev.Answer:
        """The answer in an event that settled a card of this kind."""
        answer: ev.Answer = body_of(event).answer
        return answer


@dataclass(frozen=True)
class Card(Generic[_Body]):
    """A question that waits for the host. Unanswered, it lapses as a refusal."""

    kind: CardKind
    id: str
    body: _Body
    """The event that opened it."""
    asker: str
    """Its actor. If they lose their seat or their role, the card is withdrawn."""
    only_for: tuple[str, ...]
    run_id: str
    """Set if it belongs to a run, and ends with that."""
    expires_at: float
    thread_id: str

    def settle(self, answer: ev.Answer, by: str) -> ev.Event:
        return event_of(self.kind.decision(self, answer), by, self.only_for, self.thread_id)

    def answer(self, by: str, *, allow: bool) -> ev.Event:
        return self.settle(ev.ANSWER_ALLOWED if allow else ev.ANSWER_REFUSED, by)


@dataclass
class OpenCards:
    """Every card that is open, oldest first. A kind is named by the event that opens it."""

    _cards: dict[tuple[type, str], Card[Any]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Card[Any]]:
        return iter(self._cards.values())

    def __len__(self) -> int:
        return len(self._cards)

    def copy(self) -> "OpenCards":
        return OpenCards(dict(self._cards))

    def get(self, kind: type[_Body], card_id: str) -> Card[_Body] | None:
        return self._cards.get((kind, card_id))

    def of(self, kind: type[_Body]) -> list[_Body]:
        return [card.body for card in self if isinstance(card.body, kind)]

    def withdraw(self, which: Callable[[Card[Any]], object], by: str) -> list[ev.Event]:
        return [card.settle(ev.ANSWER_WITHDRAWN, by) for card in self if which(card)]

    def apply(self, kind: CardKind, event: ev.Event) -> Card[Any] | None:
        """Takes one of the kind's events, and gives the card that it settled, if any."""
        body = body_of(event)
        key = kind.opened_by, getattr(body, kind.id_field)
        if body.DESCRIPTOR is not kind.opened_by.DESCRIPTOR:
            return self._cards.pop(key, None)
        if getattr(body, "held", True):
            run_id, until = getattr(body, "run_id", ""), seconds(body.expires_at)
            only_for = tuple(event.only_for)
            self._cards[key] = Card(
                kind, key[1], body, event.actor, only_for, run_id, until, event.thread_id
            )
        return None
