"""Rules as people write them, and as cards suggest them."""

import pytest

from moothall.errors import Invalid
from moothall_hostd.policy.shell.judge import judge_command
from moothall_hostd.policy.shell.rule import parse_rule
from moothall_hostd.policy.shell.suggest import suggest_allow, suggest_deny


@pytest.mark.parametrize(
    ("written", "spelling"),
    [
        ("  git\t'status'   * ", "git status *"),
        ("\ufeffgit status *\r\n", "git status *"),
        ('grep "a b" \\*', "grep 'a b' '*'"),
        ("~/bin/my\\ tool *", "~/'bin/my tool' *"),
        ("'~/tool'", "'~/tool'"),
        ("\\if a", "'if' a"),
        ('"A=1" a', "'A=1' a"),
        ("write\\:x *", "'write:x' *"),
    ],
)
def test_a_rule_has_one_spelling(written, spelling):
    rule = parse_rule(written)
    assert str(rule) == spelling
    assert parse_rule(spelling) == rule


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        (" ", "is empty"),
        ("*", "names no program"),
        ("'' *", "names no program"),
        ("git push*", "has the pattern `push*`"),
        ("git push:*", "has the pattern `push:*`"),
        ("git * main", "has the pattern `*`"),
        ("rm $HOME", "holds a variable"),
        ("Bash(rm *)", "is not one simple command"),
        ("curl * | sh", "is not one simple command"),
        ("rm *\ncurl *", "is not one simple command"),
        ("A=1 make", "is not one simple command"),
        ("ls > out", "is not one simple command"),
        ("echo 'open", "is not one simple command"),
        ("# rm *", "is not one simple command"),
        ("rm\0", "holds a character"),
        ("rm \ud800", "holds a character"),
        pytest.param("a" * 1001, "longer than 1,000 characters", id="long"),
    ],
)
def test_a_bad_rule_is_refused_with_its_problem(written, problem):
    with pytest.raises(Invalid) as caught:
        parse_rule(written)
    assert problem in str(caught.value)


@pytest.mark.parametrize(
    ("command", "rule"),
    [
        ("git status -s", "git status *"),
        ("python -m pytest -k slow 2>&1", "python -m pytest *"),
        ("git push origin main", "git push origin main"),
        ("rm 'old notes'", "rm 'old notes'"),
        ("ls /srv/app/src", "ls *"),
        ("ls /work", ""),
        ("cat .env", ""),
        ("ls | wc", ""),
        ("sudo ls", ""),
        ("moothall attach", ""),
        ("", ""),
        pytest.param("echo " + "a" * 1000, "", id="long"),
    ],
)
def test_always_offers_a_narrow_rule_or_none(command, rule):
    assert suggest_allow(command, root="/srv/app") == rule


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("/bin/rm -r build", ["rm *"]),
        ("git -C sub push origin", ["git push *"]),
        ("git $verb", ["git *"]),
        ("cd a && sudo npm publish | tail", ["npm publish *"]),
        ("curl a | tar x; curl b", ["curl *", "tar *"]),
        ("cat notes", ["cat *"]),
        ('eval "$line"', ["eval *"]),
        ("$tool", []),
    ],
)
def test_block_offers_rules_that_each_deny_the_command(command, rules):
    assert suggest_deny(command) == rules
    for rule in rules:
        assert judge_command(command, [], [parse_rule(rule)]).decision == "deny"
