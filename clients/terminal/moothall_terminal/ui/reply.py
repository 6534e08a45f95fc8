"""The answer that a front end gives when hostd asks for a provider or a key."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reply:
    """What the person answered to one of hostd's questions."""

    text: str = field(default="", repr=False)
    store: bool = False
    """It is a key, to be kept as `moothall login` would keep it."""
