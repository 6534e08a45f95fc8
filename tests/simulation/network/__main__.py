"""Plays seeds: `PYTHONPATH=tests python -m simulation.network 0-10000`.

One seed alone tells its story.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import nullcontext

from simulation.network.guards import GUARDS, first_to_miss
from simulation.network.quotas import shortfalls
from simulation.network.seeds import play, report, seeds_in

PROGRESS_SEEDS = 250


def play_all(seeds, without):
    counts, failures = Counter(), 0
    with GUARDS.get(without, nullcontext)():
        for played, seed in enumerate(seeds, 1):
            story, broken = play(seed)
            counts += story.counts
            if len(seeds) == 1:
                print(story)
            if broken:
                failures += 1
                print(report(seed, broken, without), flush=True)
            if played % PROGRESS_SEEDS == 0:
                print(f"{played:,} played, {failures} failed", file=sys.stderr)
    for case, times in sorted(counts.items()):
        print(f"{times:9,} {case}")
    lacking = list(shortfalls(counts, len(seeds)))
    print(*lacking, f"{failures} of {len(seeds):,} seeds failed", sep="\n")
    print(f"{time.process_time():.0f} s of CPU", file=sys.stderr)
    return not (failures or lacking)


def try_each_guard(seeds):
    noticed = 0
    for guard in GUARDS:
        seed, promise = first_to_miss(guard, seeds)
        # A crash is more likely a removal that no longer fits the code.
        noticed += promise not in (None, "no crash")
        print(f"{guard}:", f"seed {seed} broke {promise!r}" if promise else "unnoticed", flush=True)
    return noticed == len(GUARDS)


def main():
    parser = argparse.ArgumentParser(prog="python -m simulation.network", description=__doc__)
    parser.add_argument("seeds", type=seeds_in, help="SEED, or FIRST-END without END itself")
    parser.add_argument(
        "--without", choices=[*GUARDS, "each"], help="take a guard out of the product"
    )
    given = parser.parse_args()
    if given.without == "each":
        return try_each_guard(given.seeds)
    return play_all(given.seeds, given.without)


sys.exit(not main())
