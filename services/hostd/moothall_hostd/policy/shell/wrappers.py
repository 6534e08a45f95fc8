"""Programs that run another command, and where in their arguments that command is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from moothall_hostd.policy.shell.syntax import Phrase, Word, shown


@dataclass(frozen=True)
class Unclear:
    """Stands for a command that a wrapper may run, and that cannot be worked out."""

    reason: str


# A command, the text of a script, or why neither can be told.
Inner = Phrase | str | Unclear


@dataclass(frozen=True)
class _Usage:
    flags: str = ""
    valued: str = ""
    inert: str = ""
    """Options with which it runs nothing."""
    operands: int = 0
    """How many words come before the command."""
    assigns: bool = False


_WRAPPERS = {
    "builtin": _Usage(),
    "busybox": _Usage(inert="--list"),
    "caffeinate": _Usage("-d -i -m -s -u", "-t -w"),
    "chroot": _Usage("--skip-chdir", "--userspec --groups", operands=1),
    "chrt": _Usage("-b -f -i -o -r -R -v", inert="-p -m", operands=1),
    "command": _Usage("-p", inert="-v -V"),
    "coproc": _Usage(assigns=True),
    "doas": _Usage("-n -s", "-u -C"),
    "env": _Usage(
        "- -i -0 -v --ignore-environment --null --debug",
        "-u -C -P -a -S --unset --chdir --argv0 --split-string",
        assigns=True,
    ),
    "exec": _Usage("-c -l", "-a"),
    "flock": _Usage("-s -x -e -n -o -u -F --nonblock --shared", "-w -E --timeout", operands=1),
    "ionice": _Usage("-t --ignore", "-c -n --class --classdata", "-p -P -u"),
    "nice": _Usage("-0 -1 -2 -3 -4 -5 -6 -7 -8 -9", "-n --adjustment"),
    "nohup": _Usage(),
    "setsid": _Usage("-c -f -w --ctty --fork --wait"),
    "stdbuf": _Usage("", "-i -o -e --input --output --error"),
    "strace": _Usage("-c -f -q -r -t -T -v -y", "-e -o -p -s -u -E -P"),
    "sudo": _Usage(
        "-A -b -B -E -H -i -k -n -P -s -S --login --shell --preserve-env --non-interactive",
        "-C -D -g -p -R -r -t -T -u -U --user --group --chdir --prompt",
        "-l -v -V -K --list --validate",
        assigns=True,
    ),
    "taskset": _Usage("-a -c --cpu-list", inert="-p", operands=1),
    "time": _Usage("-a -l -p -q -v --verbose", "-f -o --format --output", assigns=True),
    "timeout": _Usage(
        "-f -p -v --foreground --preserve-status --verbose",
        "-k -s --kill-after --signal",
        operands=1,
    ),
    "unbuffer": _Usage("-p"),
    "watch": _Usage("-b -c -d -e -g -p -t -x --color --differences --exec", "-n --interval"),
    "xargs": _Usage(
        "-0 -o -p -r -t -x -i --null --no-run-if-empty --verbose --replace",
        "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars",
    ),
    "xvfb-run": _Usage("-a -l --auto-servernum", "-e -f -n -p -s -w --server-args"),
}
_WRAPPERS |= {"gtimeout": _WRAPPERS["timeout"]}
_BOURNE_SHELLS = {"bash", "rbash", "sh", "dash", "ash", "ksh", "mksh", "zsh"}
_OTHER_SHELLS = {"fish", "csh", "tcsh", "pwsh", "nu", "su", "runuser", "script", "parallel"}
_BASH_ONLY = re.compile(r"\[\[|(?<!\$)\(\(|\$'|&>")
_STREAM = re.compile(r"(?:^|/)(?:dev|proc)/")
_FROM_INPUT = Word("$_", expands=True, splits=True)

# Tools that start a project's programs. Deny looks through them, and an allow rule may name them.
_LAUNCHERS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pipx"), "run"),
    **dict.fromkeys(("bundle", "npm", "pnpm", "yarn"), "exec"),
    **dict.fromkeys(("uvx", "npx", "bunx"), ""),
}
_LAUNCHER = _Usage(valued="-p --python --with --from --project --package --extra --group")
PYTHON = re.compile(r"python[\d.]*")


def wrapped(command: Phrase) -> Iterator[Inner]:
    name, words = command.name, command.words[1:]
    operands = words[1:] if command.arguments[:1] == ["--"] else words
    if name in _WRAPPERS:
        yield from _wrapper(command, _WRAPPERS[name])
    elif name in _BOURNE_SHELLS or name in _OTHER_SHELLS:
        yield from _shell(command)
    elif name in ("eval", "trap"):
        yield from _script(name, operands if name == "eval" else operands[:1])
    elif name in ("source", "."):
        yield from _file(name, operands)
    elif name == "find":
        yield from _find(words)
    elif _renames(name, command.arguments):
        yield Unclear(f"With {shown(name)} it makes a name stand for another command.")


def launched(command: Phrase) -> Iterator[Phrase]:
    words = command.words[1:]
    if PYTHON.fullmatch(command.name):
        options, words, _ = _read_options(words, _Usage(valued="-W -X -c -m"), last="-m")
        words = [options["-m"], *words] if "-m" in options else []
    elif (subcommand := _LAUNCHERS.get(command.name)) is None:
        return
    else:
        words = _read_options(words, _LAUNCHER)[1]
        if subcommand:
            started = words[:1] == [Word(subcommand)]
            words = _read_options(words[1:], _LAUNCHER)[1] if started else []
    if words:
        yield Phrase(words, redirects=command.redirects)


def _renames(name: str, arguments: list[str]) -> bool:
    return (
        (name == "alias" and any("=" in each for each in arguments))
        or (name == "hash" and any(each.startswith("-") and "p" in each for each in arguments))
        or (name == "git" and any(re.match(r"(?i)alias\.[^=]*=", each) for each in arguments))
    )


def _read_options(
    words: list[Word], usage: _Usage, last: str = ""
) -> tuple[dict[str, Word], list[Word], bool]:
    """As getopt reads them: the options, the words after them, and whether all were known."""
    valued = usage.valued.split()
    known = {*valued, *usage.flags.split(), *usage.inert.split(), "--help", "--version"}
    options: dict[str, Word] = {}
    at = 0
    while at < len(words) and words[at].text.startswith("-") and last not in options:
        word, at = words[at], at + 1
        if word.text == "--":
            break
        name, attached, value = word.text.partition("=")
        if not name.startswith("--"):
            for index, letter in enumerate(word.text[1:], 2):
                if (name := "-" + letter) in valued:
                    attached = value = word.text[index:]
                    break
                options[name] = Word("")
        options[name] = replace(word, text=value)
        if name in valued and not attached and at < len(words):
            options[name], at = words[at], at + 1
    return options, words[at:], options.keys() <= known


def _wrapper(command: Phrase, usage: _Usage) -> Iterator[Inner]:
    name = command.name
    options, words, known = _read_options(command.words[1:], usage)
    if known and options.keys() & {*usage.inert.split(), "--help", "--version"}:
        return
    start = usage.operands
    while usage.assigns and start < len(words) and "=" in words[start].text:
        start += 1
    own = command.words[1 : len(command.words) - len(words) + start]
    words = words[start:]
    if not known or any(word.splits for word in own):
        yield Unclear(f"It is unclear where the options of {shown(name)} end.")
    if split := options.get("-S" if name == "env" else "") or options.get("--split-string"):
        yield Unclear("It has `env` split a string into a command.")
        yield from _script(name, [Word(name), split, *words])
    elif name == "flock" and words[:1] in ([Word("-c")], [Word("--command")]):
        yield from _script(name, words[1:2])
    elif name == "watch" and not options.keys() & {"-x", "--exec"}:
        yield from _script(name, words)
    elif name == "xargs" and words:
        mark = next((options[o] for o in ("-I", "-J", "-i", "--replace") if o in options), None)
        yield Phrase(_filled(words, mark.text or "{}") if mark else [*words, _FROM_INPUT])
    elif words:
        yield Phrase(words, own if usage.assigns else [], command.redirects)
    elif name == "chroot" or (
        name in ("sudo", "doas") and options.keys() & {"-s", "-i", "--shell", "--login"}
    ):
        yield from _standard_input(command)


def _filled(words: list[Word], mark: str) -> list[Word]:
    return [replace(word, expands=True) if mark in word.text else word for word in words]


def _find(words: list[Word]) -> Iterator[Inner]:
    action: list[Word] | None = None
    for word in words:
        if action is None:
            action = [] if word.text in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word.text == ";" or (word.text == "+" and action[-1:] == [Word("{}")]):
            yield Phrase(_filled(action, "{}"))
            action = None
        else:
            action.append(word)
    if action:
        yield Phrase(_filled(action, "{}"))


def _shell(command: Phrase) -> Iterator[Inner]:
    name, words = command.name, command.words[1:]
    if command.arguments in (["--version"], ["--help"]):
        return
    if name in _OTHER_SHELLS:
        yield Unclear(f"The rules cannot follow what {shown(name)} runs.")
        for index, word in enumerate(words):
            if word.text in ("-c", "--command"):
                yield from _script(name, words[index + 1 : index + 2])
        return
    letters, at = set[str](), 0
    while at < len(words) and (option := words[at].text).startswith(("-", "+")):
        at += 1
        if option in ("-", "--"):
            break
        if option.startswith("--"):
            at += option in ("--rcfile", "--init-file")
        else:
            letters.update(option)
            at += option.count("o") + option.count("O")
    if not all(word.literal for word in words[:at]):
        yield Unclear(f"The options of {shown(name)} are not literal.")
    if "c" in letters:
        inner = list(_script(name, words[at : at + 1]))
    elif "s" in letters or at >= len(words):
        inner = list(_standard_input(command))
    else:
        inner = list(_file(name, words[at:]))
    yield from inner
    if name != "bash" and any(isinstance(each, str) and _BASH_ONLY.search(each) for each in inner):
        yield Unclear(f"It gives {shown(name)} a script that shells read in different ways.")


def _script(name: str, words: list[Word]) -> Iterator[Inner]:
    if not all(word.literal for word in words):
        yield Unclear(f"The text that {shown(name)} would run is not literal.")
    if words:
        yield " ".join(word.text for word in words)


def _file(name: str, words: list[Word]) -> Iterator[Inner]:
    """A named script is a program like any other. A stream or an unknown name is not."""
    if words and (not words[0].literal or _STREAM.search(words[0].text)):
        yield Unclear(f"It is unclear which script {shown(name)} would run.")


def _standard_input(command: Phrase) -> Iterator[Inner]:
    inputs = [each for each in command.redirects if "<" in each.operator or each.descriptor == "0"]
    if len(inputs) == 1 and inputs[0].operator.startswith("<<") and not inputs[0].descriptor:
        yield from _script(command.name, [inputs[0].target])
    else:
        yield Unclear(f"{shown(command.name)} would run whatever comes on its input.")
