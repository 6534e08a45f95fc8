"""A laptop sleeps for days: the date moves, and no timer has fired when the next call comes."""

import pytest

from moothall.checkpoint.tokens import DAY
from moothall.client import attach
from support.rooms import refusal


async def test_the_hosts_next_call_and_next_stream_work(open_room, clock, home):
    room = await open_room()
    clock.jump(3 * DAY)
    await room.host.call("chat.post", text="good morning")
    await room.host.next("chat.posted", text="good morning")
    clock.jump(3 * DAY)
    async with attach(home=home) as again:
        events = again.events()
        assert (await anext(events)).HasField("room_ready")
        await events.aclose()


@pytest.mark.parametrize("nights", [1, 4])
async def test_a_guests_seat_outlasts_its_token_and_the_key_that_sealed_it(
    open_room, clock, nights
):
    room = await open_room()
    guest = await room.admit()
    for _ in range(nights):
        clock.jump(2 * DAY)
        await room.host.call("room.describe")
    await guest.call("chat.post", text="still here")
    await guest.next("chat.posted", text="still here")


async def test_a_pairing_that_ended_meanwhile_is_not_resumed(open_room, clock):
    room = await open_room()
    phone = await room.pair()
    clock.jump(3 * DAY)
    assert (await refusal(phone.call("history.list"))).reason == "pairing_ended"
