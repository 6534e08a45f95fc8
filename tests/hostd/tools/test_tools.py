import asyncio
import json
import os
import subprocess
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from moothall.errors import Invalid
from moothall.v1.events_pb2 import TOOL_OUTCOME_FAILED, ToolCall
from moothall_hostd.errors import ToolError
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.sandbox.confinement import Unconfined
from moothall_hostd.tools.built_in import built_in_tools
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import MAX_OUTPUT_CHARACTERS, Permit
from moothall_hostd.tools.spec import find_tool
from moothall_hostd.workspace.diff import unified_diff
from moothall_hostd.workspace.paths import Workspace
from support.models.scripted import call


@pytest.fixture
def sightings():
    return []


@pytest.fixture
def plan(workspace, home, sightings):
    def make(tool, **arguments):
        made = ToolCall(tool=tool, arguments=json.dumps(arguments))
        context = ToolContext.of(Workspace(workspace, home), Redactor(), Unconfined())
        spec = find_tool(built_in_tools(), made.tool)
        return spec.plan(made.arguments, replace(context, sightings=tuple(sightings)))

    return make


@pytest.fixture
def use(plan, sightings):
    """Each call is a turn of its own."""

    async def run(tool, **arguments):
        result = await plan(tool, **arguments).run(Permit())
        sightings.extend(filter(None, [result.sighting]))
        return result.output

    return run


@pytest.fixture
def tree(workspace):
    files = [".env", ".ENV.local", ".env.example", "keys/a.pem", ".ssh/config", "src/a.py"]
    for name in [*files, ".git/config", "build/out", "src/gen.py", "../app-old/x"]:
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text("KEY=1\n")
    (workspace / ".gitignore").write_bytes(b"\xef\xbb\xbfbuild/\r\n")
    (workspace / "src/.gitignore").write_text("gen.*\n")
    links = {"to-env": ".env", "out": "../app-old", "far": "../app-old/x", "loop": "loop"}
    for name, target in links.items():
        (workspace / name).symlink_to(target)


async def test_a_guests_run_is_kept_off_secrets_without_a_card(open_room, tree, home):
    reads = [str(home), f"{home}/rooms", "/proc/self/environ", "~/.ssh/id_rsa", "out/.env"]
    reads += [".env", "./.ENV.local", "to-env", "keys/a.pem", ".ssh/config", "a\0b"]
    reads += ["loop/../out/x", "loop/../to-env"]
    writes = [*reads, ".git/hooks/pre-commit", ".GIT/config", "sub/.git", "new.key"]
    calls = [call("read", path=path) for path in reads]
    calls += [call("grep", pattern="", path=path) for path in reads]
    calls += [call("write", path=path, content="x") for path in writes]
    calls += [call("edit", path=path, old="KEY", new="x") for path in writes]
    calls += [call("glob", pattern=pattern) for pattern in ("../*", "/etc/*")]
    room = await open_room(model=[calls])
    guest = await room.admit()

    await guest.run()

    results = guest.seen("tool.finished")
    assert [each.outcome for each in results] == [TOOL_OUTCOME_FAILED] * len(calls)
    assert not guest.seen("approval.requested") + guest.seen("tool.started")


async def test_searches_leave_out_what_is_protected_outside_or_ignored(use, tree):
    assert await use("grep", pattern="KEY") == ".env.example:1: KEY=1\nsrc/a.py:1: KEY=1"
    assert await use("grep", pattern="KEY", path="src") == "src/a.py:1: KEY=1"
    listed = await use("glob", pattern="**/*")
    assert listed.split() == [".env.example", ".gitignore", "src/.gitignore", "src/a.py"]
    assert (
        await use("glob", pattern="*.py") == await use("glob", pattern="./src/*.py") == "src/a.py"
    )


@pytest.mark.parametrize("pattern", ["(", "((a{999}){999}){999}", "(?a)(?u)x"])
def test_a_pattern_that_cannot_be_used_is_refused(plan, pattern):
    with pytest.raises(ToolError, match="pattern"):
        plan("grep", pattern=pattern)


async def test_patterns_that_ruin_a_backtracking_matcher_are_answered(use, workspace):
    (workspace / ("a" * 100)).write_text("a" * 100 + "!")
    (workspace / ".gitignore").write_text("*a" * 30 + "z")
    assert await use("grep", pattern="^(a|aa)+$") == "[Nothing matches.]"
    assert await use("grep", pattern="(?:" * 30 + "b" + ")+" * 30) == "[Nothing matches.]"
    assert await use("glob", pattern="*a" * 30 + "b") == "[No file matches.]"


async def test_a_file_name_that_is_not_utf_8_is_listed(use, workspace):
    (workspace / ".gitignore").write_text(".gitignore")
    (workspace / os.fsdecode(b"caf\xe9")).write_text("x")
    assert await use("glob", pattern="*") == "caf\\xe9"


@pytest.mark.parametrize("value", ["plain", "Bearer 0123456789abcdef"])
async def test_git_still_runs_with_settings_in_variables(use, monkeypatch, value):
    monkeypatch.setenv("GITHUB_TOKEN", "0123456789abcdef")
    for name, setting in (("COUNT", "1"), ("KEY_0", "some.setting"), ("VALUE_0", value)):
        monkeypatch.setenv(f"GIT_CONFIG_{name}", setting)
    output = await use("bash", command="git config --default unset some.setting")
    assert output == ("plain\n" if value == "plain" else "unset\n")


def test_a_workspace_that_holds_moothalls_state_is_refused(tmp_path, home):
    with pytest.raises(Invalid, match="own state"):
        Workspace(tmp_path, home)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\nb\r\nc\n", "b\n", "x\ny\n", b"a\nx\r\ny\r\nc\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\n", "a\r\nb", "c\r\nd", b"c\nd\n"),
        (b"\xef\xbb\xbfcaf\xe9\r\nend", "end", "the\nend", b"\xef\xbb\xbfcaf\xe9\r\nthe\r\nend"),
        (b"a\r\nb\nc\nd", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\nD"),
        (b"x", "x", r"\1 $& \n", rb"\1 $& \n"),
    ],
)
async def test_an_edit_keeps_every_other_byte(use, workspace, before, old, new, after):
    (workspace / "f").write_bytes(before)
    await use("edit", path="f", old=old, new=new)
    assert (workspace / "f").read_bytes() == after


async def test_an_edit_keeps_a_files_mode_and_goes_through_a_link(plan, workspace):
    script, link = workspace / "script", workspace / "link"
    script.write_text("old")
    script.chmod(0o750)
    link.symlink_to("script")
    planned = plan("edit", path="link", old="old", new="new")
    await planned.run(Permit())
    assert planned.action.subject == "script"
    assert (link.is_symlink(), script.read_text(), script.stat().st_mode & 0o777) == (
        True,
        "new",
        0o750,
    )
    assert sorted(workspace.iterdir()) == [link, script]


@pytest.mark.parametrize(("old", "complaint"), [("aa", "more than once"), ("b", "is not in")])
def test_an_edit_that_does_not_match_once_says_which(plan, workspace, old, complaint):
    (workspace / "f").write_text("aaa")
    with pytest.raises(ToolError, match=complaint):
        plan("edit", path="f", old=old, new="x")


LINES = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"-- d\n", b"e"]), max_size=30)


@given(LINES, LINES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_diff_on_a_card_is_the_whole_change(workspace, old, new):
    before, after = b"".join(old), b"".join(new)
    assume(before != after)
    (workspace / "f").write_bytes(before)
    diff = unified_diff("f", before, after).encode()
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=workspace, check=True)
    assert (workspace / "f").read_bytes() == after


@given(LINES, LINES)
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_changes_far_apart_give_a_short_diff_that_is_whole(workspace, old, new):
    middle = b"".join(b"line %d\n" % number for number in range(3000))
    before, after = (b"".join([*ends, middle, *ends]) for ends in (old, new))
    assume(before != after)
    (workspace / "f").write_bytes(before)
    diff = unified_diff("f", before, after).encode()
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=workspace, check=True)
    assert (workspace / "f").read_bytes() == after
    assert diff.count(b"\n") < 200


async def test_a_write_keeps_a_bom_and_line_ends_and_spares_a_read_only_file(use, workspace):
    (workspace / "f").write_bytes(b"\xef\xbb\xbfa\r\n")
    await use("read", path="f")
    await use("write", path="f", content="b\nc\n")
    (workspace / "f").chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        await use("write", path="f", content="d")
    assert (workspace / "f").read_bytes() == b"\xef\xbb\xbfb\r\nc\r\n"


async def test_globs_mean_what_they_do_in_a_shell(use, workspace):
    for name in ("src/a.ts", "src/deep/b.tsx", "src/x.ts/c.md", "out/d.ts"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("." * 1000 + "needle")
    (workspace / ".gitignore").write_text("build\\\nout/\n")
    assert await use("glob", pattern="**/*.{ts,tsx}") == "src/a.ts\nsrc/deep/b.tsx"
    assert await use("glob", pattern="src/*") == "src/a.ts"
    assert await use("glob", pattern="*", path="src/deep") == "src/deep/b.tsx"
    assert (await use("grep", pattern="needle", path="src/a.ts")).endswith(".needle")


def test_a_change_too_large_to_show_whole_is_refused(plan):
    with pytest.raises(ToolError, match="too large for the host to review"):
        plan("write", path="f", content="line\n" * 200_000)


async def test_odd_files_get_a_refusal_or_one_page(use, workspace):
    (workspace / "binary").write_bytes(b"\x7fELF\0\0")
    os.mkfifo(workspace / "fifo")
    for name in ("binary", "fifo"):
        for tool, more in (("read", {}), ("write", {"content": "x"})):
            with pytest.raises(ToolError):
                await use(tool, path=name, **more)
    assert await use("grep", pattern="ELF") == (
        "[No match in what could be searched.]\n"
        "[Not searched, as binary or UTF-16 with no BOM: binary.]"
    )

    (workspace / "wide").write_text("x" * 2_000_000 + "\nend")
    assert (
        await use("read", path="wide") == f"{'x' * 2000} [1,998,000 more bytes on this line]\nend"
    )
    with (workspace / "log").open("w") as log:
        log.writelines(f"{number}\n" for number in range(1, 50_000))
        log.truncate(500 << 20)
    assert await use("read", path="log", offset=7, limit=2) == (
        "7\n8\n[More follows. Read on with offset 9.]"
    )
    with pytest.raises(ToolError, match="too large"):
        await use("edit", path="log", old="1", new="2")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("sleep 600 & echo started", "started\n"),
        ("cat; [ -t 0 ] || [ -t 1 ] || echo no terminal", "no terminal\n"),
        ("echo $PAGER $GIT_PAGER; (: </dev/tty) 2>/dev/null || echo none", "cat cat\nnone\n"),
        (r"printf 'a\0b\377'", "a\ufffdb\ufffd"),
        ("echo out; echo err >&2; exit 3", "out\nerr\n[Exit status 3.]"),
    ],
)
async def test_a_command_returns_when_its_shell_does(use, command, output):
    assert await use("bash", command=command) == output


async def test_endless_output_is_capped_and_a_time_out_ends_it(use):
    output = await use("bash", command="echo first; yes", timeout_seconds=1)
    assert len(output) < MAX_OUTPUT_CHARACTERS + 100
    assert output.startswith("first\ny\n")
    assert "bytes left out]" in output
    assert output.endswith("y\n[Stopped after 1 s.]")


async def test_a_command_returns_though_an_escaped_child_holds_its_output(use, workspace):
    os.mkfifo(workspace / "escaped")
    os.mkfifo(workspace / "release")
    escape = "set -m; (echo > escaped; cat release) & cat escaped; echo left"
    assert "left" in await use("bash", command=escape)
    (workspace / "release").write_text("")


async def test_an_abort_kills_the_commands_whole_group(open_room, workspace):
    os.mkfifo(workspace / "held")
    room = await open_room(model=[call("bash", command="(sleep 600 & sleep 600) > held")])
    await room.host.prompt()
    await room.host.answer()
    with await asyncio.to_thread((workspace / "held").open) as held:
        await room.host.call("run.abort")
        # The pipe reads as ended only when no process holds it open.
        assert await asyncio.to_thread(held.read) == ""
