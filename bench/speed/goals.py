"""The work that is compared with the peer, and what each figure must reach."""

from collections.abc import Mapping
from dataclasses import dataclass

Figures = Mapping[str, float]


@dataclass(frozen=True)
class Goal:
    label: str
    work: str
    """A scenario and its options, which are the same for the peer."""
    parts: tuple[str, ...]
    """The figure is the sum of these."""
    least: float = 0.0
    most: float = float("inf")
    """Bounds on our figure divided by the peer's."""

    def figure(self, figures: Figures) -> float:
        return sum(figures[part] for part in self.parts)

    def verdict(self, ours: float, theirs: float) -> str:
        ratio = ours / theirs
        return f"{ratio:.3g}x, {'met' if self.least <= ratio <= self.most else 'MISSED'}"

    def __str__(self) -> str:
        return f"≥ {self.least:g}x" if self.least else f"≤ {self.most:g}x"


def paced(guests: int) -> str:
    return f"paced --guests {guests} --rate 100 --seconds 10"


def flat_out(guests: int) -> str:
    return f"fanout --guests {guests} --deltas 2000"


HISTORY = "history --events 10000"
_RATE, _DELAY = ("deliveries_per_s",), ("p99_ms",)
_CPU = ("host_cpu_s_per_100k", "relay_cpu_s_per_100k")
_MEMORY = ("relay_kib_per_connection",)

GOALS = (
    Goal("Flat out, 50 guests: deliveries a second", flat_out(50), _RATE, least=50),
    Goal("Flat out, 1 guest: deliveries a second", flat_out(1), _RATE, least=5),
    Goal("Paced, 10 guests: p99 ms", paced(10), _DELAY, most=1),
    Goal("Paced, 50 guests: CPU s per 100,000", paced(50), _CPU, most=0.25),
    Goal("Paced, 50 guests: p99 ms", paced(50), _DELAY, most=2),
    Goal("Paced, 200 guests: p99 ms", paced(200), _DELAY, most=0.1),
    Goal("History of 10,000: ms", HISTORY, ("history_ms",), most=0.2),
    Goal("Idle connection: KiB", "idle --connections 500", _MEMORY, most=1),
    Goal("--help: s", "startup", ("help_s",), most=0.1),
)
