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

CHOSEN = [int(each) for each in os.environ.get("FILE_SEEDS", "").split("-") if each]
pytestmark = [pytest.mark.needs("bwrap"), pytest.mark.timeout(0 if CHOSEN else 900)]
SEEDS, MOST_SEEDS, STEPS = 3, 30, 40
CASES = [
    *(f"{tool} ran under {x}" for tool in ("bash", "edit") for x in ("bubblewrap", "landlock")),
    *("threads ran at once", "work after a proposal"),
    *("an apply", "an apply by file", "an apply of a removal of the host's line"),
    *("an apply beside the host's change to its file", "apply was refused: merge_conflict"),
    *("a branch", "a conflict was returned", "a decline", "an apply was undone"),
    *("a proposal left out: ignored", "a copy's history was read"),
    *("a kill between the files of an apply", "a kill between an apply's files and the log"),
    *("a save between the files of an apply", "a save while hostd was dead"),
    *("a kill in apply", "a kill in a start"),
]


async def play(seed, folder, reached, without=""):
    """What went wrong and the steps that led there, or nothing."""
    world = World(seed, folder / str(seed), reached, without)
    try:
        await world.play(STEPS)
    except Exception:
        return "\n".join([f"FILE_SEEDS={seed} failed:", *world.story, traceback.format_exc()])
    sweep(folder / str(seed))
    return ""


@pytest.mark.threat("B9")
@pytest.mark.threat("B11")
@pytest.mark.threat("B12")
async def test_only_what_was_applied_reaches_the_workspace_and_nothing_is_lost(tmp_path):
    reached, failed = Counter(), []

    def missed():
        return [] if CHOSEN else [case for case in CASES if not reached[case]]

    for seed in range(CHOSEN[0], CHOSEN[-1] + 1) if CHOSEN else range(MOST_SEEDS):
        # A seed may take another course on another machine, so more are played if a case is due.
        if not CHOSEN and seed >= SEEDS and not missed():
            break
        failure = await play(seed, tmp_path, reached, os.environ.get("FILE_WITHOUT", ""))
        print(failure or f"FILE_SEEDS={seed} passed", flush=True)
        failed += [seed] if failure else []
    print(*(f"{times:>7} {case}" for case, times in sorted(reached.items())), sep="\n")
    assert failed == []
    assert missed() == []


async def test_the_oracle_notices_a_guard_that_is_taken_out(tmp_path):
    failure = await play(0, tmp_path, Counter(), without="private-files")
    assert "Broken: no secret is in" in failure
