"""A seed's outcome, in words that say how to see it again."""

import traceback

from simulation.network.verdict import Broken
from simulation.network.world import World


def seeds_in(text):
    first, _, end = text.partition("-")
    return range(int(first), int(end or int(first) + 1))


def play(seed):
    """Its story, and what it broke. That is None if every promise held."""
    world = World(seed)
    try:
        world.play()
    except Broken as broken:
        return world.story, broken
    except Exception:
        return world.story, Broken("no crash", traceback.format_exc())
    return world.story, None


def report(seed, broken, without=None):
    replay = f"PYTHONPATH=tests python -m simulation.network {seed}"
    return f"Seed {seed} broke {broken}\nReplay it with: {replay}" + (
        f" --without {without}" if without else ""
    )
