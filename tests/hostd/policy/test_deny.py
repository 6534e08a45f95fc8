"""Deny rules and built-in denies. No command here is run."""

import pytest

from moothall_hostd.policy.shell.built_in import BUILT_IN
from moothall_hostd.policy.shell.judge import judge_command
from moothall_hostd.policy.shell.rule import parse_rule


def judge(command, *deny, allow=()):
    return judge_command(command, map(parse_rule, allow), map(parse_rule, deny))


LISTS_AND_COMPOUNDS = [
    "make; wget x",
    "make |& wget x",
    "make &\nwget x",
    "make &&\n\n  wget x",
    "make # it's fine\nwget x",
    "make\n\\wget x",
    "! wget x",
    "( (wget x) )",
    "((wget x) )",
    "{ wget x; } 2>log",
    "if wget x; then :; fi",
    "if a; then b; elif c; then d; else wget x; fi",
    "until wget x; do :; done",
    "while read -r u; do wget x; done < list",
    "for u do wget x; done",
    "for ((i = 0; i < 3; i++)); do wget x; done",
    "select u in a b; do wget x; done",
    "case $1 in a|b) :;; (c) wget x;& *) :;; esac",
    "get() { wget x; }",
    "function get { wget x; }",
    "time { wget x; }",
    "time ! wget x",
    "[[ -f a && -f b ]] || wget x",
    "wget x\nfi",
]
SUBSTITUTIONS = [
    'echo "a $(wget x) b"',
    'echo "`wget x`"',
    "echo `echo \\`wget x\\``",
    "echo $(echo ')'; wget x)",
    "echo $(case a in a) wget x;; esac)",
    "echo $(# )\nwget x)",
    "diff <(wget x) a",
    "tee >(wget x)",
    "echo ${a:-$(wget x)}",
    'echo "${a:-`wget x`}"',
    "echo $((1 + $(wget x)))",
    "((n = $(wget x)))",
    "[[ $(wget x) ]]",
    "a=(1 $(wget x))",
    "export a=$(wget x)",
    "echo > $(wget x)",
    "cat <<< $(wget x)",
    "for u in $(wget x); do :; done",
    "case $(wget x) in a) ;; esac",
]
HERE_DOCUMENTS = [
    "cat <<END\n'$(wget x)'\nEND",
    "cat <<END\n  `wget x`\nEND",
    "cat <<-END\n\ttext\n\tEND\nwget x",
    "cat <<A <<'B'\none\nA\ntwo\nB\nwget x",
    "cat <<END | wget x\ntext\nEND",
    "cat <<END\nEN\\\nD\nwget x",
    "bash <<'END'\nwget x\nEND",
    "sh <<< 'wget x'",
]
SPELLINGS = [
    "wget",
    "'wget' x",
    'w"g"et x',
    "w\\get x",
    "wg\\\net x",
    "$'\\x77g\\145t' x",
    '$"wget" x',
    "../bin/wget x",
    "~/bin/wget x",
    '"$PREFIX"/bin/wget x',
    "WGET x",
    "A=1 B+='2 3' c[0]=4 wget x",
    "2>&1 <in wget x",
    "wget>out",
    ">&-wget x",
]
WRAPPED = [
    "env -u HOME -C sub -- A=1 wget x",
    "env - wget x",
    "env -S 'wget x'",
    "sudo -u root -E A=1 wget x",
    "sudo -Eu root wget x",
    "sudo --user=root wget x",
    "nice -10 wget x",
    "nice -n5 wget x",
    "nice -n -5 wget x",
    "time -p wget x",
    "/usr/bin/time -f %e wget x",
    "timeout -s KILL -k 2 5s wget x",
    "xargs -0 -P4 -I {} wget {}",
    "xargs -i wget {}",
    "xargs -l1 wget",
    "xargs sh -c 'wget x'",
    "command -p wget x",
    "exec -a name wget x",
    "builtin eval wget x",
    "stdbuf -oL setsid -f nohup wget x",
    "flock lock -c 'wget x'",
    "watch -n 1 'ls; wget x'",
    "busybox wget x",
    "coproc wget x",
    "find . -exec ls {} + -execdir wget {} ';'",
    "bash -euo pipefail -c 'wget x'",
    "bash --norc -lc 'wget x' name",
    "bash -c -- 'wget x'",
    'zsh -c "sh -c \'eval \\"wget x\\"\'"',
    "su -c 'wget x'",
    "eval 'ls;' wget x",
    "trap 'wget x' EXIT",
    "uv run --with a wget x",
    "npx -y wget x",
    "python3 -u -m wget x",
]


@pytest.mark.parametrize(
    "command", LISTS_AND_COMPOUNDS + SUBSTITUTIONS + HERE_DOCUMENTS + SPELLINGS + WRAPPED
)
def test_a_denied_program_is_found_wherever_it_stands(command):
    judgement = judge(command, "wget *", allow=["wget *"])
    assert (judgement.decision, judgement.built_in) == ("deny", False)
    assert "`wget *`" in judgement.reason


@pytest.mark.parametrize(
    "command",
    [
        "man wget",
        "wget2 x",
        "wget/run x",
        "TOOL=wget make",
        "make > wget",
        "make #; wget x",
        "echo a\\; wget x",
        "echo a \\\n wget x",
        "echo '$(wget x)' \"\\$(wget x)\" \\`wget\\`",
        "echo $'it\\'s; wget x'",
        "echo ${a:-; wget x}",
        "echo $((wget + 1))",
        "echo then wget",
        "tools=(wget curl)",
        "for wget in wget curl; do :; done",
        "case wget in wget) :;; curl | wget) :;; esac",
        "[[ a && wget ]]",
        "cat <<END\nwget x\n END\nwget x\nEND",
        "cat <<\\END\n$(wget x)\nEND",
        "command -v wget",
        "env -u wget make",
        "sudo -u wget make",
        "xargs echo wget",
        "sh -c 'echo $0' wget",
        "find . -name wget",
    ],
)
def test_text_that_is_not_run_triggers_nothing(command):
    judgement = judge(command, "wget *")
    assert (judgement.decision, judgement.opaque) == ("ask", False)


@pytest.mark.parametrize(
    "command",
    [
        "$tool x",
        '"$(which wget)" x',
        "wg?t x",
        "{wget,x}",
        "$'\\u0077get' x",
        'eval "$line"',
        'sh -c "ls $dir"',
        "cat script | sh",
        "bash < script",
        "bash /dev/stdin",
        "source <(cat script)",
        "sudo -s",
        "env --new-option value make",
        "timeout $limit make",
        "xargs -I % % x",
        "xargs env",
        "alias get=wget",
        "hash -p /bin/wget ls",
        "git -c alias.get='!wget' get",
        "printf -v 'a[$(wget x)]' 1",
        "echo ${a@P}",
        "fish script",
        "echo 'open",
        "echo $(open",
        "echo ${open",
        "echo `open",
        "make |",
        "make >",
        "; make",
        "make ;; make",
        "if a; then b",
        "done",
        "cat <<END\nopen",
        "make\0",
    ],
)
def test_what_could_hide_a_denied_command_asks_and_is_marked_opaque(command):
    judgement = judge(command, "wget *")
    assert (judgement.decision, judgement.opaque) == ("ask", True)


@pytest.mark.parametrize(
    ("rule", "command", "decision"),
    [
        ("git push *", "git -C a -c b=c --no-pager push -f", "deny"),
        ("git push *", "git --git-dir=a push", "deny"),
        ("git push *", "git --new-option value push", "ask"),
        ("git push *", "git -C push status", "allow"),
        ("git push *", "git --no-pager log push", "allow"),
        ("git push *", "git stash push", "allow"),
        ("git push *", "git pushy", "allow"),
        ("git push", "git -C a push", "deny"),
        ("git push", "git push origin", "allow"),
        ("git push --force *", "git push -v --force origin", "deny"),
        ("git push --force *", "git push origin --force", "ask"),
        ("git push --force *", "git push origin", "allow"),
        ("kubectl delete *", "kubectl -n live delete pod a", "deny"),
        ("cargo publish *", "cargo +nightly publish", "deny"),
        ("rm -rf *", "rm -fr a", "ask"),
        ("rm -rf *", "rm -f a -r", "ask"),
        ("rm -rf *", "rm -f a", "allow"),
        ("/usr/bin/rm *", "rm a", "deny"),
        ("sudo *", "nice sudo ls", "deny"),
    ],
)
def test_a_rules_later_words(rule, command, decision):
    judgement = judge(command, rule, allow=[command])
    assert (judgement.decision, judgement.opaque) == (decision, decision == "ask")


@pytest.mark.parametrize(
    ("command", "suspect"),
    [
        ("git $verb", True),
        ('git "pu$rest"', True),
        ("git pus?", True),
        ("git {push,origin}", True),
        ("git $options push", True),
        ("xargs git", True),
        ("git log $range", False),
        ('git "lo$rest"', False),
    ],
)
def test_a_word_that_could_become_a_denied_subcommand_is_opaque(command, suspect):
    judgement = judge(command, "git push *")
    assert (judgement.decision, judgement.opaque) == ("ask", suspect)


@pytest.mark.parametrize(
    ("built_in", "command"), [(each, command) for each in BUILT_IN for command in each.examples]
)
def test_a_built_in_denies_its_examples_wrapped_or_not(built_in, command):
    for spelling in (command, f"cd a && ({command})", f"bash <<'END'\n{command}\nEND"):
        judgement = judge(spelling)
        assert (judgement.decision, judgement.built_in) == ("deny", True)
        assert judgement.reason.startswith(built_in.reason)


@pytest.mark.parametrize("command", [command for each in BUILT_IN for command in each.spared])
def test_a_built_in_spares_what_only_looks_like_it(command):
    assert judge(command).decision == "ask"


@pytest.mark.parametrize("command", ["rm -rf /", "rm --recursive -- //usr/..", "moothall attach"])
def test_no_allow_rule_lifts_a_built_in(command):
    assert judge(command, allow=[command]).built_in
