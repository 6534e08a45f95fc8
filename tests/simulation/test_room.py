"""Random operations from random roles. `room/witness.py` holds what must never happen.

SIMULATION_SEEDS=7 replays one seed, and SIMULATION_SEEDS=0-5000 searches further.
"""

import os
from collections import Counter

import pytest

from moothall.v1.events_pb2 import Event
from moothall_hostd.api.roles import ROLES
from simulation.room.people import WEIGHTS
from simulation.room.world import World

SEEDS, STEPS = 150, 600
# They are asked of the room and put nothing in its log.
NOT_PLAYED = {
    *("budget.show", "record.list", "network.list", "thread.diff", "thread.list"),
    *("door.describe", "invite.show", "room.describe", "room.follow", "room.watch"),
    *("file.find", "presence.typing", "rule.list", "seat.resume", "token.revoke"),
    *("agent.list", "pass.list", "task.get", "task.list", "task.watch"),
    # These change the host's skills, and nothing of the room's state.
    *("skill.add", "skill.list", "skill.remove"),
}
# These need files, and the simulation in `files/` plays them.
NOT_PLAYED |= {"run.undo", "run.redo"}
FROM_OUTSIDE = ("run_changed", "run_undone", "run_redone", "run_retrying", "conflict_noticed")
FROM_OUTSIDE += ("skill_added", "skill_removed", "thread_copied", "task_changed")
# These concern the project's private files, which the room's state does not hold.
NOT_PLAYED |= {"file.list_private", "file.share", "file.unshare"}
# These change a file of the host's. The room only hears how its servers fare.
NOT_PLAYED |= {"mcp.add", "mcp.disable", "mcp.enable", "mcp.import", "mcp.list", "mcp.remove"}
FROM_OUTSIDE += ("mcp_changed", "mcp_failed")
STORED = [each.name for each in Event.DESCRIPTOR.oneofs[0].fields if each.number >= 20]
CASES = [
    *(f"{op}: done" for op in WEIGHTS),
    *(name.replace("_", ".", 1) for name in STORED if name not in FROM_OUTSIDE),
    *(
        f"the checkpoint stopped a {role}"
        for role in ("host", "participant", "viewer", "device", "former member")
    ),
    *(
        f"a tainted {kind} ran with a {role}'s yes"
        for kind in ("write", "command")
        for role in ("host", "device")
    ),
    *(f"stopped {what}" for what in ("other arguments", "another call", "a second start")),
    *(
        f"stopped by {guard}{when}"
        for guard in ("plan mode", "a deny rule")
        for when in ("", " after a yes")
    ),
    *(f"taint outlasted {what}" for what in ("compaction", "a restart", "a fork")),
    *(
        f"{name} was kept from a {role}"
        for name in ("chat.posted", "join.requested", "access.requested", "rule.added")
        for role in ("participant", "viewer")
    ),
    *(f"chat.posted was kept from a {role}" for role in ("host", "device")),
    "agent.added was kept from a participant",
    "the history left something out",
    "context.trust: conflict",
    "it ran unasked",
    "it ran unasked after /trust",
    "a card lapsed",
    "four offers were open",
    *(f"an offer ended by {what}" for what in ("import.decide", "time", "pass.revoke")),
    "a task went on from another",
    *("a question lapsed", "a question needed no card", "briefing.request: restricted"),
    *("notes were cleared", "notes were given during a run", "only notes tainted it"),
    "prompt.submit: restricted",
    "a tool was cut short",
    *("threads ran at once", "a run that waits for the host gave up its turn"),
    *(f"{whose} command in a thread had a yes" for whose in ("a guest's", "the host's")),
    *(
        f"a guest's command had leave {x}"
        for x in ("in that thread", "in every thread", "by the flag")
    ),
    "the host's command had leave in that thread",
    *(f"{what} was not enough" for what in ("leave in another thread", "another's leave")),
    "leave that was taken back was not enough",
    "the host's prompt after a guest's was not enough",
    "a command with leave was stopped",
    "a guest's comment reached a thread",
    "the main thread stayed clean beside a guest's",
]


def play(seed, reached):
    simulation = World(seed, reached)
    try:
        simulation.play(STEPS)
    except Exception as error:
        lately = (" ".join(str(each).split()) for each in simulation.story[-15:])
        error.add_note("\n".join([f"Replay it with SIMULATION_SEEDS={seed}. It ended:", *lately]))
        raise


@pytest.mark.threat("T1")
@pytest.mark.threat("T22")
@pytest.mark.threat("B4")
@pytest.mark.threat("B7")
@pytest.mark.threat("B10")
@pytest.mark.threat("B15")
def test_nothing_tainted_runs_unapproved_and_nothing_private_strays():
    chosen = [int(each) for each in os.environ.get("SIMULATION_SEEDS", "").split("-") if each]
    reached = Counter()
    for seed in range(chosen[0], chosen[-1] + 1) if chosen else range(SEEDS):
        play(seed, reached)
    assert chosen or [case for case in CASES if not reached[case]] == []


def test_every_operation_that_changes_the_room_is_played():
    assert WEIGHTS.keys() == set().union(*ROLES.values()) - NOT_PLAYED


def test_a_seed_tells_the_same_story_again():
    first, second = World(1, Counter()), World(1, Counter())
    first.play(STEPS)
    second.play(STEPS)
    assert first.story == second.story
