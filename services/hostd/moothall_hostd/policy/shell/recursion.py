"""Which folders a command reads through, without naming the files in them.

When its options leave that unclear, the answer errs towards the whole workspace.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

from moothall_hostd.policy.shell.commands import find_commands
from moothall_hostd.policy.shell.denial import subcommand_at
from moothall_hostd.policy.shell.paths import readings
from moothall_hostd.policy.shell.syntax import Phrase


class Reads(Enum):
    """What a command learns of the files in a folder."""

    NAMES = auto()
    CONTENTS = auto()
    TRACKED = auto()
    """The contents of the files that git tracks."""
    CHANGES = auto()
    """Differences between versions of those files."""


@dataclass(frozen=True)
class Recursion:
    """How a command reads through whole folders."""

    reads: Reads
    folders: tuple[str, ...]
    """Every argument that may be one."""
    skips_dot_files: bool = False
    follows_links: bool = False


@dataclass(frozen=True)
class _Program:
    """Options are separated by spaces. `-x` also counts in a bundle, and `--name` abbreviated."""

    reads: Reads = Reads.CONTENTS
    only_with: str = ""
    """It recurses only with one of these. With none listed, it always does."""
    paths_from: int | None = None
    """How many operands come before its paths, if it reads the current folder when given none."""
    valued: str = ""
    """The letters of the options that take the next word."""
    follows_with: str = ""
    always_follows: bool = False
    dot_files_with: str = ""
    """It skips dot files, except with one of these."""
    copies: bool = False
    """Its last operand is written, and not read."""


_GREP = _Program(
    only_with="-r -R -d --recursive --dereference-recursive --directories",
    paths_from=1,
    valued="efmdDABC",
    follows_with="-R -S --dereference-recursive",
)
_RIPGREP = _Program(
    paths_from=1,
    valued="efgtTmMjrdEABCG",
    follows_with="-L -f --follow",
    dot_files_with="-. -u -g -t --hidden --unrestricted --glob --iglob --type",
)
_TAR = _Program(follows_with="-h -L --dereference")
_COPY = _Program(follows_with="-L -k --dereference --copy-links --copy-dirlinks", copies=True)
_ARCHIVER = _Program(always_follows=True)
_PROGRAMS = {
    **dict.fromkeys(("grep", "egrep", "fgrep", "ggrep", "zgrep"), _GREP),
    **dict.fromkeys(("rg", "ag"), _RIPGREP),
    **dict.fromkeys(
        ("rgrep", "ack", "ugrep", "ug"),
        _Program(paths_from=1, valued=_GREP.valued, always_follows=True),
    ),
    **dict.fromkeys(("tar", "gtar", "bsdtar", "pax"), _TAR),
    **dict.fromkeys(("cp", "rsync", "scp", "ditto"), _COPY),
    **dict.fromkeys(("diff", "colordiff", "zip", "7z", "7za", "jar"), _ARCHIVER),
    **dict.fromkeys(("gzip", "zstd"), _Program(only_with="-r --recursive")),
    **dict.fromkeys(
        ("fd", "fdfind"), _Program(Reads.NAMES, "", 1, "dteESjc", follows_with="-L --follow")
    ),
    "find": _Program(Reads.NAMES, paths_from=0, follows_with="-L -follow"),
    "tree": _Program(Reads.NAMES, paths_from=0, valued="LPIH", follows_with="-l"),
    "du": _Program(Reads.NAMES, "-a --all", paths_from=0, valued="dBtX", follows_with="-L"),
    "ls": _Program(Reads.NAMES, "-R --recursive", paths_from=0, valued="ITw", follows_with="-L"),
}
# Common long options that take no value in any of those programs. Any other may take the next word.
_SWITCHES = frozenset(
    {"--recursive", "--hidden", "--no-ignore", "--pretty", "--json", "--vimgrep", "--count"}
    | {"--line-number", "--no-line-number", "--heading", "--no-heading", "--with-filename"}
    | {"--ignore-case", "--smart-case", "--case-sensitive", "--word-regexp", "--fixed-strings"}
    | {"--extended-regexp", "--invert-match", "--only-matching", "--files-with-matches"}
)
# They take the names of files from another file.
_LISTS = "-T --files-from --files0-from -files0-from"
_GIT_UNTRACKED = "--no-index --untracked"
_GIT_PATCH = "-p -U -L -v --patch --unified --verbose --cc --word-diff --patch-with-stat"
_GIT_SUMMARY = {"--stat", "--shortstat", "--numstat", "--name-only", "--name-status", "--no-patch"}


def recursion_of(text: str) -> Recursion | None:
    """For the first simple command in the text, as an allow rule covers no other."""
    commands = find_commands(text).commands
    if not commands:
        return None
    name, arguments = commands[0].name, commands[0].arguments
    if name == "git":
        return _git(commands[0])
    program = _PROGRAMS.get(name)
    if program is None or (program.only_with and not _has(arguments, program.only_with)):
        return None
    if program is _TAR and arguments and not arguments[0].startswith("-"):
        arguments[0] = "-" + arguments[0]
    operands, read = _operands(name, program, arguments), arguments
    if program.copies and operands[-1:] == arguments[-1:] and not _has(arguments, "-t --target"):
        read = arguments[:-1]
    folders = [reading for argument in read for reading in readings(argument) if reading]
    if program.paths_from is not None:
        has_pattern = program.paths_from == 1 and not _has(arguments, "-e --regexp")
        if len(operands) <= has_pattern:
            folders.append(".")
    if program.paths_from != 1 and _has(arguments, _LISTS):
        folders.append(".")
    return Recursion(
        program.reads,
        tuple(dict.fromkeys(folders)),
        bool(program.dot_files_with) and not _has(arguments, program.dot_files_with),
        program.always_follows or _has(arguments, program.follows_with),
    )


def _git(command: Phrase) -> Recursion | None:
    subcommand, *arguments = command.arguments[subcommand_at(command) - 1 :] or [""]
    if subcommand in ("grep", "diff") and _has(arguments, _GIT_UNTRACKED):
        return Recursion(Reads.CONTENTS, (".",))
    if subcommand in ("grep", "archive", "fast-export"):
        return Recursion(Reads.TRACKED, (".",))
    by_default = subcommand in ("diff", "show", "format-patch") and _GIT_SUMMARY.isdisjoint(
        arguments
    )
    can_show = re.fullmatch(r"diff.*|show|log|whatchanged|reflog|stash|status", subcommand)
    # To `status` and `stash`, -u means untracked files.
    patch = _GIT_PATCH if subcommand in ("status", "stash") else f"{_GIT_PATCH} -u"
    if by_default or (can_show and _has(arguments, patch)):
        return Recursion(Reads.CHANGES, (".",))
    return None


def _operands(name: str, program: _Program, arguments: list[str]) -> list[str]:
    """The words that are surely not options or their values."""
    if name == "find":
        return [word for word in arguments[:1] if not word.startswith(("-", "(", "!"))]
    takes_value = re.compile(rf"--[\w-]+|-\w*[{program.valued}]" if program.valued else r"--[\w-]+")
    return [
        word
        for before, word in pairwise(["", *arguments])
        if not word.startswith("-") and (before in _SWITCHES or not takes_value.fullmatch(before))
    ]


def _has(arguments: list[str], options: str) -> bool:
    def matches(argument: str, option: str) -> bool:
        if len(option) == 2:
            bundle = re.match(r"-[\w.]+", argument)
            return bundle is not None and option[1] in bundle[0]
        name = argument.partition("=")[0]
        return len(name) > 2 and (option.startswith(name) or name.startswith(f"{option}-"))

    return any(matches(argument, option) for argument in arguments for option in options.split())
