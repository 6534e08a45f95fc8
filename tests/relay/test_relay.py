"""The relay, driven by bare streams so that either side can misbehave."""

import asyncio

import httpx
import pytest

from harness.wire import metric
from moothall.dial import dial
from moothall.errors import MoothallError
from moothall.pipe import SILENCE_SECONDS
from moothall.sealed.identity import RELAY_CLAIM, RoomIdentity
from moothall.v1.relay_pb2 import FromHost, HostRequest, HostResponse, JoinRequest, JoinResponse
from moothall_relay.limits import Limits


class Stream:
    def __init__(self, pipe, request, response):
        self.pipe, self._request, self._response, self._frames = pipe, request, response, []

    async def send(self, *frames, **fields):
        await self.pipe.send(self._request(frames=frames, **fields).SerializeToString())

    async def next(self, kind):
        while True:
            while not self._frames:
                self._frames += self._response.FromString(await self.pipe.receive()).frames
            if (frame := self._frames.pop(0)).HasField(kind):
                return frame

    async def reason_it_ended(self):
        with pytest.raises(MoothallError) as raised:
            while True:
                await self.pipe.receive()
        return raised.value.reason


class Bench:
    def __init__(self, relay, stack):
        self.relay, self.identity, self._stack = relay, RoomIdentity(), stack

    async def stream(self, op):
        kinds = (HostRequest, HostResponse) if op == "relay.host" else (JoinRequest, JoinResponse)
        return Stream(await self._stack.enter_async_context(dial(self.relay.url, op)), *kinds)

    async def claim(self, signer):
        host = await self.stream("relay.host")
        await host.send(keys=self.identity.keys)
        challenge = (await host.next("challenge")).challenge
        await host.send(FromHost(proof=signer.sign(RELAY_CLAIM, challenge)))
        return host

    async def knock(self):
        guest = await self.stream("relay.join")
        await guest.send(room=self.identity.room)
        return guest

    async def guest(self, listen=True):
        guest = await self.knock()
        await guest.next("keys")
        guest.number = (await self.host.next("arrived")).guest
        await self.host.send(FromHost(guest=guest.number, listen=listen))
        return guest

    async def still_serves(self, guest):
        await guest.send(b"ping")
        while (await self.host.next("noise")).guest != guest.number:
            pass
        await self.host.send(FromHost(guest=guest.number, noise=b"pong"))
        return (await guest.next("noise")).noise == b"pong"

    async def disconnects(self, reason):
        return await metric(self.relay.url, "moothall_relay_disconnects_total", reason=reason)


@pytest.fixture
def hosted(start_relay, stack, clock):
    async def start(**limits):
        bench = Bench(await start_relay(clock=clock, limits=Limits(**limits)), stack)
        bench.host = await bench.claim(bench.identity)
        await bench.host.next("ready")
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
async def test_only_the_holder_of_a_rooms_key_can_take_it(hosted):
    bench = await hosted()
    guest = await bench.guest()

    assert await (await bench.claim(RoomIdentity())).reason_it_ended() == "bad_proof"
    assert await bench.still_serves(guest)

    await (await bench.claim(bench.identity)).next("ready")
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
async def test_connections_are_capped_by_room_and_by_address(hosted):
    for limits, reason in (
        ({"guests_per_room": 1}, "room_full"),
        ({"connections_per_address": 2}, "too_many"),
    ):
        bench = await hosted(**limits)
        first = await bench.guest()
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
