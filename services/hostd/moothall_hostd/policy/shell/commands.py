"""Finds every command that a text would run."""

import re
from collections import deque

from moothall_hostd.policy.shell.grammar import commands_in
from moothall_hostd.policy.shell.scanner import scan
from moothall_hostd.policy.shell.syntax import MAX_DEPTH, TOO_DEEP, FoundCommands, Phrase, shown
from moothall_hostd.policy.shell.wrappers import Inner, Unclear, launched, wrapped

# Linux passes no longer argument to a shell.
MAX_CHARACTERS = 1 << 17
# These evaluate the subscript in a name such as 'a[$(date)]', quoted or not.
_EVALUATING = {
    *("[", "[[", "test", "printf", "read", "let", "unset", "wait"),
    *("declare", "typeset", "local", "export", "readonly"),
}
_SUBSCRIPT = re.compile(r"\w\[|=\(")
_SUBSTITUTION = re.compile(r"\$\(|`")


def find_commands(text: str) -> FoundCommands:
    found = FoundCommands()
    if len(text) > MAX_CHARACTERS:
        found.unclear.append(f"It is longer than {MAX_CHARACTERS:,} characters.")
        return found
    if "\0" in text:
        found.unclear.append("It holds a NUL character.")
    # Each `eval` or wrapper has its contents read again. This keeps the total linear.
    allowance = 3 * len(text) + 30_000
    waiting: deque[tuple[Inner, int]] = deque([(text, 0)])
    while waiting:
        item, depth = waiting.popleft()
        if isinstance(item, Unclear):
            found.unclear.append(item.reason)
            continue
        allowance -= _size(item)
        if depth > MAX_DEPTH or allowance < 0:
            found.unclear.append(TOO_DEEP)
            continue
        inner = _read(item, found) if isinstance(item, str) else _look_into(item, found)
        waiting.extend((each, depth + 1) for each in inner)
    return found


def _size(item: Phrase | str) -> int:
    if isinstance(item, str):
        return len(item)
    return len(item.redirects) + sum(len(word.text) + 1 for word in item.words)


def _read(text: str, found: FoundCommands) -> list[Inner]:
    findings = scan(text)
    found.unclear += findings.unclear
    found.scripts += findings.scripts
    return [command for script in findings.scripts for command in commands_in(script, found)]


def _look_into(command: Phrase, found: FoundCommands) -> list[Inner]:
    found.commands.append(command)
    evaluated = command.assignments + (command.words if command.name in _EVALUATING else [])
    for word in evaluated:
        if (start := _SUBSCRIPT.search(word.text)) and _SUBSTITUTION.search(word.text, start.end()):
            found.unclear.append(f"Bash may run the substitution inside {shown(word.text)}.")
    if not command.words:
        return []
    if not (program := command.words[0]).literal:
        found.unclear.append(f"The program {shown(program.text)} is not a literal word.")
    if inner := list(wrapped(command)):
        found.wrappers.append(command)
    elif inner := list[Inner](launched(command)):
        found.launchers.append(command)
    return inner
