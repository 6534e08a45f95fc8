from copy import deepcopy

import pytest

from formats.protocol import breaks, compiled
from moothall.v1 import options_pb2


@pytest.fixture(scope="module")
def today():
    return compiled()


def named(parts, name):
    return next(each for each in parts if each.name == name)


def test_proto_keeps_all_that_the_committed_set_has(today):
    assert breaks(today) == []


def test_an_addition_is_no_break_and_each_other_change_is(today):
    changed = deepcopy(today)
    room = named(changed.file, "moothall/v1/room.proto")
    methods, events = room.service[0].method, named(changed.file, "moothall/v1/events.proto")
    chat, event = (named(events.message_type, name).field for name in ("ChatPosted", "Event"))

    chat.add(name="added_here", number=999, type="TYPE_STRING", label="LABEL_OPTIONAL")
    methods.append(methods[0])
    methods[-1].name = "Wave"
    methods[-1].options.Extensions[options_pb2.operation].name = "room.wave"
    assert breaks(changed) == []

    named(chat, "text").number = 998
    named(chat, "to").type = named(event, "seq").type
    named(event, "room_closed").name = "room_shut"
    named(methods, "PostChat").options.Extensions[options_pb2.operation].name = "chat.say"
    methods.remove(named(methods, "SetMode"))
    found = "\n".join(breaks(changed))
    for each in (
        'name "text" on message "ChatPosted" was deleted',
        'name "to" on message "ChatPosted" changed type',
        'from "room_closed" to "room_shut"',
        "PostChat is no longer the operation chat.post",
        'RPC "SetMode"',
    ):
        assert each in found
