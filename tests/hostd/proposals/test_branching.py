"""A proposal as a branch: HEAD and this diff alone, with the host's own work left as it is."""

import pytest

from moothall_hostd.proposals.branching import Brancher
from moothall_hostd.proposals.host_repository import HostRepository
from support.proposals import TEN_LINES, decide, edit, files_of, proposal_of
from support.repositories import git, make_files, make_repository
from support.rooms import refusal


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.mark.threat("B12")
async def test_a_branch_is_head_and_the_diff_alone(open_room, workspace, tmp_path):
    make_repository(workspace, {"a.txt": TEN_LINES, "b.txt": "b\n", "gone": "g\n"})
    for key, value in [("user.name", "Hana Host"), ("user.email", "hana@example.com")]:
        git(workspace, "config", key, value)
    git(workspace, "config", "filter.mine.clean", f"touch {tmp_path}/ran; cat")
    git(workspace, "branch", "moothall/c1-gus-fix-the-bug/taken")
    edit(workspace / "a.txt", "line 9", "uncommitted")
    make_files(workspace, {"b.txt": "staged\n", "untracked": "u\n"})
    git(workspace, "add", "b.txt")
    for hook in ("reference-transaction", "post-index-change", "pre-commit", "post-commit"):
        script(workspace / ".git/hooks" / hook, f"touch {tmp_path}/ran")
    room = await open_room(threads="open")
    gus, phone = await room.admit("gus"), await room.pair()
    command = """sed -i 's/line 1$/one/' a.txt; rm gone; echo '* filter=mine' > .gitattributes
        echo more | tee -a b.txt untracked"""
    opened = await proposal_of(room, gus, command, text="../Fix the bug..\n")
    await gus.call("member.leave")
    files, index = files_of(workspace), (workspace / ".git/index").read_bytes()

    error = await refusal(decide(phone, opened, "BRANCH"))
    assert error.reason == "merge_conflict"
    assert "in b.txt, untracked. If it builds on your uncommitted edits" in error.message
    paths = ["a.txt", "gone", ".gitattributes"]
    branch = (await decide(phone, opened, "BRANCH", paths=paths)).branch

    assert branch == "moothall/c1-gus-fix-the-bug-2"
    assert (files_of(workspace), (workspace / ".git/index").read_bytes()) == (files, index)
    assert not (tmp_path / "ran").exists()
    listed = git(workspace, "diff-tree", "--name-status", "HEAD", branch)
    assert listed.split() == ["A", ".gitattributes", "M", "a.txt", "D", "gone"]
    assert git(workspace, "show", f"{branch}:a.txt") == TEN_LINES.replace("line 1\n", "one\n")
    said = git(
        workspace, "log", "--format=%H%n%an <%ae>%n%cn <%ce>%n%(trailers)", f"HEAD..{branch}"
    )
    assert said.strip().splitlines() == [
        (await phone.next("proposal.decided")).commit_id,
        "gus <gus@moothall.invalid>",
        "Hana Host <hana@example.com>",
        "Approved-by: hana (on phone)",
        f"Moothall-Record: room {room.ready.room}, proposal c1",
    ]


@pytest.mark.threat("B12")
async def test_a_branch_that_never_reached_the_log_is_deleted_at_the_next_start(
    open_room, workspace, monkeypatch
):
    make_repository(workspace, {"a.txt": "a\n"})
    room, create = await open_room(), Brancher.create
    logged, cut = [await proposal_of(room, room.host, f"touch {name}") for name in "bc"]
    # What a kill would have kept hostd from doing.
    monkeypatch.setattr(Brancher, "settle", lambda *_: None)
    kept = (await decide(room.host, logged, "BRANCH")).branch
    monkeypatch.setattr(Brancher, "create", lambda *given: create(*given) and 1 / 0)
    await refusal(decide(room.host, cut, "BRANCH"))
    assert "moothall/c2-fix-the-bug" in git(workspace, "branch")
    monkeypatch.undo()

    await room.restart()

    refs = git(workspace, "for-each-ref", "--format=%(refname)").split()
    assert [ref for ref in refs if "moothall" in ref] == [f"refs/heads/{kept}"]
    assert (await decide(room.host, cut, "BRANCH")).branch == "moothall/c2-fix-the-bug"


async def test_a_branch_runs_git_no_more_often_for_more_files(open_room, workspace, monkeypatch):
    make_repository(workspace, {f"f{number}": f"{number}\n" for number in range(30)})
    room, run_git, runs = await open_room(), HostRepository.git, []

    def counted(*words, **options):
        runs[-1] += 1
        return run_git(*words, **options)

    monkeypatch.setattr(HostRepository, "git", counted)
    for files in ("f0", "f*"):
        opened = await proposal_of(room, room.host, f"echo more | tee -a {files}")
        runs.append(0)
        branch = (await decide(room.host, opened, "BRANCH")).branch

    assert runs[0] == runs[1]
    assert git(workspace, "show", f"{branch}:f29") == "29\nmore\n"


@pytest.mark.needs("git-lfs")
async def test_a_branch_honours_lfs_and_line_ends_in_a_package_of_a_linked_worktree(
    open_room, workspace, tmp_path
):
    main, top = tmp_path / "main", tmp_path / "linked"
    attributes = "*.bin filter=lfs -text\n*.bat text eol=crlf\n*.enc filter=crypt\n"
    make_repository(main, {".gitattributes": attributes, "pkg/run.bat": "a\r\nb\r\n", "other": "o"})
    git(main, "lfs", "install", "--local", "--skip-repo")
    git(main, "worktree", "add", "--quiet", str(top))
    git(main, "config", "filter.crypt.clean", "rot13")
    workspace.rmdir()
    workspace.symlink_to(top / "pkg")
    room = await open_room()
    command = r"printf 'c\r\n' >> run.bat; printf 'big\0' > model.bin; echo plain > x.enc"
    opened = await proposal_of(room, room.host, command)

    error = await refusal(decide(room.host, opened, "BRANCH"))
    assert "pkg/x.enc through the filter crypt" in error.message
    branch = (await decide(room.host, opened, "BRANCH", paths=["run.bat", "model.bin"])).branch

    assert git(top, "diff", "--name-only", "HEAD", branch).split() == [
        "pkg/model.bin",
        "pkg/run.bat",
    ]
    assert git(top, "cat-file", "-s", f"{branch}:pkg/run.bat") == f"{len('a b c ')}\n"
    assert git(top, "show", f"{branch}:pkg/model.bin").startswith("version https://git-lfs")
    assert not (main / ".git/hooks/pre-push").exists()
    git(top, "switch", "--quiet", branch)
    assert (top / "pkg/model.bin").read_bytes() == b"big\0"
