"""An allow rule does not pass a command that would read protected files without naming them."""

import json
import subprocess

import pytest

from support.models.scripted import call

pytestmark = pytest.mark.needs("git")

REACHING = [
    *("grep -r x .", "grep -rn x", "grep -r src", "grep -rA 3 src", "grep --recur x ./src/.."),
    *("grep -r -e x", "grep -r --exclude-dir src x", "grep -d recurse x .", "grep -R x linked"),
    *("rg x", "rg -g '*.txt' src", "rg --hidden x deploy", "rg -uu x deploy", "ag x"),
    *("rg --pretty src", "rg --max-count 3 src"),
    *("find .", "find -name src", "ls -R", "tree", "fd x"),
    *("tar cf - .", "tar -cf - -C deploy .", "tar chf - linked", "tar -cf - -T list"),
    *("cp -r deploy copy", "cp -a . src", "cp -rt src deploy", "rsync -a deploy/ copy"),
    *("zip -r a.zip .", "diff -r src deploy", "diff -N deploy src", "gzip -rc deploy"),
    *("git grep --no-index x", "git grep --untracked x", "git diff --no-index src deploy"),
    *("grep x *", "cat priv*/*"),
]
HARMLESS = [
    *("grep -rn x src", "grep -r -e x src", "grep x src/a.py", "grep -r x linked", "rg x src"),
    *("rg x deploy", "find src -name '*.py'", "find deploy", "ls -la", "ls -R src"),
    *("rg --pretty x src", "grep --recursive --line-number x src"),
    *("tar cf - src", "cp -r src deploy", "cp src/a.py .", "diff -r src src"),
    *("pytest", "pytest .", "ruff check .", "git status", "git status -uall", "git add ."),
    *("git grep x", "git diff", "git log -p", "git show"),
]


@pytest.fixture(autouse=True)
def project(workspace):
    for name in ("private/plan.txt", "deploy/.env", "src/a.py", "linked/b.py"):
        (workspace / name).parent.mkdir()
        (workspace / name).write_text("x marks the plan\n")
    (workspace / "linked/plan").symlink_to("../private/plan.txt")
    run(workspace, "git init -q && git add src && git commit -qm first")


def run(workspace, script):
    identity = 'git() { command git -c user.name=a -c user.email=a@example.org "$@"; }'
    subprocess.run(["bash", "-c", f"{identity}; {script}"], cwd=workspace, check=True)


@pytest.fixture
def allowed(moothall):
    async def among(commands, *flags):
        program = await moothall("policy", "check", "--batch", *flags)
        for command in commands:
            await program.type(
                json.dumps({"command": command, "allow": [command.split()[0] + " *"]})
            )
        await program.quit()
        verdicts = [json.loads(line)["decision"] for line in program.out.splitlines()]
        return [x for x, verdict in zip(commands, verdicts, strict=True) if verdict == "allow"]

    return among


async def test_only_commands_that_would_reach_a_protected_file_ask(allowed):
    assert await allowed(REACHING + HARMLESS, "--protect", "private/") == HARMLESS


async def test_git_asks_once_it_could_show_a_protected_file(allowed, workspace):
    commands = ["git status", "git log", "git diff --stat", "git diff", "git log -p", "git grep x"]
    run(workspace, "touch -t 202001010000 deploy/.env && git add . && git commit -qm second")
    assert await allowed(commands) == commands[:5]
    assert await allowed(commands, "--protect", "private/") == commands[:3]
    (workspace / "deploy/.env").write_text("TOKEN=new")
    assert await allowed(commands) == commands[:3]


async def test_the_hosts_own_recursive_search_gets_a_card_that_says_why(open_room):
    model = [call("bash", command="grep -r x src"), call("bash", command="grep -r x ."), ""]
    room = await open_room(allow=["grep *"], protect=["private/"], model=model)
    await room.host.prompt()
    card = await room.host.answer("CHOICE_REJECT")
    await room.host.next("run.finished")
    assert (card.command, card.rule) == ("grep -r x .", "")
    assert card.reason == "It may read `private`, which is protected."
    assert "plan.txt" not in str(room.host.events)
