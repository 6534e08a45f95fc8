"""Whether a tool call runs, asks the host, or is refused, and why."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from moothall.errors import Invalid
from moothall.v1 import events_pb2 as ev
from moothall_hostd.policy.file_rule import WRITE, Glob
from moothall_hostd.policy.mcp_rule import MCP, McpRule
from moothall_hostd.policy.protected import folded
from moothall_hostd.policy.shell import (
    Decision,
    Judgement,
    Rule,
    judge_command,
    parse_rule,
    programs,
    suggest_deny,
)
from moothall_hostd.policy.shell.rule import names_a_kind
from moothall_hostd.policy.shell.syntax import shown

REFUSALS_PER_CLASS = 2


@dataclass(frozen=True)
class Act:
    """What a call would do, as far as the policy needs to know. The tool works it out."""

    kind: Literal["read", "write", "command", "send", "mcp"]
    """A send hands text to someone outside the room. No mode or rule passes one."""
    subject: str
    """The command, the real path, the pattern, the recipient, or SERVER/TOOL."""
    diff: str = ""
    folder: str = ""
    """The folder outside the workspace that it needs."""
    private: tuple[str, ...] = ()
    """The private files and folders that it needs."""
    wants_network: bool = False
    root: str = ""
    doubts: Mapping[str, str] = field(default_factory=dict)
    """Arguments of the command that lead to a protected file or out of the workspace, and why."""
    address: str = ""
    """Where the recipient is."""
    message: str = ""
    """All that would be sent."""
    asks: str = ""
    """Why the host is asked whatever the mode and the allow rules say, if they are."""


@dataclass(frozen=True)
class Situation:
    mode: str = "ask"
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    taint: str = ""
    """Why the run is tainted, if it is."""
    sandboxed: bool = False
    refused: Sequence[ev.ApprovalRequested] = ()
    """The cards that the host has refused in this run."""


def decide(act: Act, situation: Situation) -> Judgement:
    by_rules = _by_rules(act, situation)
    if by_rules.decision is Decision.DENY:
        return by_rules
    if situation.mode == "plan" and act.kind != "read":
        barred = "sent" if act.kind == "send" else "written or run"
        return Judgement(Decision.DENY, f"The room is in plan mode: nothing is {barred}.")
    if not (question := _question(act, situation, by_rules)):
        passes = by_rules.decision is Decision.ALLOW
        reason = by_rules.reason if passes else f"The room is in {situation.mode} mode."
        return Judgement(Decision.ALLOW, reason)
    if worn := _refused_before(act, situation.refused):
        return Judgement(Decision.DENY, f"The host has refused {worn} twice in this run.")
    return Judgement(Decision.ASK, question, opaque=by_rules.opaque)


@lru_cache(maxsize=4096)
def parse(text: str) -> Rule | Glob | McpRule:
    """Any kind of rule. Raises `Invalid`."""
    text = text.lstrip("\ufeff \t")
    if text.lower().startswith(WRITE):
        return Glob.parse(text[len(WRITE) :])
    if text.lower().startswith(MCP):
        return McpRule.parse(text[len(MCP) :])
    if names_a_kind(text):
        raise Invalid(
            f"The rule {shown(text)} would never match. A rule is the words of a command, "
            "`write:` and a glob, or `mcp:` and a tool. To keep a file from being read, use "
            "--protect.",
            reason="bad_rule",
        )
    return parse_rule(text)


def spelling(text: str) -> str:
    rule = parse(text)
    return WRITE + rule.text if isinstance(rule, Glob) else rule.text


def _by_rules(act: Act, situation: Situation) -> Judgement:
    allow, deny = list(map(parse, situation.allow)), list(map(parse, situation.deny))
    if act.kind == "command":
        return judge_command(
            act.subject, _commands(allow), _commands(deny), root=act.root, doubts=act.doubts
        )
    if act.kind == "read":
        return Judgement(Decision.ALLOW, "")
    if act.kind == "send":
        return Judgement(Decision.ASK, "What leaves the room always asks.")
    if act.kind == "mcp":
        for decision, effect, rules in (
            (Decision.DENY, "deny", deny),
            (Decision.ALLOW, "allow", allow),
        ):
            for rule in rules:
                if isinstance(rule, McpRule) and rule.matches(act.subject):
                    return Judgement(decision, f"The {effect} rule {shown(rule.text)} matches it.")
        return Judgement(Decision.ASK, "No allow rule matches it.")
    for rule in deny:
        if isinstance(rule, Glob) and rule.within(act.root).may_match(act.subject):
            return Judgement(Decision.DENY, f"The deny rule {shown(WRITE + rule.text)} matches it.")
    for rule in allow:
        if isinstance(rule, Glob) and rule.within(act.root).matches(act.subject):
            reason = f"The allow rule {shown(WRITE + rule.text)} matches it."
            return Judgement(Decision.ALLOW, reason)
    return Judgement(Decision.ASK, "No allow rule matches it.")


def _commands(rules: Iterable[Rule | Glob | McpRule]) -> list[Rule]:
    return [rule for rule in rules if isinstance(rule, Rule)]


def _question(act: Act, situation: Situation, by_rules: Judgement) -> str:
    """Why the host must be asked, or nothing."""
    if act.asks:
        return f"{situation.taint} {act.asks}".strip()
    if act.folder:
        return f"It is outside the workspace. {situation.taint}".strip()
    if act.private:
        return f"It needs what is private, because git ignores it. {situation.taint}".strip()
    if act.kind == "read":
        return ""
    if act.kind == "send":
        return f"{situation.taint} {by_rules.reason}".strip()
    if situation.taint:
        return f"{situation.taint} {by_rules.reason}" if by_rules.opaque else situation.taint
    if act.kind == "mcp" and situation.sandboxed:
        return "This room sandboxes every command, and an MCP server cannot be sandboxed."
    if act.wants_network and situation.sandboxed:
        return "It wants the network, which only a card can grant."
    if by_rules.decision is Decision.ALLOW:
        return ""
    modes = ("auto",) if act.kind in ("command", "mcp") else ("auto", "edits")
    return "" if situation.mode in modes and not by_rules.opaque else by_rules.reason


def _refused_before(act: Act, refused: Sequence[ev.ApprovalRequested]) -> str:
    """The class of call, if any, that this one is of and that the host has had enough of."""
    if len(refused) < REFUSALS_PER_CLASS:
        return ""
    if act.kind == "send":
        times = sum(card.recipient == act.subject for card in refused)
        return f"a message to {act.subject}" if times >= REFUSALS_PER_CLASS else ""
    if act.kind == "mcp":
        # The server is the program, whichever of its tools is asked for.
        server = act.subject.partition("/")[0]
        times = sum(card.mcp_server == server for card in refused)
        return f"the MCP server {server}" if times >= REFUSALS_PER_CLASS else ""
    for name in act.private:
        if sum(name in card.private_files for card in refused) >= REFUSALS_PER_CLASS:
            return f"the private file {name}"
    counts = Counter(
        name for card in refused for name in _classes(card.command, card.path, card.folder)
    )
    command = act.subject if act.kind == "command" else ""
    own = [*_classes(command, act.subject, act.folder), *map(shown, programs(command))]
    return next((name for name in own if counts[name] >= REFUSALS_PER_CLASS), "")


def _classes(command: str, path: str, folder: str) -> set[str]:
    if folder:
        return {f"the folder {folded(folder)}"}
    if not command:
        return {f"a write to {folded(path)}"}
    # A refusal of `cd x && curl y | head` is about curl.
    working = {shown(parse_rule(rule).words[0].name) for rule in suggest_deny(command)}
    return working or {"a command whose program is unclear"}
