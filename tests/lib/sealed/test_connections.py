import asyncio
from secrets import token_bytes

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from moothall.checkpoint.over_sealed import MAX_CALLS
from moothall.checkpoint.rate_limits import Rates
from moothall.client import join
from moothall.client.connection import Dropped
from moothall.client.room import CALL_SECONDS
from moothall.errors import Malformed, MoothallError, NotFound
from moothall.sealed.batches import BatchOpener, BatchSealer
from moothall.sealed.identity import RoomIdentity
from moothall.sealed.noise import Noise
from moothall.server.http_server import serve_http
from moothall.v1 import room_pb2 as rpc
from moothall.v1.sealed_pb2 import Batch, Call, Epoch
from moothall_hostd.api.relay import guest_sessions
from moothall_hostd.api.relay.guest_sessions import MAX_CONNECTIONS_PER_MEMBER, UNSEATED_SECONDS
from support.clock import ManualClock
from support.models.scripted import Pause, call
from support.rooms import LOOPBACK, raw_call


@given(st.integers(0, 200_000))
@example(65_518)
@example(65_519)
@example(2 * 65_518)
def test_a_message_of_any_size_crosses_noise_whole(size):
    identity, message = RoomIdentity(), token_bytes(size)
    host = Noise(identity.room, identity.noise_secret)
    guest = Noise(identity.room, token_bytes(32), identity.keys.noise_key)
    host.handshake(guest.handshake(host.handshake(guest.handshake())))
    *early, last = map(host.open, guest.seal(message))
    assert (set(early) <= {None}, last) == (True, message)


@pytest.mark.parametrize("size", [0, 31, 33])
def test_an_epoch_key_of_the_wrong_size_is_a_typed_error(size):
    identity = RoomIdentity()
    sealer = BatchSealer(identity)
    opener = BatchOpener(identity.keys.signing_key, Epoch(id=sealer.epoch.id, key=bytes(size)))
    with pytest.raises(Malformed, match="does not open"):
        opener.open(sealer.seal(Batch()))


async def test_someone_who_joins_in_mid_message_gets_the_text_so_far(open_room):
    pause = Pause()
    room = await open_room(model=[["One, ", "two, ", pause, "three."]])
    await room.host.prompt()
    await room.host.until(lambda: room.host.text() == "One, two, ")
    late = await room.admit()
    assert (await late.next("text.delta")).text == "One, two, "
    pause.go_on.set()
    assert (await late.next("message.finished")).text == late.text() == "One, two, three."


@pytest.mark.parametrize("finished_meanwhile", [False, True])
async def test_a_relay_restart_in_mid_reply_loses_and_doubles_nothing(
    open_room, finished_meanwhile
):
    first, second = Pause(), Pause()
    room = await open_room(model=[["o", first, "u", second, "t", call("bash", command="true")]])
    guest = await room.admit()
    await guest.prompt()
    await guest.next("text.delta")

    await room.relay.stop()
    await room.host.next("connection.lost")
    first.go_on.set()
    await room.host.next("text.delta", text="u")
    if finished_meanwhile:
        second.go_on.set()
        await room.host.next("message.finished")
    await room.relay.start()
    await room.host.next("connection.restored")
    await guest.next("text.delta", text="ut" if finished_meanwhile else "u")
    second.go_on.set()

    await guest.next("approval.requested")
    await room.host.answer()
    await guest.next("run.finished")
    await room.host.next("run.finished")
    assert guest.text() == "outdone"
    assert guest.stored() == [event for event in room.host.stored() if not event.only_for]


async def test_a_call_while_the_relay_is_dead_gets_a_typed_error(open_room):
    room, guests_clock = await open_room(), ManualClock()
    guest = await room.admit(clock=guests_clock)
    await room.relay.stop()
    await guest.next("connection.lost")
    calling = asyncio.create_task(guest.prompt())
    await guests_clock.pass_wait(CALL_SECONDS)
    with pytest.raises(NotFound, match="cannot be reached"):
        await calling
    assert (await room.host.run()).error.type == ""


async def test_guests_wait_out_a_restart_of_hostd_and_a_retry_still_takes_effect_once(open_room):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)

    async def say_once():
        line = await room.line(key)
        token = rpc.ResumeSeatResponse.FromString(await raw_call(line, "seat.resume")).seat.token
        await raw_call(line, "chat.post", rpc.PostChatRequest(text="hi"), token=token, retry_id="x")

    await say_once()
    await room.restart()
    await say_once()
    await guest.call("chat.post", text="end")
    await guest.next("chat.posted", text="end")
    assert [each.text for each in guest.seen("chat.posted")] == ["hi", "end"]


async def test_a_closed_room_ends_the_events_of_all(open_room):
    room = await open_room()
    guest = await room.admit()
    await room.host.call("room.close")
    for member in (guest, room.host):
        assert await member.ended() is None
        assert member.events[-1].HasField("room_closed")


async def test_a_history_above_4_mib_is_paged_and_a_stalled_reader_catches_up(open_room, stack):
    room, key = await open_room(rates=Rates(identity=10_000)), token_bytes(32)
    await room.admit(key=key)
    stalled = (await stack.enter_async_context(join(room.link, "gus", key=key))).events()
    while not (await anext(stalled)).HasField("member_joined"):
        pass

    said = [f"{number:04}{'語' * 7990}" for number in range(420)]
    for text in said:
        await room.host.call("chat.post", text=text)

    late = await room.admit("late")
    assert [each.text for each in late.seen("chat.posted")] == said
    heard = [(await anext(stalled)).chat_posted.text for _ in said]
    assert heard == said
    await stalled.aclose()


@pytest.mark.threat("T46")
async def test_a_connection_that_never_knocks_is_dropped(open_room, clock):
    room = await open_room()
    guest, idle = await room.admit(), await room.line()
    with pytest.raises(NotFound):
        await raw_call(idle, "no.such")
    clock.advance(UNSEATED_SECONDS)
    with pytest.raises(Dropped, match="Knock first"):
        await raw_call(idle, "seat.resume")
    await guest.call("room.describe")
    assert not guest.seen("connection.lost")


@pytest.mark.threat("T46")
async def test_one_guest_cannot_hold_many_connections_or_send_endless_pieces(open_room):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    lines = [await room.line(key) for _ in range(MAX_CONNECTIONS_PER_MEMBER)]
    assert (await guest.ended()).reason == "replaced"
    with pytest.raises(Dropped, match="at most 262,144 bytes"):
        await raw_call(lines[0], "seat.resume", b"x" * 400_000)
    await raw_call(lines[1], "seat.resume")


@pytest.mark.threat("T46")
async def test_a_connection_does_not_outlast_its_seat(open_room, clock):
    room, key = await open_room(), token_bytes(32)
    guest, lingering = await room.admit(key=key), await room.line(key)
    await raw_call(lingering, "seat.resume")
    clock.advance(UNSEATED_SECONDS)
    await guest.call("member.leave")
    clock.advance(UNSEATED_SECONDS)
    with pytest.raises(Dropped):
        await raw_call(lingering, "seat.resume")


@pytest.mark.threat("T46")
async def test_one_guests_many_pages_do_not_go_before_anothers_one(open_room):
    room = await open_room()
    greedy, modest = await room.admit("greedy"), await room.admit("modest")
    pages = [asyncio.create_task(greedy.call("history.list")) for _ in range(16)]
    await pages[0]
    await modest.call("history.list")
    assert not pages[-1].done()
    await asyncio.gather(*pages)


@pytest.mark.threat("T7")
@pytest.mark.parametrize(
    "reply",
    [r'{"output":{"\ud800":1}}', '{"output":7}', '{"error":[]}', "[", "x" * 100_000],
    ids=range(5),
)
async def test_whatever_a_relay_says_of_itself_gives_a_typed_error(stack, reply):
    routes = [Route("/io", PlainTextResponse(reply), methods=["POST"])]
    address = await stack.enter_async_context(
        serve_http(LOOPBACK, routes, CollectorRegistry(), None)
    )
    with pytest.raises(MoothallError):
        await stack.enter_async_context(join(f"http://{address}/r/{'a' * 26}#{'a' * 26}", "gus"))


@pytest.mark.threat("T46")
async def test_hostd_bounds_its_own_queue_and_connections_whatever_the_relay_does(
    open_room, monkeypatch
):
    monkeypatch.setattr(guest_sessions, "_QUEUE_BYTES", 4096)
    monkeypatch.setattr(guest_sessions, "MAX_CONNECTIONS", 1)
    room = await open_room()
    await room.admit()
    # gRPC loses a stream's status if our first write crosses it.
    with pytest.raises(NotFound, match=r"host ended|was lost"):
        await room.line()
    await room.host.call("chat.post", text="x" * 5000)
    assert (await room.host.next("connection.lost")).error.reason == "too_slow"


@pytest.mark.threat("T46")
async def test_a_connection_cannot_hold_many_calls_open(open_room):
    room = await open_room()
    line, knock = await room.line(), rpc.KnockRequest(code=room.link[-26:], name="gus")
    held = []
    with pytest.raises(Dropped, match="calls open"):
        for _ in range(MAX_CALLS + 1):
            held.append(line.call(Call(op="join.knock", input=knock.SerializeToString())))
            await anext(held[-1])
    for each in held:
        await each.aclose()
