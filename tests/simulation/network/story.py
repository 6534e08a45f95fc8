"""What happened under one seed, as the people and the tools saw it."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Move:
    """A call that somebody made."""

    by: str
    op: str
    fields: dict
    answers: list = field(default_factory=list)
    """The responses that came. There are two if the caller repeated it."""
    refusals: list = field(default_factory=list)

    def __str__(self):
        outcome = f"{len(self.answers)} answers, refusals {self.refusals}"
        return f"{self.op} {self.fields} by {self.by}, with {outcome}"


@dataclass
class Trace:
    """A tool's mark on the workspace."""

    subject: str
    allowed: bool
    """Whether the host had said yes to it by then."""


class Story:
    def __init__(self):
        self.lines = []
        self.counts = Counter()
        self.moves = []
        self.visits = []
        self.written = []
        """The whole text of each reply that the model began."""
        self.allowed = set()
        """The commands and paths on the cards that the host said yes to."""
        self.traces = []
        self.errors = []
        """What a living process logged as an error, or let escape."""

    def trace(self, *words):
        self.lines.append((asyncio.get_running_loop().time(), *words))

    def count(self, case, *details):
        self.counts[case] += 1
        self.trace(case, *details)

    def __str__(self):
        return "\n".join(f"{at:9.4f} {' '.join(map(str, words))}" for at, *words in self.lines)
