"""What the seeds must have met. A run in which nothing went wrong has proved nothing."""

from fnmatch import filter as matching

from simulation.network.laptop import ENDINGS, MOMENTS
from simulation.network.wire import FAULTS, HOPS

SEEDS = 200
QUOTAS = {
    **{f"{hop} line: {fault}": 1 for hop in HOPS.values() for fault in FAULTS},
    **{f"* line: {fault}": 20 for fault in FAULTS},
    **{f"hostd {how} *": 15 for how in ENDINGS},
    **{f"hostd * {moment}": 3 for moment in MOMENTS},
    **{f"the node with the host {how}": 6 for how in ("drained", "crashed", "lost power")},
    "the node without the host *": 25,
    "a guest got in": 300,
    "a guest's client was killed": 25,
    "a guest's reply was lost": 40,
    "a guest came back to the same seat": 10,
    "a guest arrived mid-stream": 50,
    "a guest tried to approve a tool": 30,
    "a kicked guest came back": 10,
    "member.kick acknowledged": 60,
    "member.leave acknowledged": 15,
    "* acknowledged again": 200,
    "a call took effect unacknowledged": 10,
    "a card: ANSWER_LAPSED": 2,
    "*: TOOL_OUTCOME_SUCCEEDED": 150,
    "*: TOOL_OUTCOME_REFUSED": 80,
    "*: TOOL_OUTCOME_INTERRUPTED": 8,
    "a whole history was compared": 300,
    "a whisper was kept from a guest": 150,
    "a streamed message was compared": 1000,
    "a removed guest's key opened an earlier batch": 500,
    "someone was heard after the storm": 300,
}
"""The least for each `SEEDS` seeds: well under the usual, since any change deals them anew."""


def shortfalls(counts, seeds):
    for pattern, quota in QUOTAS.items():
        met, due = sum(counts[case] for case in matching(counts, pattern)), quota * (seeds // SEEDS)
        if met < due:
            yield f"Too seldom: {pattern!r} came {met} times, and {due} are due."
