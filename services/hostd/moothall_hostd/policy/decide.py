"""Whether a tool call runs, asks the host, or is refused, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from moothall.errors import Invalid
from moothall_hostd.policy.actions import Action, AnyRule, Cards
from moothall_hostd.policy.file_rule import WRITE, Glob
from moothall_hostd.policy.mcp_rule import MCP, McpRule
from moothall_hostd.policy.shell.judge import Decision, Judgement
from moothall_hostd.policy.shell.rule import names_a_kind, parse_rule
from moothall_hostd.policy.shell.syntax import shown

REFUSALS_PER_CLASS = 2


@dataclass(frozen=True)
class Situation:
    """All about the room and the run that bears on a verdict."""

    mode: str = "ask"
    allow: Sequence[str] = ()
    deny: Sequence[str] = ()
    taint: str = ""
    """Why the run is tainted, if it is."""
    sandboxed: bool = False
    refused: Cards = ()
    """The cards that the host has refused in this run."""


def decide(action: Action, situation: Situation) -> Judgement:
    by_rules = action.by_rules([*map(parse, situation.allow)], [*map(parse, situation.deny)])
    if by_rules.decision is Decision.DENY:
        return by_rules
    if situation.mode == "plan" and not action.read_only:
        return Judgement(Decision.DENY, f"The room is in plan mode: {action.in_plan_mode}.")
    if not (question := _question(action, situation, by_rules)):
        passes = by_rules.decision is Decision.ALLOW
        reason = by_rules.reason if passes else f"The room is in {situation.mode} mode."
        return Judgement(Decision.ALLOW, reason)
    if len(situation.refused) >= REFUSALS_PER_CLASS:
        for name, times in action.refusals(situation.refused).items():
            if times >= REFUSALS_PER_CLASS:
                return Judgement(Decision.DENY, f"The host has refused {name} twice in this run.")
    return Judgement(Decision.ASK, question, opaque=by_rules.opaque)


def offered_rules(action: Action, situation: Situation) -> tuple[str, list[str]]:
    """The rule for "always", if it would spare the host this very card, and those for "block"."""
    if action.needs_opening():
        return "", []
    rule = action.allow_rule()
    passes = rule and decide(action, replace(situation, allow=[rule])).decision is Decision.ALLOW
    return rule if passes else "", action.deny_rules()


@lru_cache(maxsize=4096)
def parse(text: str) -> AnyRule:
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


def _question(action: Action, situation: Situation, by_rules: Judgement) -> str:
    """Why the host must be asked, or nothing."""
    if action.always_asks:
        return f"{situation.taint} {action.always_asks}".strip()
    if closed := action.needs_opening():
        return f"{closed} {situation.taint}".strip()
    if action.read_only:
        return ""
    if situation.taint:
        return f"{situation.taint} {by_rules.reason}" if by_rules.opaque else situation.taint
    if situation.sandboxed and (escape := action.escapes_sandbox()):
        return escape
    if by_rules.decision is Decision.ALLOW:
        return ""
    return "" if situation.mode in action.passing_modes and not by_rules.opaque else by_rules.reason
