"""Matches a deny rule, which has to hold however the command is spelled."""

from collections.abc import Iterator
from enum import IntEnum

from moothall_hostd.policy.shell.rule import Rule
from moothall_hostd.policy.shell.syntax import Phrase, Word


class Match(IntEnum):
    """How sure it is that a deny rule matches a command."""

    NO = 0
    PERHAPS = 1
    YES = 2


# The options before a subcommand that are known to take a value, and known not to.
_VALUED = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env --attr-source",
    "docker": "-c -H -l --config --context --host --log-level",
    "kubectl": "-n -s --namespace --context --kubeconfig --cluster --server --user",
    "helm": "-n --namespace --kube-context --kubeconfig",
    "npm": "-C -w --prefix --workspace --registry --loglevel",
    "pnpm": "-C -F --dir --filter",
    "yarn": "--cwd",
    "cargo": "-C -Z --config --color",
    "go": "-C",
    "make": "-C -f",
    "gh": "-R --repo",
    "aws": "--profile --region --output --endpoint-url",
}
_FLAGS = {"git": "-p -P --paginate --no-pager --bare --no-optional-locks --literal-pathspecs"}


def denies(rule: Rule, command: Phrase) -> Match:
    if command.name != rule.words[0].name:
        return Match.NO
    found = _in_order(rule, command)
    return found or (Match.PERHAPS if _reordered(rule, command) else Match.NO)


def subcommand_at(command: Phrase) -> int:
    """The index of the first word that is not an option or a known option's value."""
    valued, at = _VALUED.get(command.name, "").split(), 1
    while at < len(command.words) and _is_option(command.words[at].text):
        at += 1 + (command.words[at].text in valued)
    return at


def _is_option(text: str) -> bool:
    return len(text) > 1 and text[0] in "-+"


def _in_order(rule: Rule, command: Phrase) -> Match:
    """Follows every reading at once. A state is the count of rule words matched so far."""
    wanted = [word.text for word in rule.words[1:]]
    valued, flags = (table.get(command.name, "").split() for table in (_VALUED, _FLAGS))
    words = command.words[1:]
    reached: dict[int, dict[int, Match]] = {0: {0: Match.YES}}

    def steps(word: Word, matched: int) -> Iterator[tuple[int, int, Match]]:
        """Each way on: how many words it takes, the new state, and how sure it is."""
        if matched == len(wanted):
            if word.splits:
                yield 1, matched, Match.PERHAPS
            return
        if word.text == wanted[matched]:
            yield 1, matched + 1, Match.YES
        elif _could_be(word, wanted[matched]):
            yield 1, len(wanted) if word.splits else matched + 1, Match.PERHAPS
        if word.splits or _could_be(word, "-"):
            yield 1, matched, Match.PERHAPS
        if not matched and word.text in valued:
            yield 2, matched, Match.YES
        elif _is_option(word.text):
            yield 1, matched, Match.YES
            if word.text not in flags and "=" not in word.text:
                yield 2, matched, Match.PERHAPS

    best = Match.NO
    for at in range(len(words) + 1):
        for matched, sure in reached.pop(at, {}).items():
            if matched == len(wanted) and (rule.open_ended or at == len(words)):
                best = max(best, sure)
            elif at < len(words):
                for taken, state, how in steps(words[at], matched):
                    states = reached.setdefault(at + taken, {})
                    states[state] = max(states.get(state, Match.NO), min(sure, how))
        if not reached:
            break
    return best


def _could_be(word: Word, text: str) -> bool:
    if word.literal:
        return False
    if word.expands and word.splits:
        return True
    fixed = min((at for at in map(word.text.find, "$*?[{") if at >= 0), default=0)
    return text.startswith(word.text[:fixed])


def _reordered(rule: Rule, command: Phrase) -> bool:
    """Whether it has the rule's options in other places: `rm -f x -r` for `rm -rf *`."""
    wanted_options, wanted = _parts([word.text for word in rule.words[1:]])
    if not wanted_options:
        return False
    options, _ = _parts(command.arguments)
    _, operands = _parts(command.arguments[subcommand_at(command) - 1 :])
    if not rule.open_ended:
        return (wanted_options, wanted) == (options, operands)
    return wanted_options <= options and operands[: len(wanted)] == wanted


def _parts(arguments: list[str]) -> tuple[set[str], list[str]]:
    options, operands = set(), []
    for text in arguments:
        if text.startswith("--"):
            options |= {text, text.partition("=")[0]}
        elif _is_option(text):
            options.update(text[0] + letter for letter in text[1:])
        else:
            operands.append(text)
    return options, operands
