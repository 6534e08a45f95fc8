"""The witness's account of briefings."""

from moothall.v1 import events_pb2 as ev
from support.rooms import body


class Questions:
    """Teammates' questions to the room, and the host's own to other rooms."""

    def __init__(self, reached):
        self.reached = reached
        self.sharing, self.own = "ask", set()
        self.follow_into_fork()

    def follow_into_fork(self):
        self.open, self.consented, self.accepted, self.asked_at = {}, set(), set(), {}

    def see(self, event, move, is_hosts):
        match said := body(event):
            case ev.SharingChanged():
                assert move.by == "host", "someone else changed the sharing"
                self.sharing = said.sharing
            case ev.BriefingRequested():
                self._see_question(said, event.at.seconds)
            case ev.BriefingDecided(answer=ev.ANSWER_ALLOWED):
                assert is_hosts, "someone else consented"
                assert move.given == {"id": said.request_id, "allow": True}, "a false yes"
                self.consented.add(said.request_id)
                self.accepted.add(self.open[said.request_id].device)
            case ev.BriefingDecided():
                del self.open[said.request_id]
                self.reached["a question lapsed"] += said.answer == ev.ANSWER_LAPSED
            case ev.BriefingFinished():
                assert said.request_id in self.consented, "a briefing had no consent"
                assert not (said.briefing.text and self.sharing == "off"), "sharing was off"
                del self.open[said.request_id]
            case ev.BriefingAsked():
                self.own.add(said.briefing_id)
            case ev.BriefingReceived():
                self.own.remove(said.briefing_id)

    def _see_question(self, said, now):
        name = said.teammate.name.lower()
        assert self.sharing != "off", "a question came with sharing off"
        assert name not in {each.name.lower() for each in self.open.values()}, "two at a time"
        assert now - self.asked_at.get(name, 0) >= 60, "two in a minute"
        assert len(self.open) < 5, "six are waiting"
        self.open[said.request_id], self.asked_at[name] = said.teammate, now
        if not said.held:
            assert self.sharing == "team", "a question had no card"
            assert said.teammate.device in self.accepted, "a strange device had no card"
            self.consented.add(said.request_id)
            self.reached["a question needed no card"] += 1
