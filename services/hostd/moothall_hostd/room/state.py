"""What a room is at one moment: a fold over its log."""

from collections import Counter, deque
from copy import copy
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.errors import Denied, Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall.v1.team_pb2 import Teammate

HOST = "host"
"""The host's member id, and their role."""
PARTICIPANT = "participant"
VIEWER = "viewer"
DEVICE = "device"
"""The role of the host's paired device, which answers cards and does nothing else."""
AGENT = "agent"
"""The actor of what the room's own agent does."""
RECENT_SECONDS = 30 * 60
"""How long a change to a file is listed, and can conflict with another room's."""
PAUSE_BETWEEN_QUESTIONS = 60
_DEEDS_KEPT = 300
_PRIVATE_CARDS = (
    *("join_requested", "join_decided", "access_requested", "access_decided"),
    *("briefing_requested", "briefing_decided"),
)


@dataclass(frozen=True)
class Terms:
    """What the host chose when starting hostd."""

    prompts: Literal["open", "review"] = "open"
    admission: Literal["approve", "open"] = "approve"
    approval_seconds: float = 30 * 60
    sandbox: Literal["tainted", "always"] = "tainted"
    team: str = ""
    """The id of the host's team."""
    private: bool = False
    team_viewers: Literal["open", "ask"] = "open"


@dataclass
class Run:
    id: str
    author: str
    text: str
    held_until: float | None = None
    reviewed: bool = False
    tainted: bool = False
    calls: dict[str, ev.ToolCall] = field(default_factory=dict)
    """Those that still lack a result."""
    card: ev.ApprovalRequested | None = None
    grant: ev.ApprovalRequested | None = None
    """A card that the host allowed, until its call starts."""
    network_granted: bool = False
    refused: list[ev.ApprovalRequested] = field(default_factory=list)
    """The cards that the host said no to."""
    running_call: str = ""


@dataclass(frozen=True)
class Prompt:
    name: str
    role: str
    text: str


@dataclass(frozen=True)
class Summary:
    text: str


@dataclass(frozen=True)
class OutsideNotes:
    """Text from outside the room, which only the host can hand to the model."""

    id: str
    kind: str
    name: str
    text: str


@dataclass
class Deed:
    """A tool call that started."""

    tool: str
    subject: str
    outcome: ev.ToolOutcome = ev.TOOL_OUTCOME_UNSPECIFIED


Turn = Prompt | Summary | OutsideNotes | ev.MessageFinished | ev.ToolFinished


@dataclass
class RoomState:
    seq: int = 0
    model: str = ""
    mode: str = "ask"
    rules: dict[str, ev.RuleAdded] = field(default_factory=dict)
    dropped_rules: set[tuple[str, str]] = field(default_factory=set)
    """The effect and text of those that the host removed, which the config file cannot restore."""
    invite: int = 0
    """How often the link has been replaced."""
    members: dict[str, ev.MemberJoined] = field(default_factory=dict)
    kicked: set[bytes] = field(default_factory=set)
    """Noise keys, so that those who return can be told why they have no seat."""
    expired: set[bytes] = field(default_factory=set)
    off_team: set[bytes] = field(default_factory=set)
    accepted: set[str] = field(default_factory=set)
    """The teammates' devices that the host has said yes to."""
    banned: dict[bytes, ev.MemberJoined] = field(default_factory=dict)
    invites: dict[str, ev.InviteCreated] = field(default_factory=dict)
    access_requests: dict[str, ev.AccessRequested] = field(default_factory=dict)
    access_refused_at: dict[bytes, float] = field(default_factory=dict)
    """By Noise key, so that leaving and returning does not end the pause."""
    devices: dict[str, float] = field(default_factory=dict)
    """When each one's seat ends."""
    knocks: dict[str, ev.JoinRequested] = field(default_factory=dict)
    queue: dict[str, Run] = field(default_factory=dict)
    run: Run | None = None
    conversation: list[Turn] = field(default_factory=list)
    """What the model is shown. Chat is not part of it."""
    measured: tuple[int, int] | None = None
    """So many of its first turns came to so many tokens, by the provider's count."""
    tainted: bool = False
    notes: dict[str, OutsideNotes] = field(default_factory=dict)
    """All that have come, given or not."""
    given: dict[str, OutsideNotes] = field(default_factory=dict)
    """Those that the host has handed over. While there are any, nothing lifts the taint."""
    unread: list[OutsideNotes] = field(default_factory=list)
    """Given, and waiting for the next run, so that none changes a run that is under way."""
    sharing: str = "ask"
    questions: dict[str, ev.BriefingRequested] = field(default_factory=dict)
    """Teammates', while they are held or being answered."""
    questioned_at: dict[str, float] = field(default_factory=dict)
    """By name in lower case, for those who asked within a minute of the latest."""
    asked: dict[str, ev.BriefingAsked] = field(default_factory=dict)
    """The host's own questions that still lack an answer."""
    deeds: deque[Deed] = field(default_factory=lambda: deque(maxlen=_DEEDS_KEPT))
    call_ids: set[str] = field(default_factory=set)
    changed: dict[str, float] = field(default_factory=dict)
    """When the agent last wrote each of the workspace's files, the latest last."""
    _made: Counter[str] = field(default_factory=Counter)

    def next_id(
        self, kind: Literal["a", "b", "i", "k", "m", "p", "q", "r", "w"], ahead: int = 0
    ) -> str:
        """Of an approval, briefing, invite, knock, member, rule, question, run or wish to write."""
        return f"{kind}{self._made[kind] + 1 + ahead}"

    def role_of(self, member_id: str) -> str | None:
        return self.members[member_id].role if member_id in self.members else None

    def member(self, member_id: str, *roles: str) -> ev.MemberJoined:
        """The member who gives a command, which may be for some roles only."""
        if member_id not in self.members:
            raise Denied("You no longer have a seat in this room.", reason="no_seat")
        member = self.members[member_id]
        if roles and member.role not in roles:
            raise Denied(f"A {member.role} may not do that.")
        return member

    def guest(self, member_id: str) -> ev.MemberJoined:
        """The member whom the host's command is about."""
        if member_id == HOST:
            raise Invalid("That is the host, whose seat stays as it is. Name a guest.")
        if member_id not in self.members:
            raise NotFound(f"There is no member {member_id!r}. room.describe lists them.")
        return self.members[member_id]

    def recent_askers(self, now: float) -> dict[str, float]:
        since = now - PAUSE_BETWEEN_QUESTIONS
        return {name: at for name, at in self.questioned_at.items() if at > since}

    def apply(self, event: ev.Event) -> None:
        self.seq = event.seq
        match body := getattr(event, event.WhichOneof("body") or ""):
            case ev.RoomOpened():
                self.model = body.model
                self.members[HOST] = ev.MemberJoined(member_id=HOST, name=body.host_name, role=HOST)
            case ev.PromptQueued():
                self._made["r"] += 1
                until = seconds(body.expires_at) if body.held else None
                self.queue[body.run_id] = Run(body.run_id, event.actor, body.text, until)
            case ev.PromptPassed():
                passed = self.queue[body.run_id]
                passed.held_until, passed.reviewed = None, True
            case ev.RunStarted():
                self.run = self.queue.pop(body.run_id)
                self.run.tainted = self.tainted = body.tainted
                author = self.members[self.run.author]
                self.conversation += [*self.unread, Prompt(author.name, author.role, self.run.text)]
                self.unread = []
            case ev.RunFinished() if body.run_id in self.queue:
                del self.queue[body.run_id]
            case ev.RunFinished():
                self.run = None
            case _:
                self._apply_to_context(body)
                self._apply_to_policy(body, event.actor)
                self._apply_to_people(body, seconds(event.at))
                self._apply_to_briefings(body, seconds(event.at))
                self._note_change(event.tool_finished.change.path, seconds(event.at))
                if self.run:
                    self._apply_to_run(self.run, body)

    def _note_change(self, path: str, at: float) -> None:
        if path and not path.startswith("/"):
            self.changed.pop(path, None)
            self.changed[path] = at
            while self.changed[oldest := next(iter(self.changed))] < at - RECENT_SECONDS:
                del self.changed[oldest]

    def _accept(self, teammate: Teammate) -> None:
        if teammate.device:
            self.accepted.add(teammate.device)

    def _apply_to_context(self, body: object) -> None:
        match body:
            case ev.ContextTrusted():
                self.tainted = False
                if self.run:
                    self.run.tainted = False
            case ev.ContextCleared():
                self.conversation, self.unread, self.measured = [], [], None
                self.tainted = bool(self.given)
            case ev.NotesGiven():
                self.given[body.notes_id] = self.notes[body.notes_id]
                self.unread.append(self.notes[body.notes_id])
                self.tainted = True
            case ev.ContextCompacted():
                older, kept = self.conversation[: body.turns], self.conversation[body.turns :]
                if not any(isinstance(turn, Prompt) for turn in kept):
                    # The prompt that is being worked on stays in its author's own words.
                    kept[:0] = [turn for turn in older if isinstance(turn, Prompt)][-1:]
                self.conversation, self.measured = [Summary(body.summary), *kept], None
            case ev.ModelChanged():
                self.model, self.measured = body.model, None

    def _apply_to_policy(self, body: object, actor: str) -> None:
        match body:
            case ev.ModeChanged():
                self.mode = body.mode
            case ev.RuleAdded():
                self._made["p"] += 1
                self.rules[body.rule_id] = body
                self.dropped_rules.discard((body.effect, body.text))
            case ev.RuleRemoved():
                rule = self.rules.pop(body.rule_id)
                if actor:
                    self.dropped_rules.add((rule.effect, rule.text))

    def _apply_to_people(self, body: object, at: float) -> None:
        match body:
            case ev.InviteReplaced():
                self.invite += 1
            case ev.InviteCreated():
                self._made["i"] += 1
                self.invites[body.invite_id] = body
            case ev.InviteEnded():
                del self.invites[body.invite_id]
            case ev.JoinRequested():
                self._made["k"] += 1
                self.knocks[body.request_id] = body
            case ev.JoinDecided():
                knock = self.knocks.pop(body.request_id)
                if body.answer == ev.ANSWER_ALLOWED:
                    self._accept(knock.teammate)
            case ev.MemberJoined():
                self._made["m"] += 1
                # A copy, since a change of role must not reach into the event.
                self.members[body.member_id] = copy(body)
                self.kicked.discard(body.key)
                self.expired.discard(body.key)
                self.off_team.discard(body.key)
                if body.role == DEVICE:
                    self.devices[body.member_id] = seconds(body.expires_at)
            case ev.MemberLeft():
                self.devices.pop(body.member_id, None)
                member = self.members.pop(body.member_id)
                if body.kicked:
                    self.kicked.add(member.key)
                if body.expired:
                    self.expired.add(member.key)
                if body.off_team:
                    self.off_team.add(member.key)
                if body.kicked or body.off_team:
                    self.accepted.discard(member.teammate.device)
                if body.banned:
                    self.banned[member.key] = member
            case ev.BanLifted():
                self.banned = {
                    k: m for k, m in self.banned.items() if m.member_id != body.member_id
                }
            case ev.RoleChanged():
                self.members[body.member_id].role = body.role
                if body.role == PARTICIPANT:
                    self._accept(self.members[body.member_id].teammate)
            case ev.AccessRequested():
                self._made["w"] += 1
                self.access_requests[body.request_id] = body
            case ev.AccessDecided():
                asker = self.members[self.access_requests.pop(body.request_id).member_id]
                if body.answer == ev.ANSWER_REFUSED:
                    self.access_refused_at[asker.key] = at

    def _apply_to_briefings(self, body: object, at: float) -> None:
        match body:
            case ev.SharingChanged():
                self.sharing = body.sharing
            case ev.BriefingRequested():
                self._made["q"] += 1
                self.questions[body.request_id] = copy(body)
                self.questioned_at = self.recent_askers(at) | {body.teammate.name.lower(): at}
            case ev.BriefingDecided(answer=ev.ANSWER_ALLOWED):
                self.questions[body.request_id].held = False
                self._accept(self.questions[body.request_id].teammate)
            case ev.BriefingDecided() | ev.BriefingFinished():
                del self.questions[body.request_id]
            case ev.BriefingAsked():
                self._made["b"] += 1
                self.asked[body.briefing_id] = body
            case ev.BriefingReceived():
                question = self.asked.pop(body.briefing_id).question
                if body.HasField("briefing"):
                    self.notes[body.briefing_id] = _as_notes(question, body)

    def _apply_to_run(self, run: Run, body: object) -> None:
        match body:
            case ev.MessageFinished():
                self.conversation.append(body)
                run.calls = {call.call_id: call for call in body.calls}
                self.call_ids.update(run.calls)
                if tokens := body.usage.input_tokens + body.usage.output_tokens:
                    self.measured = len(self.conversation), tokens
            case ev.ApprovalRequested():
                self._made["a"] += 1
                run.card, run.grant = body, None
            case ev.ApprovalDecided():
                if run.card and body.answer == ev.ANSWER_REFUSED:
                    run.refused.append(run.card)
                run.network_granted = body.network
                run.card, run.grant = None, run.card if body.answer == ev.ANSWER_ALLOWED else None
            case ev.ToolStarted():
                run.grant, run.running_call = None, body.call_id
                self.deeds.append(Deed(body.tool, body.subject))
            case ev.ToolFinished():
                self.conversation.append(body)
                del run.calls[body.call_id]
                if body.call_id == run.running_call:
                    self.deeds[-1].outcome = body.outcome
                run.grant, run.running_call = None, ""


def _as_notes(question: str, received: ev.BriefingReceived) -> OutsideNotes:
    parts = [f"They were asked: {question}", received.briefing.text]
    if done := received.briefing.done:
        parts.append("\n- ".join(["What their agent did, by their log:", *done]))
    return OutsideNotes(
        received.briefing_id, "briefing", received.teammate.name, "\n\n".join(parts)
    )


def may_see(member: ev.MemberJoined, event: ev.Event) -> bool:
    if not event.only_for or member.member_id in event.only_for:
        return True
    return member.role == DEVICE and event.WhichOneof("body") in _PRIVATE_CARDS


def teammate_of(who: ev.MemberJoined | ev.JoinRequested) -> Teammate | None:
    return who.teammate if who.HasField("teammate") else None


def timestamp(at: float) -> Timestamp:
    return Timestamp(seconds=int(at), nanos=int(at % 1 * 1000) * 1_000_000)


def seconds(at: Timestamp) -> float:
    return at.seconds + at.nanos / 1e9
