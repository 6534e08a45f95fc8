"""The validator is skipped where no rule applies, and nowhere else."""

import protovalidate
import pytest

from moothall.checkpoint.schema import checked_output
from moothall.client.room import ROOM
from moothall.team.directory import DIRECTORY
from moothall.transport.operations import RELAY
from moothall.v1 import events_pb2 as ev
from moothall.v1.budget_pb2 import BudgetChanged, Cap
from moothall.v1.sealed_pb2 import Batch


def test_a_rule_deep_in_one_event_of_many_is_kept():
    broken = ev.Event(budget_changed=BudgetChanged(cap=Cap(usd=-1)))
    chat = ev.Event(chat_posted=ev.ChatPosted(text="hi"))
    with pytest.raises(ValueError, match=r"events\.budget_changed\.cap\.usd"):
        checked_output(Batch, Batch(events=[chat, broken, chat]))


def test_each_empty_request_and_response_gets_the_validators_own_verdict():
    operations = [*ROOM.values(), *RELAY.values(), *DIRECTORY.values()]
    kinds = [kind for each in operations for kind in (each.request, each.response)]
    refused = []
    for kind in kinds:
        try:
            checked_output(kind, kind())
        except ValueError:
            refused.append(kind)
    assert refused
    assert refused == [kind for kind in kinds if protovalidate.collect_violations(kind())]
