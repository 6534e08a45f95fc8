"""When the model's context is too full, and which items give way to a summary."""

from collections.abc import Sequence

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.history import History, HistoryItem, Note, Prompt, Summary

BYTES_PER_TOKEN = 3
"""Between code and prose. A provider's own count is used wherever there is one."""
STANDING_TOKENS = 1000
"""The instructions and the tools."""


def estimate(items: Sequence[HistoryItem]) -> int:
    return sum(map(item_bytes, items)) // BYTES_PER_TOKEN


def is_due(history: History, window: int, instructions: str) -> bool:
    return tokens_used(history, instructions) >= window * 3 // 4


def tokens_used(history: History, instructions: str = "") -> int:
    unmeasured = 0, STANDING_TOKENS + len(instructions.encode()) // BYTES_PER_TOKEN
    counted, tokens = history.measured or unmeasured
    return tokens + estimate(history.items[counted:])


def items_to_replace(items: Sequence[HistoryItem], window: int) -> int:
    """How many of the oldest to summarise, so that the rest fill a quarter of the window at most.

    It is 0 if that would gain nothing.
    """
    cut, size = len(items), 0
    for place in range(len(items) - 1, 0, -1):
        size += item_bytes(items[place])
        if size > window // 4 * BYTES_PER_TOKEN:
            break
        # A result stays with the message that called for it.
        if not isinstance(items[place], ev.ToolFinished):
            cut = place
    current = max(n for n, item in enumerate(items) if isinstance(item, Prompt))
    gains = any(n != current and not isinstance(items[n], Summary) for n in range(cut))
    return cut if gains else 0


def item_bytes(item: HistoryItem) -> int:
    if isinstance(item, Prompt | Summary | Note):
        return len(item.text.encode())
    if isinstance(item, ev.ToolFinished):
        # The model is not sent the diff.
        return item.ByteSize() - len(item.change.diff.encode())
    return item.ByteSize()
