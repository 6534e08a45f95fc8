import base64
from secrets import token_bytes

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.checkpoint.revocations import LocalRevocations
from moothall.checkpoint.tokens import DAY, Tokens
from moothall.client.room import ROOM
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Unauthenticated
from moothall.passes import Pass
from moothall.sealed.identity import RoomIdentity
from moothall.transport.grpc_errors import from_status
from moothall.v1.task_pb2 import KIND_AGENT
from moothall.v1.token_pb2 import Claims
from support.clients.wire import grpc_call, post_io
from support.rooms import raw_call


async def refusal(room, token):
    """Why the token does not work, or None."""
    _, reply = await post_io(room.ready.http, {"op": "room.describe"}, token)
    return reply["error"].get("reason", reply["error"]["type"]) if "error" in reply else None


async def watch(room, stack):
    """An open stream, and a function that reads it to its error."""
    channel = await stack.enter_async_context(grpc.aio.insecure_channel(room.ready.grpc))
    metadata = [("authorization", f"Bearer {room.token}")]
    call = channel.unary_stream(ROOM["room.watch"].path)(b"", metadata=metadata)
    await call.read()

    async def reason_it_ended():
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            while await call.read():
                pass
        return from_status(raised.value, None).reason

    return reason_it_ended


@pytest.mark.threat("C2")
async def test_a_client_can_neither_read_nor_make_a_token(open_room, clock):
    room = await open_room()
    prefix, _, sealed = room.token.rpartition(".")
    raw = base64.urlsafe_b64decode(sealed + "==")
    assert b"host" not in raw
    assert room.ready.room.encode() not in raw

    def token_of(raw):
        return f"{prefix}.{base64.urlsafe_b64encode(raw).decode().rstrip('=')}"

    claims = Claims(subject="host", role="host", audience=room.ready.room, expires_at=2e10)
    forged = [
        token_of(claims.SerializeToString()),
        token_of(raw[:12] + claims.SerializeToString() + raw[-16:]),
        Tokens(room.ready.room, clock).issue("host", "host"),
        *(token_of(raw[:n] + bytes([raw[n] ^ 1]) + raw[n + 1 :]) for n in range(0, len(raw), 9)),
    ]
    assert {await refusal(room, token) for token in forged} == {"bad_token"}
    assert await refusal(room, token_of(raw)) is None
    assert await refusal(room, None) == "unauthenticated"


@given(st.text(), st.booleans())
def test_any_other_text_is_refused_as_a_token(text, with_our_prefix):
    tokens = Tokens("room", SYSTEM_CLOCK)
    prefix = tokens.issue("a", "b").rpartition(".")[0] + "." if with_our_prefix else ""
    with pytest.raises(Unauthenticated):
        tokens.open(prefix + text)


def test_a_token_and_a_pass_have_one_spelling(clock):
    tokens = Tokens("room", clock)
    # Three lengths, so that base64 has each number of bits to spare.
    issued = [(tokens.open, tokens.issue("m" * size, "viewer")) for size in (1, 2, 3)]
    held = Pass.issue(RoomIdentity(bytes(32)), "p1", KIND_AGENT, 2**32)
    for read, token in [*issued, (lambda text: Pass.read(text, 0), held.token)]:
        read(token)
        others = {token[:-1] + chr(ord(token[-1]) + 1), token + "=", token + "=="}
        for other in (others | {token.replace("-", "+").replace("_", "/")}) - {token}:
            with pytest.raises(Unauthenticated):
                read(other)


@pytest.mark.threat("C3")
async def test_a_revoked_token_fails_and_its_streams_end(open_room, stack, clock):
    room = await open_room()
    stolen, reason_it_ended = room.token, await watch(room, stack)
    clock.advance(DAY / 2)
    await room.host.call("room.describe")
    assert room.token != stolen

    await room.host.call("token.revoke")

    assert await reason_it_ended() == "token_revoked"
    assert await refusal(room, stolen) == "token_revoked"
    await room.host.call("chat.post", text="the host carries on with the new token")
    await room.host.next("chat.posted")
    assert len(room.host.seen("room.ready")) == 1


@pytest.mark.threat("C14")
async def test_a_revocation_lasts_as_long_as_its_token(open_room, clock):
    room = await open_room()
    stolen = room.token
    await room.host.call("token.revoke")
    clock.advance(DAY - 1)
    guest = await room.admit()
    await room.host.call("member.kick", member_id=guest.id)
    assert await refusal(room, stolen) == "token_revoked"


@pytest.mark.threat("C13")
def test_keys_are_random_and_old_ones_are_dropped(clock):
    ours, theirs = Tokens("room", clock), Tokens("room", clock)
    assert not set(ours.keyring.keys.values()) & set(theirs.keyring.keys.values())
    old = ours.issue("host", "host")
    for _ in range(3):
        ours.keyring.rotate(keep=2)
    with pytest.raises(Unauthenticated):
        ours.open(old)


@pytest.mark.threat("T8")
def test_a_token_for_another_audience_fails_even_under_the_same_keys(clock):
    ours = Tokens("ours", clock)
    with pytest.raises(Unauthenticated):
        ours.open(Tokens("theirs", clock, ours.keyring).issue("m1", "participant"))


@pytest.mark.threat("C13")
async def test_the_key_rotates_and_nobody_is_logged_out(open_room, clock):
    room = await open_room()
    guest, before = await room.admit(), room.token
    guests_token = guest.client.seat.token

    clock.advance(DAY / 2)
    await guest.call("chat.post", text="still here")

    assert room.token.split(".")[1] != before.split(".")[1]
    assert await refusal(room, before) is None
    assert await refusal(room, room.token) is None
    assert guest.client.seat.token == guests_token


@pytest.mark.threat("C14")
async def test_a_token_expires_and_so_do_its_streams(open_room, clock, stack):
    room = await open_room()
    old, reason_it_ended = room.token, await watch(room, stack)
    clock.advance(DAY - 1)
    assert await refusal(room, old) is None
    clock.advance(1)
    assert await refusal(room, old) == "token_expired"
    assert await reason_it_ended() == "token_expired"


@pytest.mark.threat("C14")
async def test_a_revocation_is_kept_no_longer_than_its_token(clock):
    revocations = LocalRevocations(clock)
    await revocations.add("first", until=clock.now() + DAY)
    clock.advance(DAY - 1)
    await revocations.add("second", until=clock.now() + DAY)
    assert await revocations.among(["first", "second"]) == ["first", "second"]
    clock.advance(1)
    await revocations.add("third", until=clock.now() + DAY)
    assert await revocations.among(["first", "second"]) == ["second"]


@pytest.mark.threat("T8")
@pytest.mark.parametrize("kicked", [True, False])
async def test_a_stolen_token_fits_one_room_one_key_and_one_seat(open_room, kicked):
    room, other, key = await open_room(), await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    await other.admit(key=key)
    stolen = guest.client.seat.token
    await raw_call(await room.line(key), "room.describe", token=stolen)

    for attempt in (
        raw_call(await room.line(), "room.describe", token=stolen),
        raw_call(await other.line(key), "room.describe", token=stolen),
        raw_call(await room.line(key), "room.describe", token=room.token),
        grpc_call(room.ready.grpc, "room.describe", token=stolen),
    ):
        with pytest.raises(Unauthenticated, match="not valid here"):
            await attempt

    await (
        room.host.call("member.kick", member_id=guest.id) if kicked else guest.call("member.leave")
    )
    with pytest.raises(Unauthenticated, match="revoked"):
        await raw_call(await room.line(key), "history.list", token=stolen)


@pytest.mark.threat("T8")
async def test_a_guests_token_lasts_a_day_and_renews_while_they_are_seated(open_room, clock):
    room, key = await open_room(), token_bytes(32)
    guest = await room.admit(key=key)
    first = guest.client.seat.token

    clock.advance(DAY)

    with pytest.raises(Unauthenticated, match="expired"):
        await raw_call(await room.line(key), "room.describe", token=first)
    await guest.call("chat.post", text="a day later")
    await guest.next("chat.posted", text="a day later")
