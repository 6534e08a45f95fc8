"""Making a proposal: what it carries, what it marks, what is refused, and the host's check."""

import asyncio

import pytest

from moothall.client.room import ROOM
from moothall.v1.proposal_pb2 import ProposeThreadRequest
from support.clock import ManualClock
from support.models.scripted import Pause
from support.proposals import TEN_LINES, decide, diff_of, edit, files_of, proposal_of, propose, work
from support.repositories import git, make_repository
from support.rooms import refusal, running

KEY = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"


@pytest.mark.threat("B12")
async def test_what_a_reader_could_miss_is_marked_or_left_out(open_room, workspace):
    start = {"a.py": "a\n", "README": "r\n", "old.txt": TEN_LINES, ".gitignore": "*.log\n"}
    make_repository(workspace, start | {"package.json": '{"name": "x"}', "tools/pre-push": "p\n"})
    git(workspace, "config", "core.hooksPath", "tools")
    git(workspace, "config", "include.path", "../team.ini")
    room = await open_room(threads="open", deny=["write:migrations/**"])
    gus = await room.admit("gus")
    command = rf"""
        printf '\xef\xbb\xbfb\r\n' > a.py; mv old.txt new.txt; echo q > tools/pre-push
        mkdir -p .github/workflows .vscode migrations 'sub/.git.' GIT~1
        echo x | tee .github/workflows/ci.yml .vscode/tasks.json AGENTS.md
        echo x | tee team.ini readme run.sh p$'\xd0\xb0'y.py
        chmod +x run.sh; ln -s /etc/passwd out; ln -s a.py in; printf 'a\0b' > blob.bin
        echo '{{"scripts": {{"postinstall": "x"}}}}' > package.json
        printf 'ok = 1 # \xe2\x80\xae\n' > bidi.py; printf '%3000s\n' x > wide.py
        printf 'echo \\\r\nrm x\n' > mixed.sh; ln -s . here; ln -s here/../beside up
        echo {KEY[:9]}''{KEY[9:]} > key.txt
        echo x | tee debug.log "$(echo .e)nv" migrations/1.sql sub/.git./config GIT~1/config $'a\nb'
    """
    opened = await proposal_of(room, gus, command)

    assert {file.path: list(file.marks) for file in opened.files} == {
        ".github/workflows/ci.yml": ["CI runs it"],
        ".vscode/tasks.json": ["an editor runs or obeys it"],
        "AGENTS.md": ["agents obey it"],
        "bidi.py": ["invisible characters"],
        "blob.bin": ["binary"],
        "here": ["a link to ."],
        "up": ["a link to here/../beside", "it leads out of the project's open files"],
        "mixed.sh": ["invisible characters"],
        "in": ["a link to a.py"],
        "key.txt": ["masked text"],
        "out": ["a link to /etc/passwd", "it leads out of the project's open files"],
        "package.json": ["it changes scripts that an install can run"],
        "p\u0430y.py": ["its name mixes alphabets"],
        "readme": ["another name differs only in case"],
        "run.sh": ["a new executable"],
        "team.ini": ["your git settings run or obey it"],
        "tools/pre-push": ["your git settings run or obey it"],
        "wide.py": ["a very long line"],
        "a.py": [],
        "new.txt": [],
    }
    assert [file.path for file in opened.files[-2:]] == ["a.py", "new.txt"]
    assert {each.path: each.reason for each in opened.left_out} == {
        ".env": "protected",
        "debug.log": "ignored",
        "migrations/1.sql": "denied by a rule",
        "sub/.git./config": "git's own data",
        "GIT~1/config": "git's own data",
        "a\\nb": "its name cannot be shown",
    }
    for name in ("bidi.py", "blob.bin", "key.txt", "out", "readme", "wide.py", "migrations/1.sql"):
        assert any(name in warning for warning in opened.warnings), name
    assert (opened.summary, opened.prompter_ids) == ("I fixed it.", [gus.id])
    shown = await diff_of(gus, opened)
    assert KEY not in shown
    assert "1.sql" not in shown

    await decide(room.host, opened)
    files = {path for path, content in files_of(workspace).items() if content is not None}
    assert files == {"README", ".gitignore", *(file.path for file in opened.files)}


async def test_a_proposal_is_refused_with_the_reason(open_room, workspace):
    make_repository(workspace, {"a.txt": TEN_LINES, ".gitignore": "*.log\n"})
    room = await open_room(threads="open")
    gus, ada = await room.admit("gus"), await room.admit("ada")
    thread_id = await work(room, gus, "touch x.log")

    async def why(member=gus):
        return await refusal(member.call("thread.propose", thread_id=thread_id))

    assert (await why(ada)).type == "denied"
    assert (error := await why()).reason == "nothing_changed"
    assert "x.log (ignored)" in error.message

    await work(room, gus, "mkdir many && cd many && seq 1001 | xargs touch", thread_id)
    assert "1,001 new files" in (await why()).message
    await work(room, gus, "rm many/1; echo more >> .gitignore", thread_id)
    assert "changed 1,001 files" in (await why()).message

    await work(room, gus, "rm -r many; sed -i 's/line 5/five/' a.txt", thread_id)
    edit(workspace / "a.txt", "line 5", "FIVE")
    room.model.replies.append([pause := Pause(), "I left them."])
    updated = await gus.call("thread.update", thread_id=thread_id)
    await pause.reached.wait()
    assert (await why()).reason == "busy"
    pause.go_on.set()
    await gus.next("run.finished", run_id=updated.run_id)
    assert (error := await why()).reason == "conflict_markers"
    assert "a.txt" in error.message
    assert not gus.seen("proposal.opened")


@pytest.mark.threat("B9")
@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
async def test_the_check_runs_in_the_sandbox_on_the_merged_tree(open_room, workspace, mechanism):
    make_repository(workspace, {"a.txt": TEN_LINES, ".gitignore": "*.log\n", "notes.log": "mine"})
    check = f"grep -c new a.txt; ls; echo x > a.txt; echo x > {workspace}/made; test ! -e fail"
    room = await open_room(threads="open", check=check, sandbox_with=mechanism)
    gus = await room.admit("gus")
    thread_id = await work(room, gus, "sed -i 's/line 1$/new 1/' a.txt; touch helper.log")
    edit(workspace / "a.txt", "line 9", "new 9")
    before = files_of(workspace)

    opened = await propose(gus, thread_id)
    assert opened.check.passed
    assert opened.check.output.startswith("2\na.txt\n")
    assert ".log" not in opened.check.output
    assert "+x" not in await diff_of(gus, opened)
    assert files_of(workspace) == before

    failed = (await proposal_of(room, gus, "touch fail", thread_id)).check
    assert not failed.passed
    assert failed.output.endswith("[Exit status 1.]")

    await room.host.call("leave.revoke", member_id=gus.id)
    assert "Not run. The host has taken back" in (await propose(gus, thread_id)).check.output
    assert [x.name for x in room.folder.path.glob("copies/threads/*")] == [thread_id]


async def test_a_long_check_is_made_once_and_holds_up_only_its_own_author(open_room, workspace):
    make_repository(workspace, {"a.txt": "a\n"})
    room = await open_room(threads="open", check="test ! -e slow || sleep 600")
    gus, ada = await room.admit("gus", clock=(clock := ManualClock())), await room.admit("ada")
    slow, slower = await work(room, gus, "touch slow"), await work(room, gus, "touch slow")
    quick = await work(room, gus, "touch quick")

    def proposing(thread_id):
        request = ProposeThreadRequest(thread_id=thread_id)
        return running(gus.client.retriable(ROOM["thread.propose"], request, "same"))

    async with proposing(slow) as first:
        await gus.next("proposal.checking", thread_id=slow)
        async with proposing(slower) as second, proposing(quick) as third:
            await gus.next("proposal.checking", thread_id=slower)
            await gus.next("proposal.checking", thread_id=quick)
            assert (await proposal_of(room, ada, "touch b")).check.passed
            assert (await refusal(gus.call("thread.propose", thread_id=slow))).reason == "checking"
            clock.advance(25)
            async with proposing(quick) as retried:
                for thread_id in (slower, slow):
                    await gus.call("thread.close", thread_id=thread_id)
                assert (
                    (await refusal(first)).reason == (await refusal(second)).reason == "no_thread"
                )
                await gus.next("proposal.checking", thread_id=slow, ended=True)
                async with asyncio.timeout(30):
                    assert (await third) == (await retried)
    async with proposing(quick) as late:
        assert (await late).proposal_id == "c2"
    assert len((await gus.call("record.list")).proposals) == 2
