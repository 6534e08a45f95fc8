"""The commands that cap spending and show it: /budget and /spent."""

import re
from decimal import Decimal

from moothall import amounts
from moothall.errors import Invalid
from moothall.v1.budget_pb2 import Cap
from moothall_terminal.commands.command import Context, command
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


@command("/budget [MEMBER CAP]", "budget.set", words=["off"])
async def budget(room: Context, words: str) -> None:
    """Cap a member, guests or room, as in $5, 200k or off."""
    if not words:
        await spent.run(room, "")
        return
    whom, cap = parse(words)
    scope = whom.lower() if whom.lower() in SCOPES else room.member_id(whom)
    await room.call("budget.set", scope=scope, cap=cap)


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


@command("/spent", "budget.show")
async def spent(room: Context, _: str) -> None:
    """Show what has been spent, and the caps."""
    shown = await room.call("budget.show")
    for line in shown.lines:
        whose = "The room" if line.scope == "room" else room.view.who(line.scope)
        cap = f"Cap: {_cap(line.cap, line.built_in) or 'none'}{', reached' * line.reached}."
        amount = amounts.spending(line.spent)
        room.print(f"{whose} has spent {amount}. {cap}", YELLOW if line.reached else "")
    if default := _cap(shown.guests_cap, shown.guests_cap_built_in):
        room.print(f"The default cap for each guest is {default}.")
    in_dollars = (line for line in shown.lines if line.cap.HasField("usd") and not line.built_in)
    if any(line.spent.unpriced_tokens for line in in_dollars):
        room.print(amounts.rate(shown.unpriced_usd_per_million))


def _cap(cap: Cap, is_built_in: bool) -> str:
    return f"{amounts.cap(cap)}{' with no known price' * is_built_in}"
