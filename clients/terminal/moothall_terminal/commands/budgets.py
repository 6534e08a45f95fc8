"""What /budget takes and shows."""

import re
from collections.abc import Callable
from decimal import Decimal

from moothall import amounts
from moothall.client import Room
from moothall.errors import Invalid
from moothall.v1.budget_pb2 import BudgetChanged, ShowBudgetResponse
from moothall_terminal.view.output import Output
from moothall_terminal.view.room_view import RoomView
from moothall_terminal.view.screen import YELLOW

SCOPES = ("room", "guests")
_NUMBER = r"((?:\d{1,3}(?:,\d{3}){1,4}|\d{1,15})(?:\.\d{1,6})?|\.\d{1,6})"
_DOLLARS = re.compile(rf"\${_NUMBER}", re.ASCII)
_TOKENS = re.compile(rf"{_NUMBER}([km]?)", re.ASCII)
_TIMES = {"": 1, "k": 1000, "m": 1_000_000}
_USAGE = (
    "Use /budget, or /budget WHO CAP. WHO is a member, guests or room. "
    "CAP is dollars as in $5, tokens as in 200k or 900 tokens, one of each, or off."
)


async def handle_input(
    room: Room, view: RoomView, output: Output, words: str, member_id: Callable[[str], str]
) -> None:
    if not words:
        _show(await room.call("budget.show"), view, output)
        return
    whom, cap = parse(words)
    scope = whom.lower() if whom.lower() in SCOPES else member_id(whom)
    await room.call("budget.set", scope=scope, cap=cap)


def changed(change: BudgetChanged, view: RoomView) -> str:
    names = {"room": "The room's cap", "guests": "The default cap for each guest"}
    whose = names.get(change.scope) or f"The cap of {view.who(change.scope)}"
    return f"{whose} is {amounts.cap(change.cap) or 'lifted'}."


def parse(typed: str) -> tuple[str, dict[str, float]]:
    """From the end, since a name can have spaces. A bare number could be either unit."""
    words = typed.split()
    if len(words) > 1 and words[-1].lower() == "off":
        return " ".join(words[:-1]), {}
    cap: dict[str, float] = {}
    while len(words) > 1:
        has_unit = words[-1].lower() == "tokens"
        word = words[-1 - has_unit].lower()
        if not has_unit and "usd" not in cap and (found := _DOLLARS.fullmatch(word)):
            cap["usd"] = float(found[1].replace(",", ""))
        elif "tokens" not in cap and (found := _TOKENS.fullmatch(word)) and (has_unit or found[2]):
            cap["tokens"] = int(Decimal(found[1].replace(",", "")) * _TIMES[found[2]])
        else:
            break
        words = words[: -1 - has_unit]
    if not cap or not words:
        raise Invalid(_USAGE)
    return " ".join(words), cap


def _show(shown: ShowBudgetResponse, view: RoomView, output: Output) -> None:
    for line in shown.lines:
        whose = "The room" if line.scope == "room" else view.who(line.scope)
        cap = f"Cap: {amounts.cap(line.cap) or 'none'}{', reached' * line.reached}."
        spent = amounts.spending(line.spent)
        output.note(f"{whose} has spent {spent}. {cap}", YELLOW if line.reached else "")
    if default := amounts.cap(shown.guests_cap):
        output.note(f"The default cap for each guest is {default}.", "")
    if any(line.cap.HasField("usd") and line.spent.unpriced_tokens for line in shown.lines):
        output.note(amounts.rate(shown.unpriced_usd_per_million), "")
