"""What a room is at one moment: a fold over its log."""

from collections import Counter, defaultdict, deque
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

from moothall.v1 import events_pb2 as ev
from moothall.v1.undo_pb2 import RunChanged, RunRedone, RunUndone
from moothall_hostd.room.state.changes import Changes
from moothall_hostd.room.state.history import Context, ExternalContext, Prompt, Unfinished
from moothall_hostd.room.state.people import People
from moothall_hostd.room.state.spending import SpendTotals
from moothall_hostd.room.state.task_index import AgentAccount
from moothall_hostd.room.types import HOST, RECENT_SECONDS, Receipt, Run, ToolCallSummary, seconds

PAUSE_BETWEEN_QUESTIONS = 60
_DEEDS_KEPT = 300
_RECEIPTS_KEPT = 200
_QUOTED_CHARACTERS = 200
_MAKES_ID = {
    "approval_requested": "a",
    "briefing_asked": "b",
    "invite_created": "i",
    "join_requested": "k",
    "member_joined": "m",
    "import_offered": "o",
    "rule_added": "p",
    "briefing_requested": "q",
    "prompt_queued": "r",
    "access_requested": "w",
}


@dataclass
class RoomState(People, Context, Changes):
    seq: int = 0
    model: str = ""
    mode: str = "ask"
    rules: dict[str, ev.RuleAdded] = field(default_factory=dict)
    dropped_rules: set[tuple[str, str]] = field(default_factory=set)
    """The effect and text of those that the host removed, which the config file cannot restore."""
    queue: dict[str, Run] = field(default_factory=dict)
    run: Run | None = None
    accounts: defaultdict[str, AgentAccount] = field(
        default_factory=lambda: defaultdict(AgentAccount)
    )
    """By the member id of an agent's pass."""
    agents: dict[str, ev.AgentAdded] = field(default_factory=dict)
    """Those that the model may ask, by name."""
    sharing: str = "ask"
    questions: dict[str, ev.BriefingRequested] = field(default_factory=dict)
    """Teammates', while they are held or being answered."""
    questioned_at: dict[str, float] = field(default_factory=dict)
    """By name in lower case, for those who asked within a minute of the latest."""
    asked: dict[str, ev.BriefingAsked] = field(default_factory=dict)
    """The host's own questions that still lack an answer."""
    offers: dict[str, ev.ImportOffered] = field(default_factory=dict)
    """Those whose card is open."""
    receipts: dict[str, Receipt] = field(default_factory=dict)
    """For those, and for the latest to be settled."""
    deeds: deque[ToolCallSummary] = field(default_factory=lambda: deque(maxlen=_DEEDS_KEPT))
    call_ids: set[str] = field(default_factory=set)
    changed: dict[str, float] = field(default_factory=dict)
    """When a run last changed each of the workspace's files, the latest last."""
    purses: SpendTotals = field(default_factory=SpendTotals)
    _made: Counter[str] = field(default_factory=Counter)

    def next_id(
        self, kind: Literal["a", "b", "i", "k", "m", "o", "p", "q", "r", "w"], ahead: int = 0
    ) -> str:
        """Of the kind of thing that `_MAKES_ID` gives that letter."""
        return f"{kind}{self._made[kind] + 1 + ahead}"

    @property
    def run_is_tainted(self) -> bool:
        return bool(self.run and self.run.tainted)

    def recent_askers(self, now: float) -> dict[str, float]:
        since = now - PAUSE_BETWEEN_QUESTIONS
        return {name: at for name, at in self.questioned_at.items() if at > since}

    def imported(self, offer_id: str) -> ExternalContext:
        offer = self.offers[offer_id]
        return ExternalContext(offer_id, "import", self.members[offer.member_id].name, offer.text)

    def apply(self, event: ev.Event) -> None:
        self.seq = event.seq
        self.purses.apply(event)
        kind = event.WhichOneof("body") or ""
        if kind in _MAKES_ID:
            self._made[_MAKES_ID[kind]] += 1
        body = getattr(event, kind)
        self.taint = self.taint.after(body, self.run)
        concerned = self.queue.get(getattr(body, "run_id", "")) or self.run
        match body:
            case ev.RoomOpened():
                self.model = body.model
                self.members[HOST] = ev.MemberJoined(member_id=HOST, name=body.host_name, role=HOST)
            case ev.PromptQueued():
                until = seconds(body.expires_at) if body.held else None
                task = body.task if body.HasField("task") else None
                concerned = Run(body.run_id, event.actor, body.text, until, task)
                self.queue[body.run_id] = concerned
            case ev.PromptPassed():
                passed = self.queue[body.run_id]
                passed.held_until, passed.reviewed = None, True
            case ev.RunStarted():
                self._start(self.queue.pop(body.run_id), tainted=body.tainted)
            case ev.RunFinished() if body.run_id in self.queue:
                del self.queue[body.run_id]
            case ev.RunFinished():
                self._finish(body.outcome)
            case RunChanged():
                self._note_changes(body, event.seq)
                for path in (x for file in body.files for x in (file.old_path, file.path)):
                    # What a file tool wrote has its own time and place already.
                    if path not in self._written:
                        self._note_change(path, seconds(event.at))
            case RunUndone() | RunRedone():
                self._tell_of_undo(body)
            case _:
                self._apply_to_context(body)
                self._apply_to_policy(body, event.actor)
                self._apply_to_people(body, seconds(event.at))
                self._apply_to_briefings(body, seconds(event.at))
                self._apply_to_imports(body)
                self._note_change(event.tool_finished.change.path, seconds(event.at))
                if self.run:
                    self._apply_to_run(self.run, body)
        if concerned and concerned.task:
            self.accounts[concerned.author].note(concerned, event)
        self.accounts.pop(event.member_left.member_id, None)

    def _start(self, run: Run, *, tainted: bool) -> None:
        self.run, run.tainted = run, tainted
        self._last_run, self._written = run, set()
        if run.task:
            self.thread = self.accounts[run.author].thread(run.task.context_id)
        else:
            self.shared.conversation += self.unread
            self.unread = []
        author = self.members[run.author]
        follows, self.thread.unfinished = self.thread.unfinished, None
        self.thread.conversation.append(Prompt(author.name, author.role, run.text, follows))

    def _finish(self, outcome: ev.RunOutcome) -> None:
        if self.run and outcome != ev.RUN_OUTCOME_COMPLETED:
            self.thread.unfinished = Unfinished(outcome, self.run.text[:_QUOTED_CHARACTERS])
        self.run, self.thread = None, self.shared

    def _tell_of_undo(self, undone: RunUndone | RunRedone) -> None:
        changed = self._note_undo(undone)
        apart = changed.context_id is not None
        in_full = not apart and (self.taint.is_set or not changed.tainted)
        self.unread.append(changed.note(undone, in_full=in_full))
        account = self.accounts.get(changed.author)
        if account and (thread := account.threads.get(changed.context_id or "")):
            thread.conversation.append(changed.note(undone, in_full=True))

    def _note_change(self, path: str, at: float) -> None:
        if path and not path.startswith("/"):
            self._written.add(path)
            self.changed.pop(path, None)
            self.changed[path] = at
            while self.changed[oldest := next(iter(self.changed))] < at - RECENT_SECONDS:
                del self.changed[oldest]

    def _apply_to_policy(self, body: object, actor: str) -> None:
        match body:
            case ev.ModeChanged():
                self.mode = body.mode
            case ev.AgentAdded():
                self.agents[body.name] = body
            case ev.AgentRemoved():
                del self.agents[body.name]
            case ev.RuleAdded():
                self.rules[body.rule_id] = body
                self.dropped_rules.discard((body.effect, body.text))
            case ev.RuleRemoved():
                rule = self.rules.pop(body.rule_id)
                if actor:
                    self.dropped_rules.add((rule.effect, rule.text))

    def _apply_to_briefings(self, body: object, at: float) -> None:
        match body:
            case ev.SharingChanged():
                self.sharing = body.sharing
            case ev.BriefingRequested():
                self.questions[body.request_id] = copy(body)
                self.questioned_at = self.recent_askers(at) | {body.teammate.name.lower(): at}
            case ev.BriefingDecided(answer=ev.ANSWER_ALLOWED):
                self.questions[body.request_id].held = False
                self._accept(self.questions[body.request_id].teammate)
            case ev.BriefingDecided() | ev.BriefingFinished():
                del self.questions[body.request_id]
            case ev.BriefingAsked():
                self.asked[body.briefing_id] = body
            case ev.BriefingReceived():
                question = self.asked.pop(body.briefing_id).question
                if body.HasField("briefing"):
                    self.notes[body.briefing_id] = _as_notes(question, body)

    def _apply_to_imports(self, body: object) -> None:
        match body:
            case ev.ImportOffered():
                self.offers[body.offer_id] = body
                self.receipts[body.offer_id] = Receipt(body.member_id, body.digest)
                if len(self.receipts) > _RECEIPTS_KEPT:
                    del self.receipts[next(x for x in self.receipts if x not in self.offers)]
            case ev.ImportDecided():
                if body.answer == ev.ANSWER_ALLOWED:
                    self.notes[body.offer_id] = self.imported(body.offer_id)
                self.receipts[body.offer_id].answer = body.answer
                del self.offers[body.offer_id]

    def _apply_to_run(self, run: Run, body: object) -> None:
        match body:
            case ev.ContextTrusted():
                run.tainted = False
            case ev.MessageFinished():
                self.thread.conversation.append(body)
                run.calls = {call.call_id: call for call in body.calls}
                self.call_ids.update(run.calls)
                # Most of what a cut reply used is not kept.
                tokens = body.usage.input_tokens + body.usage.output_tokens
                if tokens and not body.cut_short:
                    self.thread.measured = len(self.thread.conversation), tokens
            case ev.ApprovalRequested():
                run.card, run.grant = body, None
            case ev.ApprovalDecided():
                if run.card and body.answer == ev.ANSWER_REFUSED:
                    run.refused.append(run.card)
                run.network_granted = body.network
                run.card, run.grant = None, run.card if body.answer == ev.ANSWER_ALLOWED else None
            case ev.ToolStarted():
                run.grant, run.running_call = None, body.call_id
                self.deeds.append(ToolCallSummary(body.tool, body.subject))
            case ev.ToolFinished():
                self.thread.conversation.append(body)
                del run.calls[body.call_id]
                run.tainted |= bool(body.source)
                if body.call_id == run.running_call:
                    self.deeds[-1].outcome = body.outcome
                run.grant, run.running_call = None, ""


def _as_notes(question: str, received: ev.BriefingReceived) -> ExternalContext:
    parts = [f"They were asked: {question}", received.briefing.text]
    if done := received.briefing.done:
        parts.append("\n- ".join(["What their agent did, by their log:", *done]))
    return ExternalContext(
        received.briefing_id, "briefing", received.teammate.name, "\n\n".join(parts)
    )
