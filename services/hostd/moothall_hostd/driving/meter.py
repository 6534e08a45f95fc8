"""Shares out what an agent says that it has used among the messages of its turn."""

import math
from typing import Any

from moothall.v1 import events_pb2 as ev

_MAX_TOKENS = 2**30


class Meter:
    def __init__(self) -> None:
        self._request = 0
        """The tokens of the latest request, until a message has them."""
        self._counted = 0
        """The tokens that this turn's messages have so far."""
        self._cost = self._charged = 0.0

    def note(self, update: dict[str, Any]) -> None:
        """A `usage_update`, whose cost is the whole session's."""
        self._request = _tokens(update.get("used"))
        match update.get("cost"):
            case {"currency": "USD", "amount": int(cost) | float(cost)} if math.isfinite(cost):
                self._cost = max(self._cost, cost)

    def take(self, ending: dict[str, Any] | None) -> ev.Usage | None:
        """`ending` is the answer to `session/prompt`, if the turn is over."""
        told = (ending or {}).get("usage") or {}
        tokens = max(self._request, _tokens(told.get("totalTokens")) - self._counted)
        output = min(tokens, _tokens(told.get("outputTokens")))
        usage = ev.Usage(input_tokens=tokens - output, output_tokens=output)
        if self._cost > self._charged:
            usage.cost_usd = self._cost - self._charged
        self._counted = self._counted + tokens if ending is None else 0
        self._request, self._charged = 0, self._cost
        return usage if usage.ByteSize() else None


def _tokens(told: object) -> int:
    return min(max(told, 0), _MAX_TOKENS) if isinstance(told, int) else 0
