"""What the witness is told of each move, and how it traces words."""

import re
from dataclasses import dataclass, field

_MARK = re.compile(r"<\w+ \d+>")


@dataclass(frozen=True)
class Move:
    """What was being done when events came: an operation, a move of the agent's, or a restart."""

    op: str
    by: str = ""
    given: dict = field(default_factory=dict)


def marks(conversation):
    """Every prompt and chat message is a mark, so that it can be traced wherever it goes."""
    texts = (getattr(turn, "text", "") for turn in conversation)
    return {mark for text in texts for mark in _MARK.findall(text)}
