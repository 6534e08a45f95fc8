"""No unapproved byte reaches the workspace, and none of the host's is lost.

FILE_SEEDS=7 plays one seed, and FILE_SEEDS=0-500 searches further. FILE_WITHOUT names a guard in
`guards.py` to take out. A seed fixes the choices, but not how hostd's own threads interleave.
"""

import os
import traceback
from collections import Counter

import pytest

from moothall_hostd.sandbox.sweeper import sweep
from simulation.files.world import World

SEEDS, STEPS = 4, 40
CHOSEN = [int(each) for each in os.environ.get("FILE_SEEDS", "").split("-") if each]
CASES = []


async def play(seed, folder, reached, without=""):
    """What went wrong and the steps that led there, or nothing."""
    world = World(seed, folder / str(seed), reached, without)
    try:
        await world.play(STEPS)
    except Exception:
        return "\n".join([f"FILE_SEEDS={seed} failed:", *world.story, traceback.format_exc()])
    sweep(folder / str(seed))
    return ""


@pytest.mark.needs("bwrap")
@pytest.mark.threat("B9")
@pytest.mark.threat("B11")
@pytest.mark.threat("B12")
@pytest.mark.timeout(0 if CHOSEN else 600)
async def test_only_what_was_applied_reaches_the_workspace_and_nothing_is_lost(tmp_path):
    reached, failed = Counter(), []
    for seed in range(CHOSEN[0], CHOSEN[-1] + 1) if CHOSEN else range(SEEDS):
        failure = await play(seed, tmp_path, reached, os.environ.get("FILE_WITHOUT", ""))
        print(failure or f"FILE_SEEDS={seed} passed", flush=True)
        failed += [seed] if failure else []
    print(*(f"{times:>7} {case}" for case, times in sorted(reached.items())), sep="\n")
    assert failed == []
    assert CHOSEN or [case for case in CASES if not reached[case]] == []
