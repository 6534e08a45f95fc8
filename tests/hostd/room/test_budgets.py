"""Spending and caps. The scripted Anthropic reports 18 tokens a turn, and the OpenAI none."""

import json
from secrets import token_bytes

import pytest

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import Cap
from moothall_hostd.room.state.spending import SpendTotals
from moothall_terminal.commands.budgets import parse
from support.models.scripted import Cached, Failure, Pause, call
from support.rooms import body, refusal

LOOK = call("glob", pattern="*")


async def lines(member):
    return {line.scope: line for line in (await member.call("budget.show")).lines}


async def cap(room, scope, **most):
    await room.host.call("budget.set", scope=scope, cap=most)


async def is_over(asking):
    return (await refusal(asking)).reason == "over_budget"


async def at_its_own_address(room, monkeypatch, model):
    """Without --base-url, where list prices hold."""
    provider = model.partition(":")[0]
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "a-key-for-a-test")
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", room.model.base_url(provider))
    await room.host.call("model.set", model=model)


@pytest.mark.threat("B6")
async def test_a_guests_cap_stops_their_run_and_outlasts_their_seat_and_a_restart(open_room):
    room, key = await open_room(provider="anthropic", model=[LOOK] * 3), token_bytes(32)
    guest, other = await room.admit(key=key), await room.admit("ola")
    await cap(room, guest.id, tokens=30)

    stopped = await guest.run()

    assert (stopped.outcome, stopped.error.reason) == (ev.RUN_OUTCOME_FAILED, "over_budget")
    assert "cap of 30 tokens, having spent 36 tokens" in stopped.error.message
    assert len(room.model.requests) == 2
    assert await is_over(guest.prompt())
    assert (await refusal(guest.call("budget.set", scope=guest.id))).type == "denied"
    assert (await other.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    own = await lines(guest)
    assert {x: (own[x].spent.tokens, own[x].reached) for x in own} == {
        "room": (72, False),
        "m1": (36, True),
    }

    await room.host.call("member.kick", member_id=guest.id)
    await room.restart()
    await room.host.skip_history()
    assert (await lines(room.host))["m1"].spent.tokens == 36
    back = await room.admit("someone else", key=key)
    assert await is_over(back.prompt())
    assert list(await lines(room.host)) == ["room", "host", "m2", "m3"]
    await cap(room, back.id)
    assert (await back.run()).outcome == ev.RUN_OUTCOME_COMPLETED


@pytest.mark.threat("B6")
async def test_the_default_binds_guests_and_passes_and_the_rooms_cap_binds_everyone(open_room):
    room = await open_room(provider="anthropic")
    guest, (_, bot) = await room.admit(), await room.with_pass()
    # With no known price, 18 tokens count as $0.00018.
    await cap(room, "guests", usd=0.0001)

    await guest.run()
    await bot.call("task.send", message_id="one", text="go")
    await room.host.next("run.finished", run_id="r2")

    assert "count as $10.00 a million" in (await refusal(guest.prompt())).message
    assert await is_over(bot.call("task.send", message_id="two", text="go"))
    await cap(room, guest.id, usd=1)
    for member in (guest, room.host, room.host):
        assert (await member.run()).outcome == ev.RUN_OUTCOME_COMPLETED
    await cap(room, "room", tokens=5 * 18)
    assert [await is_over(each.prompt()) for each in (guest, room.host)] == [True, True]
    for scope, most in (("host", {}), ("m9", {}), ("room", {"usd": -1}), ("room", {"usd": "NaN"})):
        assert (await refusal(cap(room, scope, **most))).type in ("invalid", "not_found")


@pytest.mark.threat("B6")
async def test_aborting_is_no_way_round_a_cap(open_room):
    room = await open_room(model=[["word " * 600, Pause()]])
    guest = await room.admit()
    await cap(room, guest.id, tokens=1500)
    first, queued = await guest.prompt("long " * 600), await guest.prompt()
    await guest.next("text.delta")

    await guest.call("run.abort", run_id=first)

    counted = await guest.next("usage.counted", run_id=first, member_id=guest.id)
    assert (counted.usage.estimated, counted.usage.output_tokens) == (True, 1000)
    assert counted.usage.input_tokens > 1000
    assert (await guest.next("run.finished", run_id=queued)).error.reason == "over_budget"
    assert len(room.model.requests) == 1


async def test_what_fails_midway_or_is_not_reported_is_estimated_and_a_refusal_is_free(
    open_room, clock
):
    room = await open_room(model=[Failure(400), "", ["half of it", Failure(500)]])
    await room.host.run()
    assert room.host.seen("usage.counted") == []
    await room.host.run()
    await room.host.prompt()
    await room.host.until(lambda: len(room.host.seen("usage.counted")) == 2)

    assert [each.usage.output_tokens for each in room.host.seen("usage.counted")] == [0, 4]
    spent = (await lines(room.host))["host"].spent
    assert spent.tokens == spent.estimated_tokens == spent.unpriced_tokens > 500


async def test_a_summary_counts_to_its_run_and_is_not_cached(open_room):
    room = await open_room(provider="anthropic", context_tokens=2000)
    guest = await room.admit()
    await room.host.run()

    run = await guest.run("long " * 2000)

    assert len(guest.seen("context.compacted")) == 1
    assert [x.run_id for x in guest.seen("usage.counted")] == ["r1", run.run_id, run.run_id]
    assert ["cache_control" in json.dumps(x) for x in room.model.requests] == [True, False, True]
    last = room.model.requests[-1]
    assert "cache_control" in last["messages"][-1]["content"][-1]
    assert "cache_control" not in last


async def test_caches_are_asked_for_and_cached_tokens_have_their_price(open_room, monkeypatch):
    model = [[Cached(read=9000, written=1000), "hello"], ["half ", Pause()]]
    room = await open_room(model=model)
    await at_its_own_address(room, monkeypatch, "anthropic:claude-haiku-4-5")

    await room.host.run()

    (sent,), usage = room.model.requests, (await room.host.next("usage.counted")).usage
    marks = [each["cache_control"] for each in (sent, sent["system"][-1], sent["tools"][-1])]
    assert [each["type"] for each in marks] == ["ephemeral"] * 3
    assert (usage.input_tokens, usage.cache_read_tokens, usage.estimated) == (10_011, 9000, False)
    assert usage.cache_cost_usd == pytest.approx((9000 * 0.1 + 1000 * 1.25) / 1e6)
    assert usage.cost_usd == pytest.approx(usage.cache_cost_usd + (11 + 7 * 5) / 1e6)

    await room.host.prompt()
    await room.host.next("text.delta", text="half ")
    await room.host.call("run.abort")
    cut = (await room.host.next("usage.counted")).usage
    assert (cut.estimated, cut.cost_usd) == (True, pytest.approx((11 + 2 * 5) / 1e6))

    await at_its_own_address(room, monkeypatch, "openai:gpt-6.1-terra")
    await room.host.run()
    await room.host.run()
    one, two = room.model.requests[-2:]
    assert one["prompt_cache_key"] == two["prompt_cache_key"]
    assert (two["input"][: len(one["input"])], two["tools"]) == (one["input"], one["tools"])


def test_a_teammate_is_one_person_on_any_device_and_an_older_log_still_counts():
    def joined(member_id, key, name=""):
        teammate = {"team": "core", "name": name} if name else None
        return {"member_joined": {"member_id": member_id, "key": key, "teammate": teammate}}

    totals = SpendTotals()
    for event in (
        joined("m1", b"laptop", "Ada"),
        {"run_started": {"run_id": "r1", "author": "m1"}},
        {"message_finished": {"usage": {"input_tokens": 1}}},
        {"budget_changed": {"scope": "m1", "cap": {"tokens": 50}}},
        joined("m2", b"phone"),
        {"usage_counted": {"member_id": "m2", "usage": {"input_tokens": 20}}},
        {"message_finished": {"usage": {"input_tokens": 20}}},
        {"budget_changed": {"scope": "m2", "cap": {"tokens": 90, "usd": 1}}},
        joined("m3", b"phone", "ada"),
        joined("m4", b"laptop"),
    ):
        totals.apply(body(ev.Event(**event)), event.get("actor", ""))
    assert (totals.by_identity["m4"].spent.tokens, totals.room.spent.tokens) == (21, 21)
    assert totals.by_identity["m4"].cap == Cap(tokens=50, usd=1)


async def test_a_guest_who_leaves_is_forgotten_unless_they_prompted_or_have_a_cap(open_room):
    room, key = await open_room(model=[["half ", Pause()]]), token_bytes(32)
    watcher, asker = await room.admit("wat"), await room.admit("ask")
    capped = await room.admit("cap", key=key)
    await cap(room, capped.id, tokens=7)
    await asker.prompt()
    await asker.next("text.delta")

    for each in (watcher, asker, capped):
        await each.call("member.leave")

    # A request that is cut short is counted after its author has gone.
    await room.host.next("usage.counted")
    (run,) = (await room.host.call("record.list")).runs
    assert (await lines(room.host))[asker.id].spent.tokens == run.spent.tokens > 0
    assert run.ended.name == "ask"
    assert (await refusal(cap(room, watcher.id, tokens=1))).type == "not_found"
    back = await room.admit("cap", key=key)
    assert (await lines(back))[back.id].cap == Cap(tokens=7)


def test_a_cap_is_read_as_it_was_meant_or_refused():
    assert parse("agent 7 $1,000.50 1.5M") == ("agent 7", {"usd": 1000.5, "tokens": 1_500_000})
    assert parse("room 900 tokens") == ("room", {"tokens": 900})
    assert parse("gus OFF") == ("gus", {})
    for words in ("gus", "gus 5", "$5", "5 tokens", "gus $1,5", "gus $-1", "gus $nan", "off"):
        with pytest.raises(Invalid):
            parse(words)
