"""The built-in cap, which asks the host. The scripted Anthropic reports 18 tokens a turn."""

import pytest

from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import Cap
from moothall_hostd.room import budgets, fold
from moothall_hostd.room.state.room_state import RoomState
from support.models.scripted import Pause, call
from support.rooms import refusal

LOOK = call("glob", pattern="*")
DONE = ev.RUN_OUTCOME_COMPLETED


@pytest.fixture
def two_turns(monkeypatch):
    monkeypatch.setattr(budgets, "BUILT_IN_CAP", Cap(usd=10, tokens=36))


async def decide(room, *, allow):
    card = await room.host.next("budget.requested")
    await room.host.call("budget.decide", request_id=card.request_id, allow=allow)
    return card


@pytest.mark.threat("B14")
@pytest.mark.parametrize(
    ("usage", "is_reached"),
    [
        ({"input_tokens": 9_999_999}, False),
        ({"input_tokens": 10_000_000}, True),
        ({"input_tokens": 50_000_000, "cost_usd": 9.99}, False),
        ({"input_tokens": 1, "cost_usd": 10}, True),
    ],
)
def test_the_cap_is_ten_dollars_or_ten_million_tokens_with_no_price(usage, is_reached):
    state = RoomState()
    fold.apply(state, ev.Event(member_joined={"member_id": "m1", "role": "participant"}))
    for member_id in ("host", "m1"):
        fold.apply(state, ev.Event(usage_counted={"member_id": member_id, "usage": usage}))

    assert bool(budgets.ask_if_reached(state, "m1", now=0)) == is_reached
    assert not budgets.ask_if_reached(state, "host", now=0)


@pytest.mark.threat("B14")
async def test_one_card_pauses_all_of_a_guests_threads_and_nobody_elses(open_room, two_turns):
    room = await open_room(provider="anthropic", threads_at_once=1)
    gus, ada = await room.admit("gus"), await room.admit("ada")
    room.model.scripts["otter"] = [LOOK, LOOK, "found it"]
    otter = await gus.start_thread("otter")
    card = await gus.next("budget.requested", member_id=gus.id)
    heron, in_main = await gus.start_thread("heron"), await gus.prompt("badger")

    await ada.run_thread("a question")
    assert (await room.host.run()).outcome == DONE
    assert (card.spent.tokens, card.more.tokens, len(room.model.requests)) == (36, 36, 4)
    assert len(room.host.seen("budget.requested")) == 1
    own = gus.call("budget.decide", request_id=card.request_id, allow=True)
    assert (await refusal(own)).type == "denied"

    # A yes pays for two more turns, and three runs each need one.
    await decide(room, allow=True)
    assert (await decide(room, allow=True)).spent.tokens == 72
    for run_id in (otter.run_id, heron.run_id, in_main):
        await gus.next("run.finished", run_id=run_id, outcome=DONE)
    await room.restart()
    line = next(x for x in (await room.host.call("budget.show")).lines if x.scope == gus.id)
    assert (line.spent.tokens, line.cap.tokens, line.built_in) == (90, 108, True)


@pytest.mark.parametrize("lapses", [False, True])
async def test_a_no_or_a_lapse_ends_the_runs_and_stands(open_room, two_turns, clock, lapses):
    room = await open_room(provider="anthropic", model=[LOOK, LOOK], approval_seconds=20)
    gus = await room.admit()
    first = await gus.start_thread()
    await gus.next("budget.requested")
    second = await gus.start_thread()

    clock.advance(21) if lapses else await decide(room, allow=False)

    for started in (first, second):
        error = (await gus.next("run.finished", run_id=started.run_id)).error
        assert error.reason == "over_budget"
        assert "36 tokens (all with no known price), and the host has not allowed" in error.message
    await room.restart()
    await gus.next("connection.restored")
    assert (await refusal(gus.prompt())).reason == "over_budget"
    await room.host.call("budget.set", scope="guests", cap={})
    assert (await gus.run()).outcome == DONE
    assert len(gus.seen("budget.requested")) == 1


async def test_a_paused_run_gives_up_the_main_thread_and_a_cap_answers_the_card(
    open_room, two_turns
):
    room = await open_room(provider="anthropic", model=[LOOK, LOOK])
    gus = await room.admit()
    paused = await gus.prompt()
    await gus.next("budget.requested")
    queued = await gus.prompt()

    assert (await room.host.run()).outcome == DONE

    ended = await gus.next("run.finished", run_id=paused)
    assert "someone else's prompt is waiting" in ended.error.message
    await room.host.call("budget.set", scope=gus.id, cap={"tokens": 50})
    await gus.next("budget.decided", answer=ev.ANSWER_WITHDRAWN)
    await gus.next("run.finished", run_id=queued, outcome=DONE)
    assert (await refusal(gus.prompt())).reason == "over_budget"


@pytest.mark.threat("B14")
@pytest.mark.parametrize("scope", ["guests", "room"])
async def test_threads_cannot_all_pass_a_cap_at_once(open_room, scope):
    room, pause = await open_room(provider="anthropic"), Pause()
    gus = await room.admit()
    await room.host.call("budget.set", scope=scope, cap={"tokens": 10})
    room.model.scripts["otter"] = [["otter ", pause, "ends"]]
    await gus.start_thread("otter")
    await gus.next("text.delta")
    others = [await gus.start_thread("heron") for _ in range(2)]
    await room.host.run_thread()

    pause.go_on.set()

    for started in others:
        ended = await gus.next("run.finished", run_id=started.run_id)
        assert ended.error.reason == "over_budget"
    assert len(room.model.requests) == 2
