"""Text that a chat service offers. It waits on a card, and only a yes brings it to the model."""

from moothall.errors import NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall.v1.room_pb2 import DecideImportRequest
from moothall_hostd.room.state.cards import Card
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.types import HOST, timestamp

MAX_OPEN = 4


def offer(state: RoomState, text: str, digest: bytes, by: str, now: float) -> list[ev.Event]:
    """No event, if the same offer still stands."""
    state.people.member(by, "importer")
    if standing(state, digest, by):
        return []
    if len(state.cards.of(ev.ImportOffered)) >= MAX_OPEN:
        raise Restricted(
            f"{MAX_OPEN} offers are waiting for the host. Try again when they have answered one.",
            reason="too_many",
        )
    offered = ev.ImportOffered(
        offer_id=state.next_id("o", ev.ImportOffered),
        member_id=by,
        text=text,
        digest=digest,
        expires_at=timestamp(now + state.options.approval_seconds),
    )
    return [ev.Event(actor=by, only_for=[HOST], import_offered=offered)]


def standing(state: RoomState, digest: bytes, by: str) -> str:
    """The id of this pass's offer of that text, if its card is open or the model still has it."""
    for offer_id, receipt in state.outside.receipts.items():
        if (receipt.member_id, receipt.digest) == (by, digest) and (
            not receipt.answer or state.main.holds(state.outside.notes.get(offer_id))
        ):
            return offer_id
    return ""


def answer_to(state: RoomState, offer_id: str, by: str) -> ev.Answer:
    """Unspecified while its card is open."""
    receipt = state.outside.receipts.get(offer_id)
    if receipt is None or receipt.member_id != by:
        raise NotFound("This link has no such offer. Offer the text again.", reason="no_offer")
    return receipt.answer


def decide(
    state: RoomState, card: Card[ev.ImportOffered], request: DecideImportRequest, by: str
) -> list[ev.Event]:
    events = [card.answer(by, allow=request.allow)]
    if request.allow:
        given = ev.NotesGiven(
            notes_id=card.id, kind="import", name=state.people.members[card.asker].name
        )
        events.append(ev.Event(actor=HOST, notes_given=given))
    return events
