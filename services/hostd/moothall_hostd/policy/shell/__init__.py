"""Command rules: whether a shell command is allowed, asks or is denied. Nothing here does I/O."""

from moothall_hostd.policy.shell.built_in import BUILT_IN, BuiltIn
from moothall_hostd.policy.shell.judge import (
    Decision,
    Judgement,
    arguments,
    judge_command,
    programs,
)
from moothall_hostd.policy.shell.rule import Rule, parse_rule
from moothall_hostd.policy.shell.suggest import suggest_allow, suggest_deny

__all__ = [
    "BUILT_IN",
    "BuiltIn",
    "Decision",
    "Judgement",
    "Rule",
    "arguments",
    "judge_command",
    "parse_rule",
    "programs",
    "suggest_allow",
    "suggest_deny",
]
