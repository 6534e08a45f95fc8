"""The witness's account of the threads that work in copies: who spoke, and who has leave."""

from dataclasses import dataclass, field

from moothall.v1 import events_pb2 as ev
from moothall.v1 import proposal_pb2 as pb
from moothall.v1.network_pb2 import NetworkAllowed, NetworkRevoked
from moothall.v1.thread_pb2 import LeaveGiven, LeaveRevoked, ThreadClosed, ThreadStarted
from support.rooms import body

_EVERYWHERE = "every thread"


@dataclass
class _Thread:
    id: str
    heard: set = field(default_factory=set)
    guests: set = field(default_factory=set)
    """Those whose words it holds."""
    run: "_Run | None" = None


@dataclass
class _Run:
    thread_id: str
    author: str
    text: str
    relies_on: set = field(default_factory=set)
    """Those by whose leave its command is running."""


class Threads:
    def __init__(self, reached, roles):
        self.reached, self.roles = reached, roles
        self.options = None
        self.open, self.runs, self.cards = {}, {}, {}
        self.leaves, self.revoked = set(), set()
        """Pairs of a member and a thread, and those whom the flag no longer covers."""
        self.names = set()
        """Pairs of a thread and a network name."""
        self.proposals = {}
        """Each open one's thread, and its comments as pairs of an author and a mark."""
        self.paused = {}
        """Whose spending each open card is about."""
        self._promised = None
        """What the latest answer to a card allows for longer than one call."""

    def of_run(self, run_id):
        """None for the main thread."""
        return self.open.get(self.runs[run_id].thread_id)

    def see(self, event, move):
        """Whether it belongs to a thread other than the main one."""
        said = body(event)
        self._note_threads(said, move)
        self._note_proposals(said, move)
        if run := self._run_of(said):
            assert event.thread_id == run.thread_id, "an event of a run has another thread's id"
            self._note_run(said, run)
        self._note_cards(said, move)
        self._note_leave(said, move)
        return bool(event.thread_id)

    def check_commit(self, move, allowed_names):
        assert allowed_names == self.names, "a thread has other names than the host allowed it"
        if move.op == "leave.revoke":
            running = (thread.run for thread in self.open.values() if thread.run)
            assert all(move.given["id"] not in x.relies_on for x in running), "it outlasted leave"

    def judge_command(self, started, *, has_yes):
        run = self.runs[started.run_id]
        assert started.sandboxed, "a thread's command had no sandbox"
        assert not started.network, "a thread's command had the whole network"
        whose = "the host's" if run.author == "host" else "a guest's"
        if has_yes:
            self.reached[f"{whose} command in a thread had a yes"] += 1
            return
        run.relies_on = self._needed_by(run)
        for member_id in run.relies_on:
            leave = self._leave_of(member_id, run.thread_id)
            assert leave, f"a command ran with neither a yes nor the leave of {member_id}"
            self.reached[f"{whose} command had leave {leave}"] += 1

    def see_refusal(self, run_id):
        """Counts the limits of leave that were really leant on."""
        run = self.runs[run_id]
        for member_id in self._needed_by(run):
            if not self._leave_of(member_id, run.thread_id):
                cases = {
                    "leave in another thread": any(x == member_id for x, _ in self.leaves),
                    "another's leave": any(x == run.thread_id for _, x in self.leaves),
                    "leave that was taken back": member_id in self.revoked,
                    "the host's prompt after a guest's": run.author == "host",
                }
                self.reached.update(f"{case} was not enough" for case in cases if cases[case])

    def _needed_by(self, run):
        if run.author != "host" or ("host", run.thread_id) in self.leaves:
            return {run.author}
        return set(self.open[run.thread_id].guests)

    def _leave_of(self, member_id, thread_id):
        if (member_id, thread_id) in self.leaves:
            return "in that thread"
        if (member_id, _EVERYWHERE) in self.leaves:
            return "in every thread"
        by_flag = self.options.threads == "open" and self.roles.get(member_id) == "participant"
        return "by the flag" if by_flag and member_id not in self.revoked else ""

    def _run_of(self, said):
        if isinstance(said, ev.ApprovalDecided):
            return self.cards[said.approval_id][0]
        return self.runs.get(getattr(said, "run_id", ""))

    def _speaks_for_host(self, move):
        return self.roles.get(move.by) in ("host", "device")

    def _note_threads(self, said, move):
        match said:
            case ThreadStarted():
                assert self.options.threads != "off", "a thread started with threads off"
                self.open[said.thread_id] = _Thread(said.thread_id)
                move.given["thread"] = said.thread_id
            case ThreadClosed():
                assert not self.open.pop(said.thread_id).run, "a run outlasted its thread"
                self.leaves = {each for each in self.leaves if each[1] != said.thread_id}
                self.names = {each for each in self.names if each[0] != said.thread_id}
                self._end_proposal_of(said.thread_id)
            case ev.PromptQueued():
                author = "host" if move.op == "proposal.decide" else move.by
                thread_id, text = move.given.get("thread", ""), move.given.get("text", "")
                self.runs[said.run_id] = _Run(thread_id, author, text)

    def _note_run(self, said, run):
        if isinstance(said, ev.RunStarted):
            assert run.author not in self.paused.values(), "a run started while its spending waits"
        if not run.thread_id:
            return
        thread = self.open[run.thread_id]
        match said:
            case ev.RunStarted():
                assert not thread.run, "two runs at once in a thread"
                assert run.author == "host" or self.roles.get(run.author) == "participant"
                self._check_turn()
                thread.run = run
                if run.author != "host":
                    self.leaves.discard(("host", run.thread_id))
                self._hear(thread, run.author, run.text)
                assert said.tainted == bool(thread.guests), "a thread has the wrong taint"
            case ev.ToolFinished():
                cut = run.relies_on and said.outcome == ev.TOOL_OUTCOME_INTERRUPTED
                self.reached["a command with leave was stopped"] += bool(cut)
                run.relies_on = set()
            case ev.RunFinished() if thread.run is run:
                thread.run = None

    def _check_turn(self):
        running = [thread.run for thread in self.open.values() if thread.run]
        asking = [run for run, _ in self.cards.values()]
        working = [
            run
            for run in running
            if run.author not in self.paused.values() and not any(run is x for x in asking)
        ]
        limit = self.options.threads_at_once
        assert len(working) < limit, "more runs are at work than the limit"
        self.reached["threads ran at once"] += bool(working)
        self.reached["a run that waits for the host gave up its turn"] += len(running) >= limit

    def _hear(self, thread, author, text):
        thread.heard.add(text)
        if self.roles.get(author) not in ("host", "device"):
            thread.guests.add(author)

    def _note_cards(self, said, move):
        match said:
            case ev.ApprovalRequested():
                self.cards[said.approval_id] = self.runs[said.run_id], move.given.get("name")
            case ev.ApprovalDecided():
                run, name = self.cards.pop(said.approval_id)
                if self._speaks_for_host(move) and move.given.get("id") == said.approval_id:
                    self._promised = self._promise(run, name, move)
            case NetworkAllowed():
                where = _EVERYWHERE if said.project else said.thread_id
                self._keep_promise(("name", said.name, where))
                self.names |= set() if said.project else {(said.thread_id, said.name)}
            case NetworkRevoked():
                self.names = {each for each in self.names if each[1] != said.name}
            case ev.BudgetRequested():
                assert said.member_id not in self.paused.values(), "two cards for one's spending"
                self.paused[said.request_id] = said.member_id
            case ev.BudgetDecided():
                del self.paused[said.request_id]
                if said.answer == ev.ANSWER_ALLOWED:
                    assert self._speaks_for_host(move), "a guest raised a cap"
                    assert move.given == {"id": said.request_id, "allow": True}, "a false yes"

    def _promise(self, run, name, move):
        what = ("name", name) if name else ("leave", run.author)
        if move.given["choice"] == ev.CHOICE_THREAD:
            return (*what, run.thread_id)
        widest = ev.CHOICE_ALWAYS if name else ev.CHOICE_PERSON
        return (*what, _EVERYWHERE) if (move.given["choice"], move.by) == (widest, "host") else None

    def _keep_promise(self, given):
        assert given == self._promised, f"the host never allowed {given}"
        self._promised = None

    def _note_leave(self, said, move):
        match said:
            case LeaveGiven():
                leave = said.member_id, said.thread_id or _EVERYWHERE
                self._keep_promise(("leave", *leave))
                self.leaves.add(leave)
            case LeaveRevoked():
                assert (move.by, move.given["id"]) == ("host", said.member_id), "a false revoking"
                self.revoked.add(said.member_id)
                self._end_leave("host")
                self._end_leave(said.member_id)
            case ev.MemberLeft() | ev.RoleChanged(role="viewer"):
                self._end_leave(said.member_id)

    def _end_leave(self, member_id):
        self.leaves = {each for each in self.leaves if each[0] != member_id}

    def _note_proposals(self, said, move):
        match said:
            case pb.ProposalOpened():
                assert not self.open[move.given["thread"]].run, "a run was at work"
                self._end_proposal_of(move.given["thread"])
                self.proposals[said.proposal_id] = move.given["thread"], []
            case pb.ProposalCommented():
                author = "host" if self._speaks_for_host(move) else move.by
                self.proposals[move.given["id"]][1].append((author, move.given["text"]))
            case pb.ProposalDecided():
                assert self._speaks_for_host(move), "a guest gave a verdict"
                assert (said.proposal_id, said.verdict) == (move.given["id"], move.given["verdict"])
                move.given["thread"], comments = self.proposals.pop(said.proposal_id)
                for author, text in comments if said.verdict == pb.VERDICT_RETURN else ():
                    self._hear(self.open[move.given["thread"]], author, text)
                    self.reached["a guest's comment reached a thread"] += author != "host"

    def _end_proposal_of(self, thread_id):
        self.proposals = {key: x for key, x in self.proposals.items() if x[0] != thread_id}
