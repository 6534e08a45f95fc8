"""What a long-lived room lets go of. Its memory is measured by `make soak`."""

from moothall.checkpoint.rate_limits import LocalRateLimits
from moothall.v1 import events_pb2 as ev
from moothall_hostd.room.state.spending import SpendTotals
from moothall_hostd.storage.run_records import RunRecords
from support.clock import ManualClock
from support.rooms import body


def test_visitors_leave_nothing_in_the_spending_or_in_hostds_record():
    totals, records = SpendTotals(), RunRecords(brief=True)
    for number in range(3):
        seat = {"member_id": f"m{number}"}
        for event in ({"member_joined": seat | {"key": b"same"}}, {"member_left": seat}):
            totals.apply(body(ev.Event(**event)), event.get("actor", ""))
            records.apply(ev.Event(**event))
    assert (totals, records.people) == (SpendTotals(), {})


def test_a_run_that_has_ended_still_takes_its_changes_its_undo_and_a_fork():
    records, run = RunRecords(brief=True), {"run_id": "r1"}
    for event in (
        {"prompt_queued": run},
        {"run_finished": run},
        {"usage_counted": run | {"usage": {"input_tokens": 5}}},
        {"run_changed": run | {"file_count": 2}},
        {"run_undone": run | {"file_count": 2}},
        {"room_forked": {"source": "elsewhere"}},
    ):
        records.apply(ev.Event(actor="host", **event))
    kept = records.runs["r1"]
    assert (kept.spent.tokens, kept.changed.file_count, kept.undone.file_count) == (5, 2, 2)
    assert kept.copied_from == "elsewhere"


async def test_a_rate_budget_is_forgotten_only_once_it_has_refilled():
    clock = ManualClock()
    budgets = LocalRateLimits(clock)
    assert [budgets.take("busy", 2) for _ in range(3)] == [True, True, False]
    clock.advance(30)
    budgets.take("other", 2)
    assert [budgets.take("busy", 2) for _ in range(2)] == [True, False]
    clock.advance(60)
    budgets.take("newcomer", 2)
    assert list(budgets._buckets) == ["newcomer"]
