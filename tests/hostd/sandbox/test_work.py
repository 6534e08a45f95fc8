"""Ordinary work runs inside."""

import sys
from pathlib import Path

import pytest

MECHANISMS = ["bubblewrap", "bubblewrap-tainted", "landlock"]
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


def test_git_reads_a_linked_worktree(shell, repository, tmp_path):
    shell.unconfined("git worktree add -q ../linked")
    shell.workspace = tmp_path / "linked"
    assert shell.allows("echo two > file && git status --short") == " M file\n"
    shell.stops("cat ../app/file")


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
