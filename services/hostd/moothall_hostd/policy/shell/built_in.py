"""What is denied in every room. They catch a plain accident, not a determined attempt."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

from moothall_hostd.policy.shell.rule import Rule, parse_rule
from moothall_hostd.policy.shell.syntax import FoundCommands, Phrase, Word

_HOME = re.compile(r"\$HOME\b|\$\{HOME(?::?\?)?\}")
_VITAL = re.compile(
    r"/(?:bin|boot|dev|etc|lib|lib64|opt|root|sbin|usr|var|Applications|Library|System)?"
    r"|/(?:home|Users)(?:/[^/$]+)?"
)
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd[a-z]|nvme\d|mmcblk\d|r?disk|mapper/|md\d|dm-\d)")
_FORMATTERS = ("mkfs", "mke2fs", "mkswap", "newfs", "blkdiscard", "shred", "tee")


@dataclass(frozen=True)
class BuiltIn:
    """A deny rule that holds in every room, with its reason and examples."""

    reason: str
    examples: tuple[str, ...]
    """Commands that it denies."""
    spared: tuple[str, ...]
    """Commands much like those, which it leaves alone."""
    rules: tuple[Rule, ...] = ()
    detects: Callable[[FoundCommands], bool] | None = None
    """For what a rule cannot express."""


def _is_vital(word: Word) -> bool:
    """Whether it is the root, a system folder or a home folder, or all that is in one."""
    path = word.text
    if word.home:
        path = "/home/me/" + path.partition("/")[2] if path[1:2] not in ("+", "-") else ""
    elif word.expands and (home := _HOME.match(path)):
        path = "/home/me" + path[home.end() :]
    path = posixpath.normpath(re.sub("^/+", "/", path))
    if word.pattern and posixpath.basename(path) in ("*", "**", ".*"):
        path = posixpath.dirname(path)
    return bool(_VITAL.fullmatch(path))


def _sweeps(command: Phrase, letters: str) -> bool:
    options = [each for each in takewhile("--".__ne__, command.arguments) if each.startswith("-")]
    recursive = any(
        "--recursive".startswith(each) if each.startswith("--") else set(letters) & set(each)
        for each in options
    )
    return recursive and any(map(_is_vital, command.words[1:]))


def _wipes(found: FoundCommands) -> bool:
    def finds_all(command: Phrase) -> bool:
        places = list(takewhile(lambda word: not word.text.startswith("-"), command.words[1:]))
        tests = set(command.arguments[len(places) :]) - {"-type", "f", "-mindepth", "1", "-depth"}
        return tests == {"-delete"} and any(map(_is_vital, places))

    return any(
        (each.name == "rm" and _sweeps(each, "rR")) or (each.name == "find" and finds_all(each))
        for each in found.commands
    )


def _changes_owners(found: FoundCommands) -> bool:
    return any(
        each.name in ("chmod", "chown", "chgrp") and _sweeps(each, "R") for each in found.commands
    )


def _overwrites_disk(found: FoundCommands) -> bool:
    written = []
    for command in found.commands:
        written += [each.target.text for each in command.redirects if ">" in each.operator]
        if command.name == "dd":
            written += [each[3:] for each in command.arguments if each.startswith("of=")]
        elif re.split("[._]", command.name)[0] in _FORMATTERS:
            written += command.arguments
    return any(map(_DISK.match, written))


def _forks_for_ever(found: FoundCommands) -> bool:
    return any(
        isinstance(left, Phrase)
        and (pipe, right, end) == ("|", left, "&")
        and left.name in found.functions
        for script in found.scripts
        for left, pipe, right, end in zip(script, script[1:], script[2:], script[3:], strict=False)
    )


BUILT_IN = (
    BuiltIn(
        "It would wipe the system or a home folder.",
        ("rm -rf /", "sudo rm -fr /*", "rm -r ~", 'rm -rf "$HOME"/', "find / -delete"),
        ("rm -rf build", "rm -rf ~/.cache/pip", "rm -r '~'", "find ~ -name '*.pyc' -delete"),
        detects=_wipes,
    ),
    BuiltIn(
        "It would change the owner or mode of the whole system or a home folder.",
        ("chmod -R 777 /", "chown --recursive nobody ~"),
        ("chmod -R u+w build", "chmod 700 ~"),
        detects=_changes_owners,
    ),
    BuiltIn(
        "It would overwrite a disk.",
        ("mkfs.ext4 /dev/sda1", "dd if=/dev/zero of=/dev/nvme0n1", "cat image > /dev/sdb"),
        ("mkfs.ext4 disk.img", "dd if=/dev/sda of=copy.img", "make > /dev/null"),
        detects=_overwrites_disk,
    ),
    BuiltIn(
        "It would start processes until the machine stalls.",
        (":(){ :|:& };:", "function f { f | f & }; f"),
        ("f() { ls | wc; }; f",),
        detects=_forks_for_ever,
    ),
    BuiltIn(
        "It would let the agent take the host's seat or credentials.",
        (
            *("moothall attach", "moothall login", ".venv/bin/moothall keys issue me"),
            *("uv run moothall attach --json", "python3 -m moothall_terminal attach"),
            *("moothall host --resume abc", "python3 -m moothall_hostd --reopen"),
        ),
        ("moothall --help", "moothall policy check ls", "grep 'moothall attach' README.md"),
        rules=(
            parse_rule("moothall_hostd *"),
            *(
                parse_rule(f"{program} {subcommand} *")
                for program in ("moothall", "moothall_terminal")
                for subcommand in ("attach", "host", "hostd", "login", "keys")
            ),
        ),
    ),
)
