"""Pairing the host's other device: over which links, and more than once."""

from dataclasses import replace
from secrets import token_bytes

import pytest

from moothall.link import Link
from support.rooms import refusal

ON_A_NETWORK = "http://relay.test:8470"
"""Named in links and never dialled."""


def by_loopback(link, relay):
    return replace(Link.parse(link), relay=relay.url)


@pytest.mark.parametrize("url", ["https://relay.test", "http://localhost:1", "http://[::1]:1"])
async def test_a_browser_can_open_a_pairing_link_over_https_or_loopback(
    open_room, start_relay, url
):
    room = await open_room(relay=(await start_relay(public_url=url)).url)
    assert (await room.host.call("device.pair")).link.startswith(f"{url}/r/")


async def test_over_plain_http_a_pairing_link_holds_no_address_for_a_browser(
    open_room, start_relay
):
    relay = await start_relay(public_url=ON_A_NETWORK)
    room = await open_room(relay=relay.url)
    made = await room.host.call("device.pair")
    assert made.link.startswith("moothall://")
    assert "." not in made.link
    assert "--public-url" in made.warning
    assert Link.parse(f"<{made.link}>").relay == ON_A_NETWORK
    assert (await room.host.call("invite.create")).link.startswith(ON_A_NETWORK)

    laptop = await room.knock("laptop", by_loopback(made.link, relay))
    await room.restart()
    assert laptop.id in [each.member_id for each in (await laptop.call("room.describe")).members]


async def test_pairings_that_a_browser_may_hold_end_when_the_link_becomes_plain_http(open_room):
    room = await open_room()
    phone, guest = await room.pair(), await room.admit()
    unused = (await room.host.call("device.pair")).link
    await room.relay.stop()
    await room.relay.start(public_url=ON_A_NETWORK)
    assert (await phone.ended()).reason == "pairing_ended"
    assert (await refusal(room.knock("tablet", unused))).reason == "bad_code"
    await guest.call("chat.post", text="a guest stays")


async def test_a_new_link_on_a_paired_device_is_used_up_and_renews_the_pairing(open_room, clock):
    room, key = await open_room(), token_bytes(32)
    phone = await room.pair(hours=1, key=key)
    link = (await room.host.call("device.pair", hours=3)).link
    assert (await room.knock("phone", link, key=key)).id == phone.id
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"

    await room.restart()
    clock.advance(3 * 3600 - 1)
    await phone.call("room.describe")
    clock.advance(1)
    assert (await phone.ended()).reason == "pairing_ended"


async def test_a_one_time_invite_is_used_up_by_someone_who_has_a_seat(open_room):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    link = (await room.host.call("invite.create", without_knock=True)).link
    assert (await room.knock(link=link, key=key)).id == guest.id
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"


async def test_a_pairing_link_is_used_up_by_someone_who_waits_at_the_door(open_room):
    room, key = await open_room(), token_bytes(32)
    room.knock("phone", key=key)
    await room.host.next("join.requested")
    link = (await room.host.call("device.pair")).link
    room.knock("phone", link, key=key)
    await room.host.next("member.joined", role="device")
    assert (await refusal(room.knock("eve", link))).reason == "bad_code"
