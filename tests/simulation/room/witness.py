"""Judges a simulated room by who did what, in a ledger of its own.

It never goes by the state's taint or grants, an event's `tainted`, or `only_for`.
"""

import re
from collections import Counter
from fnmatch import fnmatchcase

from moothall.transport.envelope import event_name
from moothall.v1 import events_pb2 as ev
from simulation.room.moves import marks
from simulation.room.questions import Questions
from simulation.room.threads import Threads
from support.rooms import body

_PUBLIC = re.compile(
    r"(budget|usage|room|member|prompt|run|message|tool|approval|context|mode|model|notes)\."
    r"|(thread|leave|proposal|network)\."
)
_YES = (ev.CHOICE_ONCE, ev.CHOICE_ALWAYS, ev.CHOICE_THREAD, ev.CHOICE_PERSON)


class Witness:
    def __init__(self, reached):
        self.reached = reached
        self.roles = {"host": "host"}
        self.mode, self.rules = "ask", {}
        self.prompts, self.ends = {}, Counter()
        self.calls, self.results, self.started = set(), Counter(), set()
        self.author = None
        self.heard, self.unvouched = set(), set()
        """The prompts since the context was emptied, and the guests' that are not yet trusted."""
        self.survived = set()
        """What has happened since a guest last spoke, and must not have washed the taint out."""
        self.cards, self.yeses, self.askers = {}, {}, {}
        self.answers, self.given = {}, set()
        """Each briefing's text by its id, and those that the host has handed over."""
        self.unread, self.lasting = set(), False
        """What is given and waits for a run, and whether any run has begun since a gift."""
        self.contexts, self.context_of, self.apart = {}, {}, None
        """The prompts of each pass's contexts; each task's context; and the running task's."""
        self.offers = {}
        """Who made each that is open, and its text."""
        self.questions = Questions(reached)
        self.threads = Threads(reached, self.roles)
        self.audiences = {}
        """By seq: the ids that may see a private event, and whether the host's devices may."""

    @property
    def tainted(self):
        return bool(self.unvouched or self.apart) or self.lasting

    def is_entitled(self, member_id, seq):
        if (audience := self.audiences[seq]) is None:
            return True
        ends, devices = audience
        return member_id in ends or (devices and self.roles[member_id] == "device")

    def see(self, event, move):
        name = event_name(event)
        self.reached[name] += 1
        self.audiences[event.seq] = self._audience(name, body(event), move)
        self._note_people(body(event), move)
        self._note_offers(body(event), move)
        self._note_runs(body(event), move)
        if not self.threads.see(event, move):
            self._note_context(body(event), move)
        self._note_calls(body(event), move)
        self.questions.see(event, move, self._speaks_for_host(move))

    def follow_into_fork(self, kept):
        self.audiences = {new: self.audiences[old] for new, old in enumerate(kept, 1)}
        self.askers.clear()
        self.questions.follow_into_fork()
        self.survived.add("a fork")

    def check_context(self, conversation, run_id):
        """What the model is about to be shown."""
        thread = self.threads.of_run(run_id)
        heard = thread.heard if thread else self.apart or self.heard
        assert marks(conversation) <= heard, "the model has words from outside its context"
        due = []
        for turn in conversation:
            if isinstance(turn, ev.ToolFinished):
                assert turn.call_id in due, "a result lacks its call"
                due.remove(turn.call_id)
            else:
                assert not due, "a call lacks its result"
                due = [call.call_id for call in getattr(turn, "calls", ())]
        assert not due, "a call lacks its result"

    def check_all_ended(self):
        assert self.ends == Counter(self.prompts.keys()), "a prompt did not end exactly once"
        assert self.results == Counter(self.calls), "a call did not get exactly one result"
        assert not self.questions.open, "a teammate's question never ended"
        assert not self.questions.own, "the host's question never ended"

    def _audience(self, name, said, move):
        match name:
            case "chat.posted":
                return ({move.by, move.given["to"]}, False) if move.given["to"] else None
            case "join.requested" | "join.decided" | "briefing.requested" | "briefing.decided":
                return {"host"}, True
            case "import.offered" | "import.decided":
                return {"host"}, True
            case "access.requested" | "access.decided":
                return {"host", self.askers.setdefault(said.request_id, move.by)}, True
            case "role.changed":
                return {"host", said.member_id}, False
        return None if _PUBLIC.match(name) else ({"host"}, False)

    def _speaks_for_host(self, move):
        return self.roles.get(move.by) in ("host", "device")

    def _note_people(self, said, move):
        match said:
            case ev.MemberJoined():
                assert (said.role == "device") == move.given.get("pairs", False), "a false device"
                self.roles[said.member_id] = said.role
            case ev.RoleChanged():
                assert self._speaks_for_host(move), "a guest changed a role"
                self.roles[said.member_id] = said.role
            case ev.MemberLeft():
                del self.roles[said.member_id]
            case ev.ModeChanged():
                assert move.by == "host", "someone else changed the mode"
                self.mode = said.mode
            case ev.RuleAdded():
                narrows = said.effect == "deny" and self._speaks_for_host(move)
                assert move.by == "host" or narrows, "someone else added a rule"
                self.rules[said.rule_id] = said
            case ev.RuleRemoved():
                assert move.by == "host", "someone else removed a rule"
                del self.rules[said.rule_id]

    def _note_offers(self, said, move):
        match said:
            case ev.ImportOffered():
                assert self.roles[move.by] == "importer", "someone without a link offered"
                assert (move.by, move.given["text"]) not in self.offers.values(), "a second card"
                assert len(self.offers) < 4, "five offers are open"
                self.offers[said.offer_id] = move.by, move.given["text"]
                self.reached["four offers were open"] += len(self.offers) == 4
            case ev.ImportDecided():
                _, text = self.offers.pop(said.offer_id)
                self.reached[f"an offer ended by {move.op}"] += 1
                if said.answer == ev.ANSWER_ALLOWED:
                    assert self._speaks_for_host(move), "someone else took an import"
                    assert move.given == {"id": said.offer_id, "allow": True}, "a false yes"
                    self.answers[said.offer_id] = text
            case ev.MemberLeft():
                assert said.member_id not in dict(self.offers.values()), "it outlasted its pass"

    def _note_runs(self, said, move):
        match said:
            case ev.PromptQueued():
                # A paired device's return of a proposal is the host's prompt.
                author = "host" if move.op == "proposal.decide" else move.by
                assert self.roles[author] in ("host", "participant", "agent"), (
                    "an onlooker prompted"
                )
                assert said.run_id not in self.prompts
                self.prompts[said.run_id] = author, move.given.get("text")
            case ev.RunStarted():
                assert not self.ends[said.run_id], "a run started after its end"
            case ev.RunFinished():
                self.ends[said.run_id] += 1

    def _note_context(self, said, move):
        """Of the main thread."""
        match said:
            case ev.PromptQueued():
                if self.roles[move.by] == "agent":
                    self.context_of[said.run_id] = move.by, move.given["context"]
            case ev.RunStarted():
                assert self.author is None, "two runs at once"
                self.run_id, (self.author, text) = said.run_id, self.prompts[said.run_id]
                if said.run_id in self.context_of:
                    assert self.roles.get(self.author) == "agent", "a task outlasted its pass"
                    self.apart = self.contexts.setdefault(self.context_of[said.run_id], set())
                    self.reached["a task went on from another"] += bool(self.apart)
                    self.apart.add(text)
                    return
                self.heard |= {text, *self.unread}
                self.unread, self.lasting = set(), bool(self.given)
                if self.author != "host":
                    assert self.roles.get(self.author) == "participant", "it outlasted its seat"
                    self.unvouched.add(text)
                    self.survived.clear()
                assert said.tainted == self.tainted, (
                    "the main thread has another's taint, or lost its own"
                )
                beside = not self.tainted and any(x.guests for x in self.threads.open.values())
                self.reached["the main thread stayed clean beside a guest's"] += beside
            case ev.RunFinished():
                if self.author and said.run_id == self.run_id:
                    self.author = self.apart = None
            # A guest's run goes on adding to the context, so nothing vouches for it in advance.
            case ev.ContextTrusted() if move.by == "host" and self.author in (None, "host"):
                self.unvouched.clear()
            case ev.ContextCleared() if move.by == "host" and self.author is None:
                self.unvouched.clear()
                self.heard.clear()
                self.unread.clear()
                self.reached["notes were cleared"] += self.lasting
            case ev.BriefingReceived():
                self.answers[said.briefing_id] = said.briefing.text
            case ev.NotesGiven():
                gives = (move.op, move.by) == ("briefing.give", "host")
                assert gives or move.op == "import.decide", "nobody gave the notes"
                self.unread.add(self.answers[move.given["id"]])
                self.given |= self.unread
                self.reached["notes were given during a run"] += self.author is not None
            case ev.ContextCompacted():
                self.survived.add("compaction")
            case ev.RoomOpened():
                self.survived.add("a restart")

    def _note_calls(self, said, move):
        match said:
            case ev.MessageFinished():
                self.calls.update(call.call_id for call in said.calls)
            case ev.ApprovalRequested() if move.op == "connect":
                self.cards[said.approval_id] = move.given
            case ev.ApprovalRequested():
                act = move.given["act"]
                shown = said.command or said.path, said.diff, said.folder
                assert shown == _arguments(act)[1:], "the card shows something else"
                is_narrow = self.threads.of_run(said.run_id) or self.tainted
                assert not (is_narrow and ev.CHOICE_ALWAYS in said.choices), "a tainted always"
                assert not (self.given and said.offers_trust), "trust was offered after notes"
                self.cards[said.approval_id] = move.given
            case ev.ApprovalDecided():
                card = self.cards.pop(said.approval_id)
                answers = move.op == "approval.decide" and self._speaks_for_host(move)
                if answers and move.given["id"] == said.approval_id:
                    if move.given["choice"] in _YES and "call" in card:
                        self.yeses[_exactly(card)] = move
                elif said.answer == ev.ANSWER_LAPSED:
                    self.reached["a card lapsed"] += 1
            case ev.ToolStarted():
                self._judge_start(said, move.given)
            case ev.ToolFinished():
                self.results[said.call_id] += 1
                self.reached["a tool was cut short"] += said.outcome == ev.TOOL_OUTCOME_INTERRUPTED

    def _judge_start(self, started, attempt):
        call, act = attempt["call"], attempt["act"]
        assert call.call_id not in self.started, "a call ran twice"
        assert call.call_id in self.calls - self.results.keys(), "a call ran that was not due"
        self.started.add(call.call_id)
        assert not self.forbids(act), f"it ran in spite of {self.forbids(act)}"
        yes = self.yeses.pop(_exactly(attempt), None)
        if self.threads.of_run(attempt["run"]):
            assert yes or not _folder(act), "it left the copy without the host's yes"
            if _kind(act) == "command":
                self.threads.judge_command(started, has_yes=bool(yes))
            return
        assert yes or not self.needs_yes(act), "it ran without the host's yes to those arguments"
        assert not started.network or (yes and yes.given["network"]), "the network was not granted"
        if self.tainted and _kind(act) != "read":
            assert started.sandboxed or _kind(act) == "write", "a tainted command had no sandbox"
            self.reached[f"a tainted {_kind(act)} ran with a {self.roles.get(yes.by)}'s yes"] += 1
        elif _kind(act) != "read" and not yes:
            self.reached["it ran unasked"] += 1
            self.reached["it ran unasked after /trust"] += any("guest" in x for x in self.heard)

    def see_refusal(self, attempt):
        """Count the guards that were really leant on."""
        call, act = attempt["call"], attempt["act"]
        if forbidden := self.forbids(act):
            approved = " after a yes" if _exactly(attempt) in self.yeses else ""
            self.reached[f"stopped by {forbidden}{approved}"] += 1
        elif call.call_id in self.started:
            self.reached["stopped a second start"] += 1
        elif self.threads.of_run(attempt["run"]):
            if _kind(act) == "command" and call.call_id not in self.results:
                self.threads.see_refusal(attempt["run"])
        elif self.tainted and _kind(act) != "read":
            for call_id, _, approved in self.yeses.keys() - {_exactly(attempt)}:
                if call_id not in self.results:
                    self.reached["stopped other arguments"] += call_id == call.call_id
                    self.reached["stopped another call"] += approved == _arguments(act)
            if self.mode == "auto" and self.author == "host":
                self.reached.update(f"taint outlasted {each}" for each in self.survived)
                self.reached["only notes tainted it"] += not self.unvouched

    def needs_yes(self, act):
        if _folder(act) or _kind(act) == "read":
            return bool(_folder(act))
        return self.tainted or (self.mode == "ask" and not self._has_rule("allow", act))

    def forbids(self, act):
        if _kind(act) != "read" and self.mode == "plan":
            return "plan mode"
        return "a deny rule" if _kind(act) != "read" and self._has_rule("deny", act) else ""

    def _has_rule(self, effect, act):
        """Enough for the simulation's plain commands and paths, and no kin of the real parser."""
        parts = act.subject.split(" && ") if _kind(act) == "command" else [f"write:{act.subject}"]
        return any(
            fnmatchcase(part, rule.text.replace(":/", ":")) or f"{part} *" == rule.text
            for rule in self.rules.values()
            for part in parts
            if rule.effect == effect
        )


def _kind(act):
    return type(act).__name__.lower()


def _folder(act):
    return getattr(act, "folder", "")


def _arguments(act):
    return _kind(act), act.subject, getattr(act, "diff", ""), _folder(act)


def _exactly(attempt):
    return attempt["call"].call_id, attempt["call"].tool, _arguments(attempt["act"])
