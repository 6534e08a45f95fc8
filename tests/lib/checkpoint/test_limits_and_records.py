import asyncio
import json
from contextlib import suppress
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moothall.checkpoint.rate_limits import Rates
from moothall.client.room import ROOM
from moothall.errors import Denied, Invalid, Malformed, MoothallError, Restricted, Unauthenticated
from moothall.transport.envelope import Envelope, from_json
from moothall.transport.operations import RELAY
from moothall.v1 import room_pb2 as rpc
from support.clients.wire import grpc_call, metric, post_io
from support.rooms import raw_call

DESCRIBE = {"op": "relay.describe"}


@pytest.mark.threat("C1")
async def test_a_malformed_envelope_is_refused_before_its_token_is_looked_at(open_room):
    room = await open_room()
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"op":3}', b'{"op":"a","inpt":{}}'):
        status, reply = await post_io(room.ready.http, body, token="not-a-token")
        assert (status, reply["error"]["type"]) == (400, "malformed"), body[:20]
    with pytest.raises(Malformed):
        await grpc_call(room.ready.grpc, "room.describe", b"\xff\xff", "not-a-token")


async def test_an_unknown_operation_suggests_the_nearest(open_room):
    room = await open_room()
    status, reply = await post_io(room.ready.http, {"id": "1", "op": "prompt.sumbit"}, room.token)
    assert (status, reply["id"], reply["error"]["type"]) == (404, "1", "not_found")
    assert "Did you mean prompt.submit?" in reply["error"]["message"]


@pytest.mark.threat("C5")
@pytest.mark.parametrize(
    ("op", "given", "fields"),
    [
        ("prompt.submit", {}, ["text"]),
        ("prompt.submit", {"text": " \n"}, ["text"]),
        ("prompt.submit", {"text": "x" * 32_001}, ["text"]),
        ("prompt.submit", {"text": "\ud800"}, ["text"]),
        ("prompt.submit", {"text": 7, "txet": "a"}, ["text", "txet"]),
        ("prompt.submit", {"\ud800": 1}, ["?"]),
        ("approval.decide", {"choice": "\ud800"}, ["choice"]),
        ("approval.decide", {}, ["approval_id", "choice"]),
        ("approval.decide", {"approval_id": "a1", "choice": "yes"}, ["choice"]),
        ("approval.decide", {"approval_id": "a1", "choice": 99}, ["choice"]),
        ("join.decide", {"request_id": "k1", "allow": "false"}, ["allow"]),
    ],
)
async def test_bad_input_is_refused_with_its_fields_named(open_room, op, given, fields):
    room = await open_room()
    envelope = json.dumps({"op": op, "input": given}).encode()
    status, reply = await post_io(room.ready.http, envelope, room.token)
    assert (status, reply["error"]["type"]) == (422, "invalid")
    assert [each["field"] for each in reply["error"]["errors"]] == fields


async def test_a_prompt_of_32000_characters_passes_in_any_script(open_room):
    room = await open_room()
    guest = await room.admit()
    await guest.prompt("😀" * 32_000)
    assert (await guest.next("prompt.queued")).text == "😀" * 32_000


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@given(st.data())
def test_any_json_input_gives_a_request_or_a_typed_error(data):
    kind = data.draw(st.sampled_from([each.request for each in ROOM.values()]))
    names = st.sampled_from([field.name for field in kind.DESCRIPTOR.fields] + ["other"])
    line = json.dumps({"op": "x", "input": data.draw(st.dictionaries(names, JSON))})
    try:
        outcome = from_json(kind, Envelope.parse(line.encode()).call()[1])
    except MoothallError as error:
        outcome = error
    assert isinstance(outcome, kind | Invalid)


@pytest.mark.threat("C15")
async def test_a_request_over_its_size_limit_is_restricted_by_every_way(open_room):
    room = await open_room()
    large = rpc.KickRequest(member_id="m" * 5000)
    with pytest.raises(Restricted, match="at most 4,096 bytes"):
        await grpc_call(room.ready.grpc, "member.kick", large, room.token)
    with pytest.raises(Restricted, match="at most 4,096 bytes"):
        await raw_call(await room.line(), "member.kick", large)
    for size in (5000, 2_000_000):
        envelope = {"op": "member.kick", "input": {"member_id": "m" * size}}
        status, reply = await post_io(room.ready.http, envelope, room.token)
        assert (status, reply["error"]["type"]) == (413, "restricted")


@pytest.mark.threat("C12")
async def test_an_identity_has_one_rate_limit_and_others_keep_theirs(open_room, clock):
    room = await open_room(rates=Rates(identity=10))
    loud, quiet = await room.admit("loud"), await room.admit("quiet")
    outcomes = await asyncio.gather(
        *(loud.call("room.describe") for _ in range(15)), return_exceptions=True
    )
    assert [each.reason for each in outcomes if isinstance(each, Restricted)] == ["too_fast"] * 6
    await quiet.call("room.describe")
    clock.advance(6)
    await loud.call("room.describe")


@pytest.mark.threat("C12")
async def test_a_forwarding_header_buys_no_rate_limit_unless_a_proxy_sent_it(start_relay, clock):
    async def statuses(relay, claims):
        return [
            (await post_io(relay.url, DESCRIBE, None, {"x-forwarded-for": c}))[0] for c in claims
        ]

    direct = await start_relay(clock=clock, rates=Rates(address=2))
    assert await statuses(direct, ["a", "b", "c"]) == [200, 200, 429]
    with pytest.raises(Restricted):
        claim = [("x-forwarded-for", "d")]
        await grpc_call(direct.grpc, "relay.describe", operations=RELAY, metadata=claim)

    loopback = [ip_network("127.0.0.0/8")]
    proxied = await start_relay(clock=clock, rates=Rates(address=2), proxies=loopback)
    assert await statuses(proxied, ["a", "b", "c"]) == [200, 200, 200]
    assert await statuses(proxied, ["lie, a", "another lie, a"]) == [200, 429]


@pytest.mark.threat("C12")
async def test_calls_that_are_refused_early_still_use_up_the_address_rate_limit(start_relay, clock):
    relay = await start_relay(clock=clock, rates=Rates(address=3))
    attempts = [(b"{", None), ({"op": "no.such"}, None), (DESCRIBE, "forged"), (b"{", None)]
    assert [(await post_io(relay.url, *each))[0] for each in attempts] == [400, 404, 401, 429]


@pytest.mark.threat("C17")
async def test_a_room_whose_audit_file_cannot_be_written_stops(open_room):
    room = await open_room()
    await room.host.call("room.close")
    await room.task
    (room.folder.path / "audit.jsonl").unlink()
    (room.folder.path / "audit.jsonl").symlink_to("/dev/full")
    with pytest.raises(MoothallError, match="No space left"):
        await room.start()
        await room.task


@pytest.mark.threat("C17")
async def test_privileged_calls_and_refusals_are_audited_and_counted(open_room):
    room = await open_room()
    guest = await room.admit()
    earlier = room.audit()
    assert ("join.knock", "opened") in [(each["op"], each["outcome"]) for each in earlier]

    await guest.call("room.describe")
    await guest.call("chat.post", text="private words")
    with pytest.raises(Denied):
        await guest.call("member.kick", member_id="host")
    await post_io(room.ready.http, {"op": "room.close"}, token="forged")
    await post_io(room.ready.http, b"{")
    await post_io(room.ready.http, {"op": "made.up"})

    records = room.audit()
    assert records[: len(earlier)] == earlier
    assert [
        (each["op"], each["subject"], each["transport"], each["outcome"], each.get("step"))
        for each in records[len(earlier) :]
    ] == [
        ("chat.post", guest.id, "sealed", "ok", None),
        ("member.kick", guest.id, "sealed", "denied", "authorize"),
        ("room.close", "", "http", "unauthenticated", "token"),
        ("unknown", "", "http", "malformed", "envelope"),
        ("unknown", "", "http", "not_found", "envelope"),
    ]
    assert not any(secret in str(records) for secret in ("private words", room.token))
    http = room.ready.http
    assert await metric(http, "moothall_calls_total", op="member.kick", outcome="denied") == 1
    assert await metric(http, "moothall_refusals_total", step="envelope") == 2
    assert await metric(http, "moothall_call_seconds_count", op="chat.post") == 1

    await room.restart()
    assert room.audit()[: len(records)] == records


@pytest.mark.threat("C17")
async def test_a_flood_of_refusals_is_counted_but_cannot_fill_the_audit_file(open_room):
    room = await open_room(rates=Rates(audited_refusals=3))
    for _ in range(10):
        await post_io(room.ready.http, b"{")
    assert sum(each["outcome"] == "malformed" for each in room.audit()) == 3
    assert await metric(room.ready.http, "moothall_calls_total", outcome="malformed") == 10


@pytest.mark.threat("C5")
async def test_a_field_from_a_later_version_is_refused_and_not_ignored(open_room):
    room = await open_room()
    with pytest.raises(Invalid, match="does not know"):
        await grpc_call(room.ready.grpc, "room.describe", b"\xf8\x7f\x01", room.token)


@pytest.mark.threat("C12")
async def test_the_rate_limits_are_on_by_default(open_room):
    room = await open_room()
    guest, line = await room.admit(), await room.line()
    for attempt, limit in (
        (lambda: guest.call("room.describe"), "1,200"),
        (lambda: raw_call(line, "room.describe"), "600"),
    ):
        with pytest.raises(Restricted, match=f"more than {limit} calls"):
            for _ in range(1200):
                with suppress(Unauthenticated):
                    await attempt()
            await attempt()
