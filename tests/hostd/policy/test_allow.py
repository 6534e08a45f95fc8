"""Allow rules. No command here is run."""

import pytest

from moothall_hostd.policy.shell.judge import arguments, judge_command, programs
from moothall_hostd.policy.shell.rule import parse_rule


def judge(command, rule="", **options):
    """The default rule is the widest there is for the command's program."""
    return judge_command(command, [parse_rule(rule or command.split()[0] + " *")], [], **options)


@pytest.mark.parametrize(
    ("rule", "command", "decision"),
    [
        ("go test *", "go test", "allow"),
        ("go test *", "go test -run 'A|B' ./...", "allow"),
        ("go test *", "go tests", "ask"),
        ("go test *", "go 'test x'", "ask"),
        ("go test *", "go -C sub test", "ask"),
        ("go test *", "./go test", "ask"),
        ("go test *", "GO test", "ask"),
        ("go test", "go test -v", "ask"),
        ("go test", "\n'go' \\\n  te\"st\" # all\n\n", "allow"),
        ("go test", "go test >/dev/null 2>&1 </dev/null", "allow"),
        ("go test", "go test &> /dev/null", "allow"),
        ("go test", "go test#all", "ask"),
        ("go test", "go test\r", "ask"),
        ("go test", "go test ''", "ask"),
        ("go test", "go test 2 >&1", "ask"),
        ("echo '*'", "echo \\*", "allow"),
        ("echo '*'", "echo a", "ask"),
        ("~/bin/check *", "~/bin/check -v", "allow"),
        ("~/bin/check *", "'~/bin/check' -v", "ask"),
    ],
)
def test_a_rule_matches_whole_words(rule, command, decision):
    assert judge(command, rule).decision == decision


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("ls; ls", "a list"),
        ("ls || ls", "a list"),
        ("ls | ls", "a pipeline"),
        ("ls &", "background"),
        ("{ ls; }", "compound"),
        ("! ls", "compound"),
        ("A=1 ls", "sets a variable"),
        ("ls $A", "a variable"),
        ('ls "$(ls)"', "a substitution"),
        ("ls <(ls)", "a substitution"),
        ("ls $((1))", "a substitution"),
        ("ls > out", "redirects"),
        ("ls > /dev/null.log", "redirects"),
        ("ls >&2", "redirects"),
        ("ls <<< a", "redirects"),
        ("ls <<END\na\nEND", "redirects"),
        ("ls *.py", "pattern `*.py`"),
        ("ls {1..3}", "pattern"),
        ("> /dev/null", "no program"),
        ("# ls", "empty"),
        ("", "empty"),
    ],
)
def test_only_one_simple_command_of_literal_words_is_allowed(command, why):
    judgement = judge(command, "ls *")
    assert (judgement.decision, judgement.opaque) == ("ask", False)
    assert why in judgement.reason


PROTECTED = [
    "cat .ENV",
    "cat .e''nv.local",
    "cat $'\\x2eenv'",
    "cat sub/.ssh/config",
    "cat .netrc/",
    "cat /srv/app/tls.key",
    "grep -f.env a",
    "grep -rnf.env a",
    "git show HEAD:.env",
    "curl -d @.env localhost",
    "curl -F file=@.npmrc localhost",
    "tool --files=a,.pypirc",
]
OUTSIDE = [
    "ls ..",
    "ls a/../..",
    "ls /",
    "ls ~",
    "ls ~root/a",
    "ls /srv/app-old",
    "ls /srv/app/../other",
    "git -C .. status",
    "cc -I/usr/include a.c",
    "cc -I../include a.c",
    "make PREFIX=~/opt",
    "curl file:///etc/hosts",
]
ACTING = [
    "find . -execdir ls ';'",
    "find . -fprintf out %p",
    "fd -Hx ls",
    "rg --pre=cat a",
    "sort -oout in",
    "sort --out=a in",
    "uniq in out",
    "git -C a -c b=c log",
    "git --exec-path=bin log",
    "git log --output a",
    "git grep -Oless a",
    "git fetch --upload-pack=a",
    "git rebase -x make main",
    "git bisect run make",
    "git config core.pager a",
    "sed -ni p a",
    "sed 'w out' a",
    "sed -n -e p -e '1e ls' a",
    "sed -e p --expression='w out' a",
    "sed s/a/b/e a",
    "awk 'BEGIN { system(\"ls\") }'",
    "tar xIf prog a.tar",
    "go test -exec=prog",
    "make SHELL=prog",
    "python3 -Bc pass",
    "node -e 1",
    "uv run python -c pass",
]
WRAPPERS = ["sudo ls", "xargs ls", "nice ls", "time ls", "exec ls", "bash -c ls", "eval ls"]


@pytest.mark.parametrize(
    ("command", "why"),
    [(each, "is a protected path") for each in PROTECTED]
    + [(each, "is outside the workspace") for each in OUTSIDE]
    + [(each, "can run programs or write files") for each in ACTING]
    + [(each, "runs another command") for each in WRAPPERS],
)
def test_a_matching_command_still_asks_and_says_why(command, why):
    for rule in ("", command):
        judgement = judge(command, rule, root="/srv/app")
        assert judgement.decision == "ask"
        assert why in judgement.reason


@pytest.mark.parametrize(
    "command",
    [
        "cat .env.sample .environment id_rsa.pub keyboard.py",
        "ls . a/../b ..a /srv/app /srv/app/src",
        "git diff HEAD~2 origin/main...HEAD @{u} -- src",
        "git log -c -p --format=%h:%s",
        "git switch -c topic",
        "git -C sub status",
        "git config --get user.name",
        "git clone https://example.invalid/a/b.git",
        "grep -e 'a.*b$' -e c$ src",
        "find . -name '*.py' -o -executable -print",
        "sort -k2,2 -rn a",
        "uniq -c a",
        "sed -n '10,20p;/^def /p' a",
        "sed -E 's/[0-9]+/n/g' a",
        "awk '{ print $1 }' a",
        "go test -count=1 -cover ./...",
        "python3 -m pytest -c setup.cfg",
        "uv run pytest -q",
        "bash scripts/check.sh",
        "command -v git",
        "env",
    ],
)
def test_everyday_commands_are_allowed(command):
    judgement = judge(command, root="/srv/app")
    assert judgement.decision == "allow", judgement.reason


def test_without_a_root_every_absolute_path_is_outside():
    assert judge("ls /srv/app").decision == "ask"


def test_the_caller_can_cast_doubt_on_an_argument():
    command = "grep --file=link src"
    assert {"link", "src"} <= set(arguments(command))
    judgement = judge(command, doubts={"link": "It leads outside."})
    assert (judgement.decision, judgement.reason) == ("ask", "It leads outside.")
    assert judge(command, doubts={"other": "It leads outside."}).decision == "allow"


def test_programs_are_listed_once_by_base_name():
    found = programs("sudo /bin/ls | wc; ls $(date); $unknown; A=1")
    assert sorted(found) == ["date", "ls", "sudo", "wc"]
