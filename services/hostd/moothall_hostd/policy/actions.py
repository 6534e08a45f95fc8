"""What a tool call would do. Each kind of action says how it is judged and shown on a card."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from moothall.v1.events_pb2 import ApprovalRequested
from moothall_hostd.policy.protected import folded
from moothall_hostd.policy.rules import WRITE, AnyRule, Glob, McpRule, rule_for_file, rule_for_tool
from moothall_hostd.policy.shell.judge import Decision, Judgement, judge_command, programs
from moothall_hostd.policy.shell.rule import Rule, parse_rule
from moothall_hostd.policy.shell.suggest import suggest_allow, suggest_deny
from moothall_hostd.policy.shell.syntax import shown

Rules = Sequence[AnyRule]
Cards = Sequence[ApprovalRequested]

_NO_RULE = Judgement(Decision.ASK, "No allow rule matches it.")
_APPROVED_FIELDS = (
    *("command", "path", "diff", "folder", "folder_writable", "private_files"),
    *("recipient", "address", "message", "mcp_server", "mcp_tool"),
)


@dataclass(frozen=True)
class Action(ABC):
    """What one tool call would do, as far as the policy and the host need to know.

    The defaults are the cautious ones: no rule or mode passes it, and plan mode refuses it.
    """

    subject: str
    """What it acts on, in the words that the room is shown."""
    _: KW_ONLY
    private: tuple[str, ...] = ()
    """The private files and folders that it needs."""
    always_asks: str = ""
    """Why the host is asked whatever the mode and the allow rules say, if they are."""

    read_only: ClassVar[bool] = False
    """Neither plan mode nor taint stops it."""
    changes_workspace: ClassVar[bool] = True
    starts_process: ClassVar[bool] = False
    """It runs a program that the sandbox can hold, and that may make a secret and print it."""
    stays_in_copy: ClassVar[bool] = False
    """In a thread it reaches nothing but the copy, unless it `needs_opening`."""
    passing_modes: ClassVar[tuple[str, ...]] = ()
    """The modes in which it needs no allow rule."""
    in_plan_mode: ClassVar[str] = "nothing is written or run"
    when_stale: ClassVar[str] = "The file has changed since the diff that you approved."
    """Why the host is asked again, if what they approved is no longer what would happen."""

    @abstractmethod
    def card(self) -> ApprovalRequested:
        """The part of a card that says what would happen."""

    def is_shown_on(self, card: ApprovalRequested) -> bool:
        """Whether a yes to that card is a yes to this very action."""
        own = self.card()
        return all(getattr(card, name) == getattr(own, name) for name in _APPROVED_FIELDS)

    @property
    def path(self) -> str:
        """The one file that it is about, if there is one."""
        return ""

    def by_rules(self, allow: Rules, deny: Rules) -> Judgement:
        return _NO_RULE

    def needs_opening(self) -> str:
        """Why it needs a file or folder that only a card can open, if it does."""
        return "It needs what is private, because git ignores it." if self.private else ""

    def escapes_sandbox(self) -> str:
        """Why it asks in a room that sandboxes every command, if it does."""
        return ""

    def allow_rule(self) -> str:
        """The rule that the answer "always" would add, if there is one."""
        return ""

    def deny_rules(self) -> list[str]:
        """The rules that the answer "block" would add."""
        return [rule] if (rule := self.allow_rule()) else []

    def refusals(self, refused: Cards) -> Mapping[str, int]:
        """For each class of call that it belongs to, how many of those cards were of that class."""
        return {"this call": sum(map(self.is_shown_on, refused))}


@dataclass(frozen=True)
class FileAction(Action):
    """An action on the file or folder whose real path is the subject."""

    _: KW_ONLY
    folder: str = ""
    """The folder outside the workspace that it needs."""
    root: str = ""
    """The workspace's absolute path."""

    stays_in_copy = True

    @property
    def path(self) -> str:
        return self.subject

    def card(self) -> ApprovalRequested:
        return ApprovalRequested(path=self.subject, folder=self.folder, private_files=self.private)

    def needs_opening(self) -> str:
        return "It is outside the workspace." if self.folder else super().needs_opening()

    def refusals(self, refused: Cards) -> Mapping[str, int]:
        return _count(refused, self.private, *_classes(self.card()))


@dataclass(frozen=True)
class Read(FileAction):
    """Reads a file, or searches for the pattern that is the subject."""

    read_only = True
    changes_workspace = False

    def by_rules(self, allow: Rules, deny: Rules) -> Judgement:
        return Judgement(Decision.ALLOW, "")


@dataclass(frozen=True)
class Write(FileAction):
    """Makes or changes one file."""

    diff: str = ""

    passing_modes = ("auto", "edits")

    def card(self) -> ApprovalRequested:
        card = super().card()
        card.diff, card.folder_writable = self.diff, bool(self.folder)
        return card

    def by_rules(self, allow: Rules, deny: Rules) -> Judgement:
        for rule in deny:
            if isinstance(rule, Glob) and rule.within(self.root).may_match(self.subject):
                return _matched(Decision.DENY, WRITE + rule.text)
        for rule in allow:
            if isinstance(rule, Glob) and rule.within(self.root).matches(self.subject):
                return _matched(Decision.ALLOW, WRITE + rule.text)
        return _NO_RULE

    def allow_rule(self) -> str:
        return rule_for_file(self.subject)


@dataclass(frozen=True)
class Command(Action):
    """Runs the shell command that is the subject."""

    root: str = ""
    """The workspace's absolute path."""
    doubts: Mapping[str, str] = field(default_factory=dict)
    """Arguments that lead to a protected file or out of the workspace, and why."""
    wants_network: bool = False

    starts_process = True
    stays_in_copy = True
    passing_modes = ("auto",)

    def card(self) -> ApprovalRequested:
        return ApprovalRequested(
            command=self.subject, wants_network=self.wants_network, private_files=self.private
        )

    def by_rules(self, allow: Rules, deny: Rules) -> Judgement:
        allowed, denied = ([x for x in rules if isinstance(x, Rule)] for rules in (allow, deny))
        return judge_command(self.subject, allowed, denied, root=self.root, doubts=self.doubts)

    def escapes_sandbox(self) -> str:
        return "It wants the network, which only a card can grant." if self.wants_network else ""

    def allow_rule(self) -> str:
        return suggest_allow(self.subject, root=self.root)

    def deny_rules(self) -> list[str]:
        return suggest_deny(self.subject)

    def refusals(self, refused: Cards) -> Mapping[str, int]:
        classes = (*_classes(self.card()), *map(shown, programs(self.subject)))
        return _count(refused, self.private, *classes)


@dataclass(frozen=True)
class Send(Action):
    """Hands text to the recipient outside the room whose name is the subject."""

    address: str
    message: str
    """All that would be sent."""
    always_asks: str = field(default="What leaves the room always asks.", init=False)

    changes_workspace = False
    in_plan_mode = "nothing is sent"
    when_stale = "The recipient has changed since the card that you approved."

    def card(self) -> ApprovalRequested:
        return ApprovalRequested(recipient=self.subject, address=self.address, message=self.message)

    def refusals(self, refused: Cards) -> Mapping[str, int]:
        return {f"a message to {self.subject}": sum(x.recipient == self.subject for x in refused)}


@dataclass(frozen=True)
class McpCall(Action):
    """Calls the MCP tool that the subject names as SERVER/TOOL."""

    arguments: str
    """The exact JSON that would be sent."""

    passing_modes = ("auto",)

    def card(self) -> ApprovalRequested:
        server, _, tool = self.subject.partition("/")
        return ApprovalRequested(mcp_server=server, mcp_tool=tool, message=self.arguments)

    def by_rules(self, allow: Rules, deny: Rules) -> Judgement:
        for decision, rules in ((Decision.DENY, deny), (Decision.ALLOW, allow)):
            for rule in rules:
                if isinstance(rule, McpRule) and rule.matches(self.subject):
                    return _matched(decision, rule.text)
        return _NO_RULE

    def escapes_sandbox(self) -> str:
        return "This room sandboxes every command, and an MCP server cannot be sandboxed."

    def allow_rule(self) -> str:
        return rule_for_tool(self.subject)

    def refusals(self, refused: Cards) -> Mapping[str, int]:
        # The server is the program, whichever of its tools is asked for.
        server = self.subject.partition("/")[0]
        return {f"the MCP server {server}": sum(card.mcp_server == server for card in refused)}


def _matched(decision: Decision, rule: str) -> Judgement:
    return Judgement(decision, f"The {decision} rule {shown(rule)} matches it.")


def _count(refused: Cards, private: Sequence[str], *classes: str) -> dict[str, int]:
    files = {f"the private file {x}": sum(x in c.private_files for c in refused) for x in private}
    counts = Counter(name for card in refused for name in _classes(card))
    return files | {name: counts[name] for name in classes}


def _classes(card: ApprovalRequested) -> set[str]:
    """What a refusal of a card for a file or a command was about."""
    if card.folder:
        return {f"the folder {folded(card.folder)}"}
    if not card.command:
        return {f"a write to {folded(card.path)}"}
    # A refusal of `cd x && curl y | head` is about curl.
    working = {shown(parse_rule(rule).words[0].name) for rule in suggest_deny(card.command)}
    return working or {"a command whose program is unclear"}
