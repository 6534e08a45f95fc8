"""A run's states, driven event by event with no room around them."""

import pytest

from moothall.errors import Denied
from moothall.v1 import events_pb2 as ev
from moothall_hostd.policy.actions import Read
from moothall_hostd.room.cards.approvals import start_tool
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.state.run import TRANSITIONS, Run, RunState
from moothall_hostd.room.threads.run_context import RunContext

CALL = ev.ToolCall(call_id="c", tool="read")
EVENTS = {
    "pass": ev.PromptPassed(),
    "begin": ev.RunStarted(),
    "ask": ev.ApprovalRequested(call_id="c"),
    "yes": ev.ApprovalDecided(answer=ev.ANSWER_ALLOWED),
    "no": ev.ApprovalDecided(answer=ev.ANSWER_REFUSED),
    "lapse": ev.ApprovalDecided(answer=ev.ANSWER_LAPSED),
    "withdraw": ev.ApprovalDecided(answer=ev.ANSWER_WITHDRAWN),
    "call": ev.ToolStarted(call_id="c"),
    "result": ev.ToolFinished(call_id="c"),
    "end": ev.RunFinished(),
}


def run_in(state):
    return Run("r1", "host", "", state, calls={"c": CALL})


@pytest.mark.parametrize(
    ("story", "end"),
    [
        ("end", "FINISHED"),
        ("pass", "QUEUED"),
        ("pass end", "FINISHED"),
        ("pass begin", "WORKING"),
        ("pass begin call", "CALLING"),
        ("pass begin call result end", "FINISHED"),
        ("pass begin ask", "ASKING"),
        ("pass begin ask yes", "APPROVED"),
        ("pass begin ask yes call", "CALLING"),
        ("pass begin ask yes result", "WORKING"),
        ("pass begin ask yes ask", "ASKING"),
        ("pass begin ask yes call ask yes call", "CALLING"),
        *((f"pass begin ask {answer}", "WORKING") for answer in ("no", "lapse", "withdraw")),
        # What the table does not allow moves nothing.
        ("begin", "HELD"),
        ("pass begin yes", "WORKING"),
        ("pass begin ask call", "ASKING"),
        ("pass begin ask no yes", "WORKING"),
        ("end pass begin ask yes", "FINISHED"),
    ],
)
def test_a_run_moves_by_its_events_and_has_a_grant_only_right_after_a_yes(story, end):
    run = run_in(RunState.HELD)
    for step in story.split():
        run.apply(EVENTS[step])
    assert run.state is RunState[end]
    assert run.grant == (EVENTS["ask"] if end == "APPROVED" else None)


def test_every_state_has_a_row_and_a_way_to_the_end():
    ending = {RunState.FINISHED}
    for _ in RunState:
        ending |= {state for state, row in TRANSITIONS.items() if ending & set(row.values())}
    assert ending == set(TRANSITIONS) == set(RunState)


@pytest.mark.threat("B4")
@pytest.mark.parametrize("state", ["HELD", "QUEUED", "ASKING", "FINISHED"])
def test_not_even_a_read_starts_unless_the_run_is_at_work(state):
    def start(run):
        room = RoomState()
        room.main.run = run
        return start_tool(RunContext(room, room.main, run), CALL, Read("notes"))

    assert start(run_in(RunState.WORKING))
    with pytest.raises(Denied):
        start(run_in(RunState[state]))
