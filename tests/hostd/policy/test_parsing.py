"""The parser on text that nobody chose. Bash is given only `printf` and quoted letters."""

import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moothall_hostd.policy.shell.commands import MAX_CHARACTERS, find_commands
from moothall_hostd.policy.shell.judge import judge_command
from moothall_hostd.policy.shell.rule import parse_rule
from moothall_hostd.policy.shell.suggest import suggest_allow, suggest_deny

ALLOW, DENY = [parse_rule("echo *")], [parse_rule("wget *")]
LETTERS = st.text("qz é'\"\\$`;&|<>(){}[]*?#!=\n\t", min_size=1, max_size=5)


def escaped(text, special):
    return "".join("\\" + each if each in special else each for each in text)


QUOTED = st.one_of(
    LETTERS.map(shlex.quote),
    LETTERS.map(lambda text: '"' + escaped(text, '"\\$`') + '"'),
    LETTERS.map(lambda text: "$'" + escaped(text, "'\\") + "'"),
    LETTERS.map(lambda text: "q" + escaped(text, text)),
    st.sampled_from(["''", '"\\q"', '"q\\\nz"', "$'\\x71\\172\\t'", "q#z"]),
)
WORDS = st.lists(st.lists(QUOTED, min_size=1, max_size=3).map("".join), min_size=1, max_size=4)
PIECES = [
    *" \n\t\\'\"`$(){}[];&|<>#*=~!\0\ud800",
    *("echo ", "wget ", "a", "$(", "${", "$((", "<<", "<<<", "$'", "[[ ", " ]]", "2>&1", ";;"),
    *("if ", "then ", "fi", "for ", " in ", "do ", "done", "case ", "esac", "function "),
    *("eval ", "sh -c ", "env ", "xargs ", "time ", "-I "),
]
NESTINGS = [
    "true && {}".format,
    "( {} )".format,
    'echo "$( {} )"'.format,
    "cat <( {} )".format,
    "if true; then {}; fi".format,
    "case a in a) {};; esac".format,
    lambda inner: f"eval {shlex.quote(inner)}",
    lambda inner: f"nice env A=1 bash -c {shlex.quote(inner)}",
]


@given(WORDS, st.sampled_from([" ", "\t", " \\\n "]))
def test_words_are_cut_and_unquoted_as_bash_does_it(words, gap):
    text = gap.join(["", *words])
    found = find_commands(f"echo{text}")
    assert (len(found.commands), found.unclear) == (1, [])
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0'{text}"], env={"LC_ALL": "C"})
    assert found.commands[0].arguments == printed.decode().split("\0")[:-1]


@given(WORDS, st.lists(st.sampled_from(NESTINGS), max_size=4))
def test_no_quoting_or_nesting_hides_a_denied_program_or_invents_one(words, nestings):
    for start, denied in (("echo {}; wget x", True), ("echo {} wget x", False)):
        command = start.format(" ".join(words))
        for nest in nestings:
            command = nest(command)
        assert (judge_command(command, ALLOW, DENY).decision == "deny") == denied


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gets_a_verdict_and_its_suggestions_hold(command):
    assert judge_command(command, [], []).decision != "allow"
    if rule := suggest_allow(command):
        assert judge_command(command, [parse_rule(rule)], []).decision == "allow"
    for rule in suggest_deny(command):
        assert judge_command(command, [], [parse_rule(rule)]).decision == "deny"


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("echo $(", ")"),
        ("echo ${a:-", "}"),
        ('echo "$(', ')"'),
        ("echo $((", "))"),
        ("eval ", ""),
        ("env ", ""),
    ],
)
def test_what_is_nested_too_deeply_to_follow_asks(opening, closing):
    judgement = judge_command(opening * 5000 + "echo" + closing * 5000, ALLOW, DENY)
    assert (judgement.decision, judgement.opaque) == ("ask", True)


def test_a_long_command_is_read_to_its_end_and_a_longer_one_asks():
    longest = ("echo " * MAX_CHARACTERS)[: MAX_CHARACTERS - 5] + ";wget"
    assert judge_command(longest, ALLOW, DENY).decision == "deny"
    judgement = judge_command(longest + " ", ALLOW, DENY)
    assert (judgement.decision, judgement.opaque) == ("ask", True)
