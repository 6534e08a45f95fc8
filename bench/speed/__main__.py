"""Measures Moothall, in turn with the peer where its benchmark is present, and prints medians.

Each run's own figures go to standard error. It fails if a run's checks do, and not on a miss.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.speed.goals import GOALS, HISTORY, Figures, Goal, flat_out, paced

_OURS = (sys.executable, "-m", "bench.speed.scenario")
_WAYS = ("grpc", "websocket")
_LONG_HISTORY = "history --events 100000"
_OURS_ALONE = (
    _LONG_HISTORY,
    "unary --at-once 1",
    "unary --at-once 16",
    "link",
    f"{paced(10)} --way two-nodes",
    f"{flat_out(50)} --way two-nodes",
)
_ONCE = (
    f"{paced(10)} --way http-model",
    f"{flat_out(50)} --way http-model",
    *(f"crowd --rooms 1000 --guests 10 --way {way}" for way in _WAYS),
)


def _by_way(work: str) -> list[str]:
    return [work] * len(_WAYS) if work == "startup" else [f"{work} --way {way}" for way in _WAYS]


class _Runs:
    """The runs of one product."""

    def __init__(self, *command: str) -> None:
        self._command = command
        self._results: dict[str, list[Figures]] = defaultdict(list)

    def run(self, work: str) -> None:
        done = subprocess.run([*self._command, *work.split()], capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}\n{self._command[-1]} {work} failed")
        print(done.stdout, end="", file=sys.stderr, flush=True)
        self._results[work].append(json.loads(done.stdout))

    def median(self, work: str, goal: Goal) -> float:
        return statistics.median(map(goal.figure, self._results[work]))

    def medians(self, work: str) -> Figures:
        runs = self._results[work]
        names = [name for name, value in runs[0].items() if isinstance(value, float)]
        return {name: statistics.median(each[name] for each in runs) for name in names}


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|")


def _compare(ours: _Runs, peer: _Runs | None) -> None:
    head = ["Work", "Goal", "Peer", "By gRPC", "By WebSocket"]
    _row(head)
    _row("---" for _ in head)
    for goal in GOALS:
        figures = [ours.median(work, goal) for work in _by_way(goal.work)]
        if peer:
            theirs = peer.median(goal.work, goal)
            cells = [f"{_number(each)} ({goal.verdict(each, theirs)})" for each in figures]
            _row([goal.label, str(goal), _number(theirs), *cells])
        else:
            _row([goal.label, str(goal), "absent", *map(_number, figures)])


def _list(ours: _Runs, works: Sequence[str]) -> None:
    for work in works:
        figures = (f"{name} {_number(value)}" for name, value in ours.medians(work).items())
        print(f"{work}\n    {', '.join(figures)}")
    short, long = (ours.medians(w)["history_ms"] for w in (_by_way(HISTORY)[0], _LONG_HISTORY))
    print(f"Ten times the history takes {long / short:.1f} times as long. The goal is 12 at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, default=Path("../shared/peer/run"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ours = _Runs(*_OURS)
    peer = _Runs(str(options.peer.resolve())) if options.peer.exists() else None
    compared = dict.fromkeys(goal.work for goal in GOALS)
    for _ in range(options.rounds):
        for work in compared:
            for each in dict.fromkeys(_by_way(work)):
                ours.run(each)
            if peer:
                peer.run(work)
        for work in _OURS_ALONE:
            ours.run(work)
    _compare(ours, peer)
    print(flush=True)
    for work in _ONCE:
        ours.run(work)
    _list(ours, [*_OURS_ALONE, *_ONCE])


if __name__ == "__main__":
    main()
