"""When the model's context is too full, and which turns give way to a summary."""

from collections.abc import Sequence

from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.history import (
    ExternalContext,
    HistoryItem,
    Prompt,
    Summary,
    Undone,
)
from moothall_hostd.room.state.room_state import RoomState

BYTES_PER_TOKEN = 3
"""Between code and prose. A provider's own count is used wherever there is one."""
STANDING_TOKENS = 1000
"""The instructions and the tools."""


def estimate(turns: Sequence[HistoryItem]) -> int:
    return sum(map(turn_bytes, turns)) // BYTES_PER_TOKEN


def is_due(state: RoomState, window: int, notes: str) -> bool:
    return tokens_used(state, notes) >= window * 3 // 4


def tokens_used(state: RoomState, notes: str = "") -> int:
    unmeasured = 0, STANDING_TOKENS + len(notes.encode()) // BYTES_PER_TOKEN
    turns, tokens = state.thread.measured or unmeasured
    return tokens + estimate(state.thread.conversation[turns:])


def turns_to_replace(conversation: Sequence[HistoryItem], window: int) -> int:
    """All but a tail of a quarter of the window at most. None, if that would gain nothing."""
    cut, size = len(conversation), 0
    for place in range(len(conversation) - 1, 0, -1):
        size += turn_bytes(conversation[place])
        if size > window // 4 * BYTES_PER_TOKEN:
            break
        # A result stays with the message that called for it.
        if not isinstance(conversation[place], ev.ToolFinished):
            cut = place
    current = max(n for n, turn in enumerate(conversation) if isinstance(turn, Prompt))
    gains = any(n != current and not isinstance(conversation[n], Summary) for n in range(cut))
    return cut if gains else 0


def turn_bytes(turn: HistoryItem) -> int:
    if isinstance(turn, Prompt | Summary | ExternalContext | Undone):
        return len(turn.text.encode())
    if isinstance(turn, ev.ToolFinished):
        # The model is not sent the diff.
        return turn.ByteSize() - len(turn.change.diff.encode())
    return turn.ByteSize()
