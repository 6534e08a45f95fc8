"""JSON that protobuf or Python would read as something that its sender never said."""

import pytest

from moothall.client.room import ROOM
from moothall.errors import Invalid, Malformed
from moothall.transport.envelope import event_json, from_json, output_json
from moothall.v1 import events_pb2 as ev
from support.clients.wire import post_io


@pytest.mark.threat("C5")
@pytest.mark.parametrize(
    ("op", "given", "field"),
    [
        *(("approval.decide", {"choice": c}, "choice") for c in (True, 1.9, "0_1", 2**32 + 1)),
        *(("budget.set", {"cap": c}, "cap") for c in ("", [], {"usd": True}, {"usd": "1_0"})),
        ("history.list", {"after_seq": "\u0661"}, "after_seq"),
        ("history.list", {"after_seq": 1, "afterSeq": 2}, "afterSeq"),
        ("task.list", {"states": [1, True]}, "states"),
        ("task.send", {"signature": {"key": "A!A="}}, "signature"),
        ("task.send", {"signature": {"statement": ""}}, "signature"),
    ],
)
def test_a_value_of_another_type_is_refused_and_not_guessed_at(op, given, field):
    with pytest.raises(Invalid) as raised:
        from_json(ROOM[op].request, given)
    assert [each.field for each in raised.value.errors] == [field]


@pytest.mark.parametrize(
    ("op", "given", "meant"),
    [
        *(("approval.decide", {"choice": c}, {"choice": 1}) for c in ("CHOICE_ONCE", 1, 1.0, "1")),
        *(("history.list", {"afterSeq": n}, {"after_seq": 100}) for n in (100, "100", 1e2, "1e2")),
        ("budget.set", {"cap": {"usd": "1.5"}, "scope": None}, {"cap": {"usd": 1.5}}),
        ("mcp.add", {"args": ["-v"], "env": {"A": "b"}}, {"args": ["-v"], "env": {"A": "b"}}),
        ("task.send", {"signature": {"key": "-/8="}}, {"signature": {"key": b"\xfb\xff"}}),
    ],
)
def test_each_spelling_that_proto3_json_has_is_read(op, given, meant):
    assert from_json(ROOM[op].request, given) == ROOM[op].request(**meant)


async def test_an_envelope_that_names_a_member_twice_does_nothing(open_room):
    room = await open_room()
    for body in (
        b'{"op":"room.describe","op":"room.close"}',
        b'{"op":"chat.post","input":{"text":"private","to":"m1","to":""}}',
    ):
        status, reply = await post_io(room.ready.http, body, room.token)
        assert (status, reply["error"]["reason"]) == (400, "repeated")


@pytest.mark.parametrize("time", [{"seconds": 2**62}, {"seconds": -(2**62)}, {"nanos": -1}])
def test_a_time_that_no_calendar_has_is_a_typed_error(time):
    for event in (ev.Event(seq=1, at=time), ev.Event(approval_requested={"expires_at": time})):
        with pytest.raises(Malformed, match="no calendar"):
            event_json(event)
    with pytest.raises(Malformed, match="no calendar"):
        output_json("1", ROOM["history.list"].response(events=[{"at": time}]))
