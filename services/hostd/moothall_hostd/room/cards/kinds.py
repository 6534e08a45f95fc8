"""Every kind of card, and the one way in which a card is answered.

A new kind needs its events and its `*.decide` RPC in `proto/`, and a row here. The row gives it
that operation's handler and roles, its expiry, who sees it, the redaction of a guest's words in it,
its metrics, and its end when its asker leaves, its run ends or the room is forked.
"""

from typing import Any

from google.protobuf.message import Message

from moothall.errors import NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1 import room_pb2 as rpc
from moothall.v1.budget_pb2 import DecideBudgetRequest
from moothall_hostd.room.cards import approvals
from moothall_hostd.room.members import access, door
from moothall_hostd.room.outside import imports
from moothall_hostd.room.state.cards import Card, CardKind, OpenCards
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import DEVICE, HOST, body_of


class _HeldPrompt(CardKind):
    """It has no event with an answer: a yes passes the prompt, and all else ends its run."""

    @property
    def events(self) -> tuple[type[Message], ...]:
        return *super().events, ev.RunFinished

    def decision(self, card: Card[Any], answer: ev.Answer) -> Message:
        if answer == ev.ANSWER_ALLOWED:
            return ev.PromptPassed(run_id=card.id)
        return ev.RunFinished(run_id=card.id, outcome=ev.RUN_OUTCOME_REFUSED)

    def answer_in(self, event: ev.Event) -> ev.Answer:
        if event.HasField("prompt_passed"):
            return ev.ANSWER_ALLOWED
        if event.run_finished.outcome != ev.RUN_OUTCOME_REFUSED:
            return ev.ANSWER_WITHDRAWN
        return ev.ANSWER_REFUSED if event.actor else ev.ANSWER_LAPSED


def _yes_or_no(state: RoomState, card: Card[Any], request: Any, by: str) -> list[ev.Event]:
    return [card.answer(by, allow=request.allow)]


KINDS = (
    CardKind(
        name="knock",
        opened_by=ev.JoinRequested,
        decided_by=ev.JoinDecided,
        request=rpc.DecideJoinRequest,
        not_open="Nobody is waiting",
        decide=door.decide,
        copied_to_forks=False,
    ),
    CardKind(
        name="access",
        opened_by=ev.AccessRequested,
        decided_by=ev.AccessDecided,
        request=rpc.DecideAccessRequest,
        not_open="Nobody is asking",
        decide=access.decide,
        copied_to_forks=False,
    ),
    _HeldPrompt(
        name="prompt",
        opened_by=ev.PromptQueued,
        decided_by=ev.PromptPassed,
        request=rpc.DecidePromptRequest,
        not_open="No prompt is held",
        decide=_yes_or_no,
    ),
    CardKind(
        name="approval",
        opened_by=ev.ApprovalRequested,
        decided_by=ev.ApprovalDecided,
        request=rpc.DecideApprovalRequest,
        not_open="No card is open",
        decide=approvals.decide,
    ),
    CardKind(
        name="briefing",
        opened_by=ev.BriefingRequested,
        decided_by=ev.BriefingDecided,
        request=rpc.DecideBriefingRequest,
        not_open="No question is held",
        decide=_yes_or_no,
        copied_to_forks=False,
    ),
    CardKind(
        name="import",
        opened_by=ev.ImportOffered,
        decided_by=ev.ImportDecided,
        request=rpc.DecideImportRequest,
        not_open="No offer waits",
        decide=imports.decide,
    ),
    CardKind(
        name="budget",
        opened_by=ev.BudgetRequested,
        decided_by=ev.BudgetDecided,
        request=DecideBudgetRequest,
        not_open="Nobody waits to spend more",
        decide=_yes_or_no,
    ),
)
_BY_MESSAGE: dict[type, CardKind] = {
    x: kind for kind in KINDS for x in (*kind.events, kind.request)
}


def kind_of(event: ev.Event) -> CardKind | None:
    """The kind of card that such an event can open or settle."""
    return _BY_MESSAGE.get(type(body_of(event)))


def opens_card(event: ev.Event) -> bool:
    """Whether it is of a sort that can, as a prompt does when it is held."""
    return (kind := kind_of(event)) is not None and isinstance(body_of(event), kind.opened_by)


def track(cards: OpenCards, event: ev.Event) -> Card[Any] | None:
    """Open or close the event's card, if it has one. Gives the card that it closed."""
    kind = kind_of(event)
    return cards.apply(kind, event) if kind else None


def decide(state: RoomState, request: Message, by: str) -> list[ev.Event]:
    """Answer a card, with the input of any `*.decide` operation."""
    state.people.member(by, HOST, DEVICE)
    kind = _BY_MESSAGE[type(request)]
    card_id = getattr(request, kind.id_field)
    if not (card := state.cards.get(kind.opened_by, card_id)):
        raise NotFound(f"{kind.not_open} as {card_id!r}. It may have lapsed or been answered.")
    return kind.decide(state, card, request, by)


def may_see(member: ev.MemberJoined, event: ev.Event) -> bool:
    """A private event is for the members that it names. The host's devices see every card too."""
    if not event.only_for or member.member_id in event.only_for:
        return True
    return member.role == DEVICE and kind_of(event) is not None
