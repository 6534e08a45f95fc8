"""The commands that answer cards.

An answer always names its card: one that is withdrawn and replaced must not take the other's.
"""

from moothall.errors import Invalid, NotFound
from moothall_terminal.commands.command import Context, command, split
from moothall_terminal.view.cards.kinds import OPENED_BY
from moothall_terminal.view.room_view import RoomView

OPERATIONS = tuple(kind.operation for kind in OPENED_BY.values())


@command("/yes ID", *OPERATIONS)
async def yes(room: Context, words: str) -> None:
    """Allow what a card asks, once."""
    card, option = split(words.lower())
    event = room.view.cards.get(card)
    # On any other card, the same choice would add a rule or share private files.
    if option == "project" and not (event and event.approval_requested.network_host):
        raise Invalid("Only an open card that names a network host takes that answer.")
    await _answer(room, card, f"/yes ID {option}".rstrip())


@command("/no ID [REASON]", *OPERATIONS)
async def no(room: Context, words: str) -> None:
    """Refuse it. The model is told the reason."""
    card, reason = split(words)
    await _answer(room, card, "/no ID", reason)


@command("/always ID", "approval.decide", "rule.add")
async def always(room: Context, words: str) -> None:
    """Allow it, and add the card's allow rule."""
    await _answer(room, words, "/always ID")


@command("/block ID [REASON]", "approval.decide")
async def block(room: Context, words: str) -> None:
    """Refuse it, and add the card's deny rule."""
    card, reason = split(words)
    await _answer(room, card, "/block ID", reason)


@command("/cards")
async def cards(room: Context, _: str) -> None:
    """Show the open cards again."""
    if not room.view.cards:
        raise which_card(room.view)
    room.output.show_cards()


def which_card(view: RoomView) -> Invalid:
    if not view.cards:
        return Invalid("No card is open.")
    return Invalid(f"Answer a card by its id, as in /yes {next(iter(view.cards))}. See /cards.")


async def _answer(room: Context, card: str, form: str, reason: str = "") -> None:
    if not (card := card.lower()):
        raise which_card(room.view)
    # A script can answer a card that has not reached this client yet. Ids are unique in a room,
    # so each kind's operation is then tried, and only the right one finds the card.
    event = room.view.cards.get(card)
    kinds = [OPENED_BY[event.WhichOneof("body") or ""]] if event else list(OPENED_BY.values())
    if not any(form in kind.requests for kind in kinds):
        forms = ", ".join(dict.fromkeys(each for kind in kinds for each in kind.requests))
        raise Invalid(f"That is not an answer to {card[:20]}. Use one of: {forms}.")
    for kind in (each for each in kinds if form in each.requests):
        request = {kind.id_field: card, **kind.requests[form]}
        if "reason" in request:
            request["reason"] = reason
        try:
            await room.call(kind.operation, request)
            return
        except NotFound as error:
            if event or error.reason:
                raise
    raise NotFound(f"No card is open as {card[:20]!r}. It may have lapsed or been answered.")
