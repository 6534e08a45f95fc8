"""Options that make an otherwise harmless program run another, or write a file."""

import re
from itertools import filterfalse, pairwise

from moothall_hostd.policy.shell.denial import subcommand_at
from moothall_hostd.policy.shell.syntax import Phrase, shown
from moothall_hostd.policy.shell.wrappers import PYTHON

_ANY_PROGRAM = {"--exec", "--output", "--output-file", "--output-dir", "--outfile", "--out-file"}
_NPM = "--script-shell --node-options --userconfig --call"
_COMPILER = "-wrapper -fplugin -specs -B"
# `-x` also counts inside a bundle, and `--name` when abbreviated. `-name` counts whole.
_BY_PROGRAM = {
    "find": "-exec -execdir -ok -okdir -delete -fprint -fprint0 -fprintf -fls",
    "fd": "-x -X --exec-batch",
    "rg": "--pre --hostname-bin",
    "ag": "--pager",
    "sort": "-o --output --compress-program",
    "shuf": "-o --output",
    "tree": "-o -R",
    "base64": "-o",
    "iconv": "-o --output",
    "file": "-C --compile",
    "date": "--set",
    "less": "-o -O --log-file --LOG-FILE",
    "man": "-P -H -C --pager --html",
    "bat": "--pager",
    "split": "--filter",
    "install": "--strip-program",
    "sed": "-i -I -f --in-place --file",
    "awk": "-f -i -l -E -o -p -d --file --include --load",
    "yq": "-i -s --inplace --split-exp",
    "tar": "-I -F --to-command --use-compress-program --checkpoint-action --rsh-command "
    "--rmt-command --info-script --new-volume-script --index-file",
    "zip": "-T --unzip-command",
    "rsync": "-e --rsh --rsync-path --log-file",
    "ssh": "-o -F -E",
    "scp": "-o -F -S",
    "curl": "-o -O -K -D -c --remote-name --remote-name-all --config --dump-header --cookie-jar "
    "--trace --trace-ascii --stderr",
    "wget": "-O -o -a -e --output-document --execute --use-askpass",
    "make": "-E --eval",
    "go": "-exec -toolexec -vettool -o --toolexec --vettool",
    "cargo": "--config",
    "npm": _NPM,
    "pnpm": _NPM,
    "npx": "-c " + _NPM,
    "pytest": "--basetemp --junitxml --junit-xml",
    "gcc": _COMPILER,
    "g++": _COMPILER,
    "cc": _COMPILER,
    "clang": _COMPILER,
    "node": "-e -p -r --eval --print --require --import --loader",
    "bun": "-e -p --eval --print",
    "perl": "-e -E -i -M",
    "ruby": "-e -i",
    "php": "-r -B -R -E",
    "mapfile": "-C",
    "readarray": "-C",
    "git": "--output --output-directory --ext-diff --upload-pack --receive-pack --exec",
    "git rebase": "-x",
    "git grep": "-O --open-files-in-pager",
    "git clone": "-c -u --config --template",
    "git init": "--template",
    "git archive": "-o",
    "git format-patch": "-o",
}
_SAME_AS = {"gawk": "awk", "mawk": "awk", "gsed": "sed", "gtar": "tar", "fdfind": "fd"}
_GIT_FIRST = ("-c", "--config-env", "--exec-path", "--git-dir")
_GIT_RUNS = {"difftool", "mergetool", "filter-branch", "bisect run", "submodule foreach"}
_GIT_CONFIG_READS = {"--get", "--get-all", "--get-regexp", "--list", "-l", "get", "list"}

# sed can run and write from inside its script, so only scripts that plainly do neither pass.
_TEXT = r"(?:[^/\\\n\[]|\\.|\[\^?+[^\]/\n]++\])*+"
_ADDRESS = rf"(?:\d++|\$|/{_TEXT}/)"
_PLAIN_SED = re.compile(
    rf"(?:(?:{_ADDRESS}(?:,\+?{_ADDRESS})?)?!?(?:[pdq=]|s/{_TEXT}/{_TEXT}/[gipI\d]*+)(?:; *+|\Z))++"
)
_AWK_ACTS = re.compile(r"system|getline|[@>]|(?<!\|)\|(?!\|)")


def acting_option(command: Phrase) -> str:
    """Why the command does more than its name says, or nothing."""
    name, arguments = _SAME_AS.get(command.name, command.name), command.arguments
    listed = _BY_PROGRAM.get(name, "").split()
    found = ""
    if name == "git":
        at = subcommand_at(command) - 1
        found = _git(arguments[:at], arguments[at:])
        listed += _BY_PROGRAM.get(" ".join([name, *arguments[at : at + 1]]), "").split()
    elif name == "sed":
        found = next(filterfalse(_PLAIN_SED.fullmatch, _sed_scripts(arguments)), "")
    elif name == "awk":
        found = next(filter(_AWK_ACTS.search, arguments), "")
    elif name == "make":
        found = next(filter(re.compile(r"\A\.?SHELL\w*:?=|!=|\$[({]").search, arguments), "")
    elif name in ("uniq", "xxd"):
        files = [each for each in arguments if each == "-" or not re.match(r"-|\d+\Z", each)]
        found = "".join(files[1:2])
    elif name == "tar" and arguments and not arguments[0].startswith("-"):
        arguments[0] = "-" + arguments[0]
    elif PYTHON.fullmatch(name):
        found = _python(arguments)
    found = found or next((each for each in arguments if _is_listed(each, listed)), "")
    return found and f"With {shown(found)}, {shown(name)} can run programs or write files."


def _is_listed(argument: str, listed: list[str]) -> bool:
    option = argument.partition("=")[0]
    if option in listed or option in _ANY_PROGRAM:
        return True
    if option.startswith("--"):
        return len(option) > 2 and any(each.startswith(option) for each in listed)
    # Where options are words with one dash, as in find and go, there are no bundles.
    if any(len(each) > 2 and each[1] != "-" for each in listed):
        return False
    bundle = re.match(r"-[A-Za-z0-9#]+", option)
    return bundle is not None and any(len(each) == 2 and each[1] in bundle[0] for each in listed)


def _git(before: list[str], after: list[str]) -> str:
    for subcommand in (" ".join(after[:1]), " ".join([w for w in after if w[:1] != "-"][:2])):
        if subcommand in _GIT_RUNS:
            return subcommand
    if after[:1] == ["config"] and after[2:] and after[1] not in _GIT_CONFIG_READS:
        return "config"
    return next((each for each in before if each.startswith(_GIT_FIRST)), "")


def _python(arguments: list[str]) -> str:
    for before, each in pairwise(["", *arguments]):
        if re.match(r"-[A-VYZabd-ln-z]*+c", each):
            return each
        if each.startswith("-m") or not (each.startswith("-") or before in ("-W", "-X")):
            break
    return ""


def _sed_scripts(arguments: list[str]) -> list[str]:
    """All that may be script: the first operand, what follows `-e`, and any uncommon option."""
    scripts = [each for each in arguments if not each.startswith("-")][:1]
    for before, each in pairwise(["", *arguments]):
        if re.fullmatch(r"-[nErsuz]*e", before) or (
            each.startswith("-") and not re.fullmatch(r"-[nErsuz]*e?|--quiet|--", each)
        ):
            scripts.append(each)
    return scripts
