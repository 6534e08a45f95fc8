"""Text that a chat service offers. It waits on a card, and only a yes brings it to the model."""

from moothall.errors import NotFound, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads import external_context
from moothall_hostd.room.types import DEVICE, HOST, RoomOptions, timestamp

MAX_OPEN = 4


def offer(
    state: RoomState, terms: RoomOptions, text: str, digest: bytes, by: str, now: float
) -> list[ev.Event]:
    """No event, if `standing` has this offer already."""
    state.member(by, "importer")
    if standing(state, digest, by):
        return []
    if len(state.offers) >= MAX_OPEN:
        raise Restricted(
            f"{MAX_OPEN} offers are waiting for the host. Try again when they have answered one.",
            reason="too_many",
        )
    offered = ev.ImportOffered(
        offer_id=state.next_id("o"),
        member_id=by,
        text=text,
        digest=digest,
        expires_at=timestamp(now + terms.approval_seconds),
    )
    return [ev.Event(actor=by, only_for=[HOST], import_offered=offered)]


def standing(state: RoomState, digest: bytes, by: str) -> str:
    """The id of this pass's offer of that text, if its card is open or the model still has it."""
    for offer_id, receipt in state.receipts.items():
        if (receipt.member_id, receipt.digest) == (by, digest) and (
            offer_id in state.offers or external_context.is_held(state, state.notes.get(offer_id))
        ):
            return offer_id
    return ""


def answer_to(state: RoomState, offer_id: str, by: str) -> ev.Answer:
    """Unspecified while its card is open."""
    receipt = state.receipts.get(offer_id)
    if receipt is None or receipt.member_id != by:
        raise NotFound("This link has no such offer. Offer the text again.", reason="no_offer")
    return receipt.answer


def decide(state: RoomState, offer_id: str, by: str, *, allow: bool) -> list[ev.Event]:
    state.member(by, HOST, DEVICE)
    if offer_id not in state.offers:
        raise NotFound(f"No offer waits as {offer_id!r}. It may have lapsed or been answered.")
    if not allow:
        return [settle(offer_id, ev.ANSWER_REFUSED, by)]
    return [
        settle(offer_id, ev.ANSWER_ALLOWED, by),
        *external_context.give(state, state.imported(offer_id)),
    ]


def settle(offer_id: str, answer: ev.Answer, by: str) -> ev.Event:
    decided = ev.ImportDecided(offer_id=offer_id, answer=answer)
    return ev.Event(actor=by, only_for=[HOST], import_decided=decided)


def withdraw_all_of(state: RoomState, member_id: str, by: str) -> list[ev.Event]:
    theirs = [each for each in state.offers.values() if each.member_id == member_id]
    return [settle(each.offer_id, ev.ANSWER_WITHDRAWN, by) for each in theirs]
