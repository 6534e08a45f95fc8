"""Who pays for an answer."""

import asyncio

import pytest

from support.briefings import decide, question
from support.rooms import refusal


@pytest.mark.threat("B6")
async def test_an_answer_counts_to_the_room_and_stops_at_its_cap(colleagues):
    room = await colleagues.room("hana", provider="anthropic")
    guest = await room.admit()
    await room.host.call("budget.set", scope="room", cap={"tokens": 18})

    await asyncio.gather(question(room, colleagues.person("ada")), decide(room))
    await asyncio.gather(refusal(question(room, colleagues.person("bo"))), decide(room))

    assert (
        await room.host.next("briefing.finished", request_id="q2")
    ).error.reason == "over_budget"
    lines = (await room.host.call("budget.show")).lines
    assert [(x.scope, x.spent.tokens) for x in lines] == [("room", 18), ("host", 0), ("m1", 0)]
    assert (len(room.model.requests), guest.seen("usage.counted")) == (1, [])
