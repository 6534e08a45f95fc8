"""Ordinary work runs inside, and git cannot be turned on the host."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.needs("git")

PROJECT_TEST = """
import asyncio, concurrent.futures, multiprocessing, sqlite3, ssl, tempfile, unittest

class Work(unittest.TestCase):
    def test_processes(self):
        for method in ("fork", "spawn"):
            context = multiprocessing.get_context(method)
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                self.assertEqual(pool.submit(abs, -1).result(), 1)

    def test_asyncio(self):
        async def main():
            child = await asyncio.create_subprocess_exec("echo", "hi", stdout=-1)
            return await child.communicate()
        self.assertEqual(asyncio.run(main())[0], b"hi\\n")

    def test_files(self):
        with tempfile.TemporaryDirectory() as folder:
            sqlite3.connect(folder + "/db").execute("create table t (a)")
"""


@pytest.fixture
def repository(shell):
    shell.unconfined("git init -q && echo one > file && git add . && git commit -qm first")


@pytest.mark.older_kernels
def test_a_projects_tests_run_in_its_virtual_environment(shell, workspace):
    (workspace / "test_project.py").write_text(PROJECT_TEST)
    shell.unconfined("python -m venv --without-pip .venv")
    assert "Ran 3 tests" in shell.allows(". .venv/bin/activate && python -m unittest")


def test_the_interpreter_behind_a_venv_is_found_through_its_links(shell, user):
    install = user / ".local/share/pythons/3.1.4"
    for name in ("bin", "lib/python3"):
        (install / name).mkdir(parents=True)
    (install / "lib/python3/os.py").write_text("library")
    (install / "bin/python3").write_text(f"#!/bin/sh\ncat {install.parent}/3.1/lib/python3/os.py")
    (install / "bin/python3").chmod(0o755)
    (install.parent / "3.1").symlink_to("3.1.4")
    shell.unconfined(
        "mkdir -p env/bin && touch env/pyvenv.cfg"
        f" && ln -s {install.parent}/3.1/bin/python3 env/bin/python"
    )
    assert shell.allows("env/bin/python") == "library"


def test_a_virtual_environment_on_path_works_from_outside_the_workspace(shell, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    assert shell.allows("python -c 'import pathspec; print(pathspec.__name__)'") == "pathspec\n"


def test_git_commits_as_the_host_without_the_rest_of_their_settings(shell, repository, user):
    (user / ".config/git").mkdir()
    (user / ".config/git/ignore").write_text("*.swp\n")
    status = shell.allows("echo two > file && touch a.swp && git status --short")
    assert status == " M file\n"
    shell.allows("git switch -qc topic && git commit -qam second && git gc -q")
    assert shell.unconfined("git log -1 --format='%an %ae %s'") == (
        'Ada "L" Ö ada@example.org second\n'
    )
    shell.stops("git config github.token")


def test_git_commits_beside_a_masked_file_and_never_empties_it(shell, repository, workspace):
    shell.unconfined("echo kept > .npmrc && git add . && git commit -qm second")
    masked = [workspace / ".npmrc"]
    shell.allows("echo two > file && git status && git commit -qm third file", masked=masked)
    shell.run("git commit -qam fourth", masked=masked)
    assert shell.unconfined("git show HEAD:.npmrc HEAD:file") == "kept\ntwo\n"


def test_git_reads_a_linked_worktree(shell, repository, tmp_path):
    shell.unconfined("git worktree add -q ../linked")
    shell.workspace = tmp_path / "linked"
    assert shell.allows("echo two > file && git status --short") == " M file\n"
    shell.stops("cat ../app/file")


@pytest.mark.parametrize(
    "command",
    [
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "echo >> .git/config",
        "mv .git .old",
        "rm -f .git/modules/a/b/HEAD; echo >> .git/modules/a/b/config",
        "mkdir -p .git/modules/a/b/hooks && echo x > .git/modules/a/b/hooks/pre-commit",
    ],
)
def test_hooks_and_settings_are_read_only_or_named_as_a_gap(shell, repository, command):
    shell.unconfined("git init -q --bare --template= .git/modules/a/b")
    if shell.mechanism == "landlock":
        assert ".git/hooks and .git/config" in shell.gaps()
        shell.allows(command)
    else:
        assert shell.gaps() == ""
        shell.stops(command)


def test_git_is_not_left_pointing_at_other_settings(shell, repository):
    redirect = "mkdir -p other/{objects,refs} && echo ../other > .git/commondir"
    shell.allows(redirect)
    assert shell.unconfined("git rev-parse --git-common-dir") == ".git\n"
    assert shell.unconfined(f"{redirect} && git rev-parse --git-common-dir").endswith("other\n")


@pytest.mark.needs("bwrap")
def test_hooks_behind_a_link_are_a_gap(shell_under):
    shell = shell_under("bubblewrap")
    shell.unconfined("git init -q --template= && mkdir hooks && ln -s ../hooks .git/hooks")
    assert "the link .git/hooks" in shell.gaps()
    shell.stops("touch hooks/pre-commit")


@pytest.mark.needs("bwrap")
def test_hooks_and_settings_that_git_is_sent_to_are_read_only_or_a_gap(shell_under):
    shell = shell_under("bubblewrap")
    shell.unconfined(
        "git init -q && git config core.hooksPath .husky/_ && git config include.path ../team.cfg"
    )
    assert "write .husky/_," in shell.gaps()
    assert "write team.cfg," in shell.gaps()

    shell.unconfined("mkdir -p .husky/_ && touch team.cfg")
    assert shell.gaps() == ""
    shell.allows("git status && touch made")
    shell.stops("touch .husky/_/pre-commit")
    shell.stops("echo >> team.cfg")
    shell.stops("mv .husky moved")

    shell.unconfined("ln -s moved .husky")
    assert "the link .husky," in shell.gaps()


def test_git_reads_a_repository_above_the_workspace_once_it_is_opened(shell, repository, workspace):
    shell.workspace = workspace / "part"
    shell.workspace.mkdir()
    shell.stops("git status")
    shell.readable = [workspace]
    assert shell.allows("touch new && git status --short -uall") == "?? new\n"


def test_git_reads_borrowed_objects_once_they_are_opened(shell, repository, workspace, tmp_path):
    shell.unconfined("git clone -q --shared . ../borrower")
    shell.workspace = tmp_path / "borrower"
    shell.stops("git status")
    shell.readable = [workspace / ".git/objects"]
    assert shell.allows("echo two > file && git status --short") == " M file\n"


@pytest.mark.needs("bwrap")
def test_git_works_around_a_tracked_masked_file_and_still_has_its_history(shell_under):
    shell = shell_under("bubblewrap")
    shell.unconfined("git init -q && echo kept > .npmrc && git add . && git commit -qm first")
    masked = [shell.workspace / ".npmrc"]
    shell.stops("git diff", masked=masked)
    shell.allows("touch new && git diff ':!.npmrc' && git add -A ':!.npmrc'", masked=masked)
    assert shell.unconfined("git status --short") == "A  new\n"
    assert shell.allows("git show HEAD:.npmrc", masked=masked) == "kept\n"
