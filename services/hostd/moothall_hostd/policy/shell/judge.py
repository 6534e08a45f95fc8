"""The verdict on one command: built-in denies, then deny rules, then allow rules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from types import MappingProxyType

from moothall_hostd.policy.shell.built_in import BUILT_IN
from moothall_hostd.policy.shell.commands import find_commands
from moothall_hostd.policy.shell.denial import Match, denies
from moothall_hostd.policy.shell.options import acting_option
from moothall_hostd.policy.shell.paths import out_of_bounds, readings
from moothall_hostd.policy.shell.rule import Rule
from moothall_hostd.policy.shell.syntax import FoundCommands, Phrase, Redirect, Script, Word, shown

WHOLE_COMMAND = ""
"""The key of a doubt that is about no one argument."""
_NO_DOUBTS: Mapping[str, str] = MappingProxyType({})
_OPERATORS = {
    **dict.fromkeys(("|", "|&"), "is a pipeline"),
    **dict.fromkeys((";", "&&", "||", "\n"), "is a list of commands"),
    "&": "runs in the background",
}


class Decision(StrEnum):
    """Whether a call runs, asks the host or is refused."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


@dataclass(frozen=True)
class Judgement:
    """A decision on one call, with its reason."""

    decision: Decision
    reason: str
    built_in: bool = False
    opaque: bool = False
    """It asks, and something denied may be hiding in it, so no mode should pass it unseen."""


def judge_command(
    command: str,
    allow: Iterable[Rule],
    deny: Iterable[Rule],
    *,
    root: str = "",
    doubts: Mapping[str, str] = _NO_DOUBTS,
) -> Judgement:
    """`root` is the workspace's absolute path. `doubts` says why to distrust some `arguments`."""
    found = find_commands(command)
    if denial := _denial(found, deny):
        return denial
    if found.unclear:
        return Judgement(Decision.ASK, found.unclear[0], opaque=True)
    if shape := _shape(found.scripts[0]):
        reason = f"It {shape}, and allow rules cover only one simple command of literal words."
        return Judgement(Decision.ASK, reason)
    rule = next((rule for rule in allow if rule.allows(found.commands[0])), None)
    if rule is None:
        return Judgement(Decision.ASK, "No allow rule matches it.")
    if objection := _objection(found, root, doubts):
        return Judgement(Decision.ASK, objection)
    return Judgement(Decision.ALLOW, f"The allow rule {shown(rule.text)} matches it.")


def arguments(command: str) -> list[str]:
    """Each literal argument, and each part of one that may be an option's value."""
    return _arguments(find_commands(command))


def programs(command: str) -> list[str]:
    """The base name of each program found, wrappers too."""
    words = (each.words[0] for each in find_commands(command).commands if each.words)
    return list(dict.fromkeys(word.name for word in words if word.literal and word.name))


def _arguments(found: FoundCommands) -> list[str]:
    words = dict.fromkeys(word for each in found.commands for word in each.words[1:])
    texts = (text for word in words if word.literal for text in readings(word.text))
    return list(dict.fromkeys(filter(None, texts)))


def _denial(found: FoundCommands, deny: Iterable[Rule]) -> Judgement | None:
    by_name: dict[str, list[Phrase]] = {}
    for command in found.commands:
        by_name.setdefault(command.name, []).append(command)
    suspects = []

    def matches(rule: Rule) -> bool:
        commands = by_name.get(rule.words[0].name, ())
        best = max((denies(rule, command) for command in commands), default=Match.NO)
        if best is Match.PERHAPS:
            suspects.append(rule)
        return best is Match.YES

    for each in BUILT_IN:
        if any(map(matches, each.rules)) or (each.detects and each.detects(found)):
            return Judgement(Decision.DENY, f"{each.reason} No rule allows that.", built_in=True)
    if rule := next(filter(matches, deny), None):
        return Judgement(Decision.DENY, f"The deny rule {shown(rule.text)} matches it.")
    if suspects:
        reason = f"It may amount to {shown(suspects[0].text)}, which is denied."
        return Judgement(Decision.ASK, reason, opaque=True)
    return None


def _shape(script: Script) -> str:
    """How it differs from one simple command of literal words, or nothing."""
    filled = [at for at, unit in enumerate(script) if unit != "\n"]
    if not filled:
        return "is empty"
    match script[filled[0] : filled[-1] + 1]:
        case [Phrase() as command]:
            pass
        case units:
            first = next(unit for unit in units if isinstance(unit, str))
            return _OPERATORS.get(first, "is a compound command")
    if command.assignments:
        return "sets a variable"
    if not all(map(_is_harmless, command.redirects)):
        return "redirects input or output"
    if any(word.expands for word in command.words):
        return "holds a variable, a substitution or a test"
    if pattern := next((word for word in command.words if word.pattern), None):
        return f"has the unquoted pattern {shown(pattern.text)}"
    return "" if command.words else "names no program"


def _is_harmless(redirect: Redirect) -> bool:
    if redirect == Redirect("2", ">&", Word("1")):
        return True
    return (
        redirect.target == Word("/dev/null")
        and redirect.descriptor in ("", "0", "1", "2")
        and redirect.operator in ("<", ">", ">>", "&>", "&>>", ">&", ">|")
    )


def _objection(found: FoundCommands, root: str, doubts: Mapping[str, str]) -> str:
    """Why a command that matches an allow rule still asks, or nothing."""
    for command in found.commands:
        if reason := acting_option(command):
            return reason
        if command in found.wrappers:
            return f"{shown(command.name)} runs another command, which an allow rule cannot cover."
    for text in _arguments(found):
        if reason := out_of_bounds(text, root):
            return reason
        if text in doubts:
            return doubts[text]
    return doubts.get(WHOLE_COMMAND, "")
