"""The rules that a card offers for "always" and for "block"."""

import re

from moothall.errors import Invalid
from moothall_hostd.policy.shell.commands import find_commands
from moothall_hostd.policy.shell.denial import Match, denies, subcommand_at
from moothall_hostd.policy.shell.judge import Decision, judge_command
from moothall_hostd.policy.shell.rule import Rule, parse_rule
from moothall_hostd.policy.shell.syntax import Phrase, Word

# Commands that read, check or test, whatever their arguments. Any other gets an exact rule.
_ROUTINE = re.compile(
    r"ls|cat|head|tail|wc|grep|rg|diff|stat|mypy|tsc|(?:python3? -m |uv run )?pytest|ruff check"
    r"|git (?:status|diff|log|show|blame)|(?:npm|pnpm|yarn) test|go (?:test|vet|build)"
    r"|cargo (?:test|check|build|clippy)"
)
_WITH_SUBCOMMANDS = {
    *("git", "gh", "npm", "pnpm", "yarn", "pip", "pip3", "uv", "poetry", "cargo", "go", "make"),
    *("docker", "podman", "kubectl", "helm", "terraform", "aws", "gcloud", "systemctl"),
    *("apt", "apt-get", "brew", "moothall"),
}
# What commands are glued together with, and seldom why one is blocked.
_INCIDENTAL = {
    *("cd", "pwd", "echo", "printf", "true", "false", ":", "test", "[", "[[", "set", "export"),
    *("exit", "read", "sleep", "ls", "cat", "head", "tail", "grep", "wc", "sort", "uniq"),
}


def suggest_allow(command: str, *, root: str = "") -> str:
    """A narrow rule that allows the command, or "" if no rule can."""
    commands = find_commands(command).commands
    if not commands or not (words := tuple(commands[0].words)):
        return ""
    rule = Rule(words, open_ended=False)
    for count in (1, 2, 3):
        if _ROUTINE.fullmatch(" ".join(word.text for word in words[:count])):
            rule = Rule(words[:count], open_ended=True)
    allowed = judge_command(command, [rule], [], root=root).decision is Decision.ALLOW
    return rule.text if allowed and _can_be_written(rule) else ""


def suggest_deny(command: str) -> list[str]:
    """Rules that each deny the command: one for each program that does its work."""
    found = find_commands(command)
    named = [each for each in found.commands if each.words and each.words[0].literal]
    carriers = {id(each) for each in found.wrappers + found.launchers}
    working = [each for each in named if id(each) not in carriers]
    for commands in ([each for each in working if each.name not in _INCIDENTAL], working, named):
        rules = dict.fromkeys(map(_blocking, commands))
        if texts := [rule.text for rule in rules if _can_be_written(rule)]:
            return texts
    return []


def _blocking(command: Phrase) -> Rule:
    program = Word(command.name)
    if command.name in _WITH_SUBCOMMANDS:
        subcommand = [word for word in command.words[subcommand_at(command) :][:1] if word.literal]
        rule = Rule((program, *subcommand), open_ended=True)
        if denies(rule, command) is Match.YES:
            return rule
    return Rule((program,), open_ended=True)


def _can_be_written(rule: Rule) -> bool:
    try:
        return parse_rule(rule.text) == rule
    except Invalid:
        return False
