import asyncio
from contextlib import suppress

import httpx
import pytest

from moothall.address import Address
from moothall.errors import MoothallError
from moothall.sealed.identity import RoomIdentity
from moothall.server.service import CHORE_SECONDS
from moothall.transport.dial import WebSocketPipe
from moothall.transport.pipe import SILENCE_SECONDS
from moothall.v1.relay_pb2 import FromHost, JoinRequest, JoinResponse
from moothall_relay.limits import Limits
from support.clients.streams import Bench


@pytest.fixture(
    params=["grpc", "websocket", pytest.param("two nodes", marks=pytest.mark.needs("redis-server"))]
)
def hosted(request, start_relay, start_nodes, stack, clock, dead_port):
    """A room by each way that frames can take."""

    async def start(**limits):
        settings = {"clock": clock, "limits": Limits(**limits)}
        if request.param == "two nodes":
            near, far = await start_nodes(2, **settings)
            return await Bench(near, stack).open(relay=far)
        relay = await start_relay(**settings)
        if request.param == "websocket":
            relay.service.grpc = Address("127.0.0.1", dead_port)
        bench = await Bench(relay, stack).open()
        assert isinstance(bench.host.pipe, WebSocketPipe) == (request.param == "websocket")
        return bench

    return start


async def test_a_batch_reaches_only_those_whom_the_host_has_named(hosted):
    bench = await hosted()
    seated, knocking = await bench.guest(), await bench.guest(listen=False)
    await bench.host.send(FromHost(batch=b"news"), FromHost(guest=knocking.number, noise=b"wait"))
    assert (await seated.next("batch")).batch == b"news"
    assert JoinResponse.FromString(await knocking.pipe.receive()) == JoinResponse(
        frames=[{"noise": b"wait"}]
    )


@pytest.mark.threat("C6")
async def test_only_the_holder_of_a_rooms_key_can_take_it(hosted, clock):
    bench = await hosted()
    guest = await bench.guest()

    assert await (await bench.claim(RoomIdentity())).reason_it_ended() == "bad_proof"
    assert await bench.still_serves(guest)

    await (await bench.claim(bench.identity)).next("ready")
    clock.advance(CHORE_SECONDS)
    assert await bench.host.reason_it_ended() == "replaced"
    assert await guest.reason_it_ended() == "host_left"
    await (await bench.knock()).next("keys")


async def test_a_hosts_own_relay_takes_no_other_room(start_relay, stack):
    bench = Bench(await start_relay(only_room=RoomIdentity().room), stack)
    stranger = await bench.stream("relay.host")
    await stranger.send(keys=bench.identity.keys)
    assert await stranger.reason_it_ended() == "private_relay"
    assert await (await bench.knock()).reason_it_ended() == "no_room"


@pytest.mark.threat("T46")
@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (JoinRequest(frames=[b"x"] * 5000).SerializeToString(), "flooding"),
        (JoinRequest(frames=[b"x" * 70_000]).SerializeToString(), "too_large"),
        (b"\xff\xff", "malformed_frame"),
    ],
    ids=["flood", "oversized", "malformed"],
)
async def test_a_bad_guest_costs_only_its_own_connection(hosted, message, reason):
    bench = await hosted()
    bad, good = await bench.guest(), await bench.guest()
    await bad.pipe.send(message)
    assert await bad.reason_it_ended() == reason
    assert (await bench.host.next("left")).guest == bad.number
    assert await bench.disconnects(reason) == 1
    assert await bench.still_serves(good)


@pytest.mark.threat("T46")
async def test_a_frozen_reader_is_cut_off_and_the_rest_miss_nothing(hosted):
    bench = await hosted(guest_queue_bytes=1 << 20, host_burst=10**6)
    frozen, reading = await bench.guest(), await bench.guest()
    for number in range(256):
        batch = bytes([number]) * (256 << 10)
        await bench.host.send(FromHost(batch=batch))
        assert (await reading.next("batch")).batch == batch
    assert await bench.disconnects("too_slow") == 1
    assert await frozen.reason_it_ended() == "too_slow"


@pytest.mark.threat("T46")
async def test_a_flooding_host_is_slowed_and_loses_nothing(hosted, clock):
    bench = await hosted(host_burst=110, host_per_second=101)
    guest = await bench.guest()
    batch = FromHost(batch=b"x" * (100 * 1024 - 8))
    for _ in range(2):
        await bench.host.send(batch)
    await guest.next("batch")
    await clock.pass_wait(1)
    await guest.next("batch")


@pytest.mark.threat("T46")
async def test_a_batch_costs_more_as_its_audience_grows(hosted, clock):
    bench = await hosted(host_burst=16, host_per_second=4, deliveries_per_unit=1)
    guests = [await bench.guest() for _ in range(4)]
    await bench.host.send(*[FromHost(batch=b"x")] * 3)
    await guests[0].next("batch")
    await clock.pass_wait(1)
    await guests[0].next("batch")


@pytest.mark.threat("T46")
async def test_connections_are_capped_by_room_and_by_address(hosted):
    for limits, reason in (
        ({"guests_per_room": 1}, "room_full"),
        ({"connections_per_address": 2}, "too_many"),
    ):
        bench = await hosted(**limits)
        first = await bench.guest()
        with suppress(MoothallError):
            await (await bench.knock()).next("keys")
        assert await (await bench.knock()).reason_it_ended() == reason
        assert await bench.still_serves(first)


async def test_a_stream_that_never_speaks_is_ended(start_relay, stack, clock):
    mute = await Bench(await start_relay(clock=clock), stack).stream("relay.join")
    await clock.pass_wait(10)
    assert await mute.reason_it_ended() == "silent"


async def test_a_guest_that_falls_silent_is_ended(hosted, clock):
    bench = await hosted()
    silent, talking = await bench.guest(), await bench.guest()
    for _ in range(2):
        assert await bench.still_serves(talking)
        clock.advance(SILENCE_SECONDS)
    assert await silent.reason_it_ended() == "silent"
    assert await bench.still_serves(talking)


async def test_a_dropped_guest_gets_the_hosts_last_words_first(hosted):
    bench = await hosted()
    guest = await bench.guest()
    number = guest.number
    await bench.host.send(FromHost(guest=number, noise=b"bye"), FromHost(guest=number, drop=True))
    assert (await guest.next("noise")).noise == b"bye"
    assert await guest.reason_it_ended() == "dropped"


async def test_it_answers_probes_and_tells_a_browser_what_a_link_is(start_relay):
    relay = await start_relay()
    async with httpx.AsyncClient(base_url=relay.url) as client:
        pages = await asyncio.gather(*map(client.get, ["/healthz", "/readyz", "/r/anything"]))
    assert [page.status_code for page in pages] == [200] * 3
    assert "moothall join" in pages[2].text


@pytest.mark.threat("C6")
async def test_a_proof_cannot_be_used_twice(hosted):
    bench, challenges = await hosted(), set()
    for _ in range(2):
        host = await bench.stream("relay.host")
        await host.send(keys=bench.identity.keys)
        challenges.add((await host.next("challenge")).challenge)
    assert len(challenges) == 2


@pytest.mark.threat("T46")
@pytest.mark.parametrize(
    ("limits", "reason"),
    [({"host_frame_bytes": 1000}, "too_large"), ({"host_burst": 5}, "flooding")],
)
async def test_a_host_has_limits_too(hosted, limits, reason):
    bench = await hosted(**limits)
    await bench.host.send(FromHost(batch=b"x" * 20_000))
    assert await bench.host.reason_it_ended() == reason
