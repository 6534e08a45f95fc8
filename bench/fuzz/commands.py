"""Shell commands, and the rules that judge them. No command is run."""

import posixpath
import shlex
from contextlib import suppress

from bench.fuzz.check import Check, check_growth, encoded, joined, parts, text_of
from bench.fuzz.plain_reading import as_bash_prints_it, simple_command
from moothall.errors import Invalid
from moothall_hostd.policy.rules import WRITE, Glob, parse, rule_for_file, spelling
from moothall_hostd.policy.shell.built_in import BUILT_IN
from moothall_hostd.policy.shell.judge import Decision, Judgement, judge_command
from moothall_hostd.policy.shell.rule import Rule, parse_rule
from moothall_hostd.policy.shell.suggest import suggest_allow, suggest_deny

_ALLOWED = [["echo"], ["cat"], ["git", "status"], ["sed"], ["find"], ["env"], ["uv", "run"]]
_DENIED = [["wget"], ["git", "push"]]
_ALLOW, _DENY = ([parse_rule(" ".join([*w, "*"])) for w in each] for each in (_ALLOWED, _DENIED))


def _judged(command: str) -> Judgement:
    judgement = judge_command(command, _ALLOW, _DENY, root="/workspace")
    assert judgement.reason.encode()
    return judgement


def _is_stopped(command: str) -> bool:
    """Whether no mode lets it run unseen."""
    judgement = _judged(command)
    return judgement.decision is Decision.DENY or judgement.opaque


def _starts(words: list[str], rules: list[list[str]]) -> bool:
    return any(words[: len(rule)] == rule for rule in rules)


def allowed(data: bytes) -> None:
    """A second reading agrees with each allow, and finds nothing denied that would pass."""
    command = text_of(data)
    words = simple_command(command)
    if _judged(command).decision is Decision.ALLOW:
        assert words and _starts(words, _ALLOWED), words
        for path in map(posixpath.normpath, words[1:]):
            assert not f"{path}/".startswith("/") or f"{path}/".startswith("/workspace/"), path
            assert path.split("/")[0] != ".." and not {".env", ".ssh"} & {*path.split("/")}, path
    if words and _starts([posixpath.basename(words[0]), *words[1:]], _DENIED):
        assert _is_stopped(command), words


def as_bash_reads(data: bytes) -> None:
    """Bash's own parser agrees with each allow, and uncovers nothing that is denied."""
    command = text_of(data)
    # Bash keeps these two bytes for marks of its own, and prints them doubled.
    if {1, 127} & {*data} or _is_stopped(command):
        return
    if (printed := as_bash_prints_it(command)) is not None:
        assert _judged(printed).decision is not Decision.DENY, printed
        if _judged(command).decision is Decision.ALLOW:
            words = simple_command(printed)
            assert words and _starts(words, _ALLOWED), printed


def hidden(data: bytes) -> None:
    """No text hides a denied command beside it, and no wrapper hides one inside it."""
    command = text_of(data)
    assert _is_stopped(f"wget x\n{command}")
    assert _is_stopped(f"{command}\n\nwget x")
    if _judged(command).decision is Decision.DENY:
        for wrapper in ("eval --", "nice env A=1 bash -c --"):
            assert _is_stopped(f"{wrapper} {shlex.quote(command)}"), wrapper


def suggested(data: bytes) -> None:
    """The rules that a card offers can be stored, and do what the card says."""
    command = text_of(data)
    if text := suggest_allow(command):
        assert judge_command(command, [_stored(text)], []).decision is Decision.ALLOW
    for text in suggest_deny(command):
        assert judge_command(command, [], [_stored(text)]).decision is Decision.DENY


def _stored(text: str) -> Rule:
    found = parse(spelling(text))
    assert isinstance(found, Rule), f"a rule for a command was read as {found}"
    return found


def rule(data: bytes) -> None:
    """A rule of any kind means the same once it is stored, and a file's rule fits that file."""
    text, path = map(text_of, parts(data, 2))
    try:
        found = parse(text)
    except Invalid:
        return
    assert parse(spelling(text)) == found
    # The tools ask only about resolved paths.
    if (
        isinstance(found, Glob)
        and path.isprintable()
        and path == posixpath.normpath(path).strip("/")
    ):
        assert found.may_match(path) or not found.matches(path)
        if offered := rule_for_file(path):
            only = Glob.parse(offered.removeprefix(WRITE))
            assert only.matches(path) and not only.matches(f"{path}x")


def growth(data: bytes) -> None:
    def read(text: str) -> None:
        _judged(text)
        with suppress(Invalid):
            parse(text)

    check_growth(read, data)


_COMMANDS = encoded(
    [
        "echo a 'b c' \"d\\$\" $'\\x65\\n' f\\ g 2>&1 >/dev/null # wget",
        "\ngit status \\\n -s -- src/../a /workspace/b\n",
        *("cat .env", "cat ../x", "cat /etc/x", "cat *.py {a,b} ~/c", "A=1 echo", "echo a >b"),
        *("echo a; ls", "echo a && w\\get x", "echo `ls` $(ls) <(ls) ${a:-b} $((1 + 2))"),
        *("/bin/wget x", "git -C sub push", "sed -n '1,2p;s/a/b/g' x", "uv run python -m pytest"),
        "cat <<E\n$(ls) wget\nE\ncat <<-'F' | ls\n\t$(wget)\n\tF",
        "if a; then b; elif [[ c < d ]]; then (e); else { f; }; fi",
        "for a in wget c; do d; done; while ((e)); do f; done; for ((;;)); do g; done",
        "case wget in a|b) c;; (wget) d;& esac; f() { g; }; function h { i; }; a=(wget b)",
        "time -p env -u A B=1 timeout 1 xargs -I{} sh -c 'ls wget'; find . -exec ls {} +",
        "echo \"$(echo ')' # wget\n)\" '$(wget)' \\`wget\\` \"${a#'wget'}\"",
        *(command for each in BUILT_IN for command in (each.examples[0], each.spared[0])),
    ]
)
_PLAIN = encoded(
    f"cat {each}"
    for each in (
        *("a b", "'a'", '"a\\$"', "$'\\x61'", "a\\ b", "a\\\nb", "a #b", "a\n", "a$", "{a}", "[a"),
        *("2>&1", ">/dev/null", "</dev/null a", "&>>/dev/null", "a/..", "/workspace/a", ".en"),
    )
)
_RULES = [
    "git status *",
    "'a b' ~/c \\*",
    "mcp:files/*",
    "mcp:a/b",
    "write:docs/**",
    "write:[a-c]*",
]
CHECKS = [
    *(Check(each, [*_PLAIN, *_COMMANDS]) for each in (allowed, as_bash_reads)),
    *(Check(each, _COMMANDS) for each in (hidden, suggested)),
    Check(rule, [joined(each, "docs/a[1].md") for each in _RULES]),
    Check(growth, [joined("echo ", "$(", "a", ")", ""), joined("sed ", "-n", " p")]),
]
WORDS = encoded(
    [
        *("wget ", "echo ", "git ", "push", "eval ", "bash -c ", "env ", "time ", "coproc "),
        *("$(", "${", "$((", "))", "$'", '$"', "\\\n", "<<", "<<<", "<(", ">&", "&>", "2>&1", ";;"),
        *("[[ ", " ]]", "if ", "then ", "fi", "for ", " in ", "do ", "done", "case ", "esac"),
        *("function ", "! ", "=(", "/dev/null", "../", ".env", "write:", "mcp:", "**", "\ufeff"),
        *"'\"`\\#~\n\r\t{}[]",
    ]
)
