"""What a new kind of action gets if it says only how it is shown."""

from dataclasses import dataclass

import pytest

from moothall.v1.events_pb2 import ApprovalRequested
from moothall_hostd.policy.actions import Action
from moothall_hostd.policy.decide import Situation, decide, offered_rules

EVERY_RULE = ["hello *", "write:**", "mcp:hello/*"]


@dataclass(frozen=True)
class Notify(Action):
    def card(self):
        return ApprovalRequested(message=self.subject)


@pytest.mark.parametrize(
    ("mode", "expected"), [("ask", "ask"), ("edits", "ask"), ("auto", "ask"), ("plan", "deny")]
)
def test_no_mode_or_rule_passes_it(mode, expected):
    assert decide(Notify("hello"), Situation(mode, allow=EVERY_RULE)).decision == expected


def test_its_card_offers_no_rule():
    assert offered_rules(Notify("hello"), Situation()) == ("", [])


def test_a_yes_covers_only_what_was_shown():
    card = Notify("hello").card()
    assert Notify("hello").is_shown_on(card)
    assert not Notify("goodbye").is_shown_on(card)


def test_it_is_not_put_to_the_host_a_third_time():
    situation = Situation(refused=[Notify("hello").card()] * 2)
    assert decide(Notify("hello"), situation).decision == "deny"
    assert decide(Notify("goodbye"), situation).decision == "ask"
