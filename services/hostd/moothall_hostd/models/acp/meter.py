"""Shares out what an agent says that it has used among the messages of its turn."""

import math
from typing import Any

from moothall.v1 import events_pb2 as ev
from moothall_hostd.models import prompts
from moothall_hostd.models.model import ModelRequest
from moothall_hostd.room.state.history import HistoryItem
from moothall_hostd.room.threads import compaction
from moothall_hostd.room.threads.compaction import BYTES_PER_TOKEN, STANDING_TOKENS

_MAX_TOKENS = 2**30


class Meter:
    """Turns an ACP agent's usage reports into the usage of each message."""

    def __init__(self) -> None:
        self._request = 0
        """The tokens of the latest request, until a message has them."""
        self._counted = 0
        """The tokens that this turn's messages have so far."""
        self._tells_each_request = False
        self._cost = self._charged = 0.0

    def note(self, update: dict[str, Any]) -> None:
        """A `usage_update`, whose cost is the whole session's."""
        self._request = _tokens(update.get("used"))
        match update.get("cost"):
            case {"currency": "USD", "amount": int(cost) | float(cost)} if math.isfinite(cost):
                self._cost = max(self._cost, cost)

    def at_call(self, guess: ev.Usage) -> ev.Usage:
        self._tells_each_request |= bool(self._request)
        # From such an agent, a call with no new figure is another of the same request's.
        told = ev.Usage(input_tokens=self._request)
        usage = self._settled(told if self._tells_each_request else guess)
        self._counted += usage.input_tokens + usage.output_tokens
        return usage

    def at_end(self, ending: dict[str, Any], guess: ev.Usage) -> ev.Usage:
        """`ending` is the answer to `session/prompt`, whose usage may be the whole turn's."""
        told = ending.get("usage") or {}
        tokens = max(self._request, _tokens(told.get("totalTokens")) - self._counted)
        output = min(tokens, _tokens(told.get("outputTokens")))
        usage = ev.Usage(input_tokens=tokens - output, output_tokens=output)
        self._counted = 0
        return self._settled(usage if tokens else guess)

    def cut_short(self, guess: ev.Usage) -> ev.Usage:
        guess.input_tokens = self._request or guess.input_tokens
        return self._settled(guess)

    def _settled(self, usage: ev.Usage) -> ev.Usage:
        if self._cost > self._charged:
            usage.cost_usd = self._cost - self._charged
        self._request, self._charged = 0, self._cost
        return usage


def estimate(request: ModelRequest, message: ev.MessageFinished) -> ev.Usage:
    """For when the agent gives no figure of its own."""
    items = [each for each in request.conversation if isinstance(each, HistoryItem)]
    rest = (prompts.worded(x) for x in request.conversation if not isinstance(x, HistoryItem))
    besides = STANDING_TOKENS + len("".join(rest).encode()) // BYTES_PER_TOKEN
    read, written = compaction.estimate(items) + besides, message.ByteSize() // BYTES_PER_TOKEN
    return ev.Usage(input_tokens=read, output_tokens=written, estimated=True)


def _tokens(told: object) -> int:
    return min(max(told, 0), _MAX_TOKENS) if isinstance(told, int) else 0
