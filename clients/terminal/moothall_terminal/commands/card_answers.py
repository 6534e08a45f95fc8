"""Turns a typed answer to a card into the operation for that kind of card."""

from moothall.client import Room
from moothall.errors import Invalid
from moothall_terminal.view.room_view import RoomView

OPERATIONS = (
    *("approval.decide", "join.decide", "prompt.decide", "access.decide"),
    *("briefing.decide", "import.decide"),
)


class Answers:
    """Always by id: a card that is withdrawn and replaced must not take the other's answer."""

    def __init__(self, room: Room, view: RoomView) -> None:
        self._call = room.call
        self._view = view

    async def yes(self, card: str, more: str) -> None:
        match card[:1], more:
            case "a", "" | "network":
                await self.decide(card, "CHOICE_ONCE", network=bool(more))
            case "k", "" | "viewer" | "participant":
                await self._call("join.decide", request_id=card, allow=True, role=more)
            case _, "":
                await self._plainly(card, allow=True)
            case _:
                raise Invalid("Only `network` can follow a command's id, and `viewer` a knock's.")

    async def no(self, card: str, reason: str) -> None:
        if card.lower().startswith("a"):
            await self.decide(card, "CHOICE_REJECT", reason=reason)
        else:
            await self._plainly(card.lower(), allow=False)

    async def decide(self, card: str, choice: str, reason: str = "", network: bool = False) -> None:
        if not card:
            raise self.which_card()
        answer = {"choice": choice, "reason": reason, "network": network}
        await self._call("approval.decide", answer, approval_id=card.lower())

    def which_card(self) -> Invalid:
        cards = self._view.cards
        if not cards:
            return Invalid("No card is open.")
        return Invalid(f"Answer a card by its id, as in /yes {next(iter(cards))}. See /cards.")

    async def _plainly(self, card: str, *, allow: bool) -> None:
        match card[:1]:
            case "k":
                await self._call("join.decide", request_id=card, allow=allow)
            case "r":
                await self._call("prompt.decide", run_id=card, allow=allow)
            case "w":
                await self._call("access.decide", request_id=card, allow=allow)
            case "o":
                await self._call("import.decide", offer_id=card, allow=allow)
            case "q":
                await self._call("briefing.decide", request_id=card, allow=allow)
            case _:
                raise self.which_card()
