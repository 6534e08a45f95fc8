"""Ignored means what git means."""

import shutil

import pytest

from moothall_hostd.workspace.ignored import IgnoreError, ignored_in
from support.repositories import git, make_files, make_repository


@pytest.fixture(autouse=True)
def own_git_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))


def ignored(folder):
    return ignored_in(folder, shutil.which("git"))


def test_every_source_counts_in_a_package_of_a_repository(tmp_path, workspace):
    make_repository(workspace, {".gitignore": "node_modules\n", "packages/web/app.js": ""})
    web = workspace / "packages/web"
    make_files(tmp_path, {"config/git/ignore": "*.swp\n"})
    make_files(workspace, {".git/info/exclude": "scratch.md\n"})
    make_files(web, dict.fromkeys(["node_modules/a/b.js", "scratch.md", "a.swp", "new.js"], ""))
    assert ignored(web).paths == {"node_modules/", "scratch.md", "a.swp"}
    assert ignored(web).covers("node_modules/a/b.js")
    assert ignored(web).covers("node_modules")
    assert not ignored(web).covers("new.js")


def test_a_tracked_file_is_not_ignored(workspace):
    make_repository(workspace, {"logs/kept.log": ""})
    make_files(workspace, {".gitignore": "logs/\n", "logs/new.log": ""})
    assert ignored(workspace).paths == {"logs/new.log"}


def test_a_folder_that_is_no_repository_follows_its_own_gitignore(workspace):
    files = {".gitignore": "\ufeff*.db\r\n", "new/a.db": "", "new/a.py": "", "only/b.db": ""}
    make_files(workspace, files)
    assert ignored(workspace).paths == {"new/a.db", "only/", "only/b.db"}


def test_a_project_in_an_ignored_folder_stands_by_itself(workspace):
    make_repository(workspace, {".profile": ""})
    files = {".gitignore": "*\n", "a/b/.gitignore": "*.db\n", "a/b/x.db": "", "a/b/x.py": ""}
    make_files(workspace, files)
    assert ignored(workspace / "a/b").paths == {"x.db"}


def test_nested_repositories_and_submodules_have_their_own_rules(workspace):
    make_repository(workspace / "sub", {".gitignore": "a.db\n"})
    make_repository(workspace, {"app.py": ""})
    make_repository(workspace / "new/inner", {".gitignore": "b.db\n"})
    make_files(workspace, dict.fromkeys(["sub/a.db", "sub/b.db", "new/inner/b.db"], ""))
    assert "160000" in git(workspace, "ls-files", "--stage")
    assert ignored(workspace).paths == {"sub/a.db", "new/inner/b.db"}


def test_a_repositorys_config_runs_no_program(tmp_path, workspace):
    make_repository(workspace, {".gitignore": "a.db\n", "web/app.js": ""})
    make_files(workspace, {"web/a.db": ""})
    git(workspace, "config", "core.fsmonitor", f"touch {tmp_path}/ran; true")
    assert ignored(workspace / "web").paths == {"a.db"}
    assert not (tmp_path / "ran").exists()
    git(workspace, "status")
    assert (tmp_path / "ran").exists()


def test_a_damaged_repository_is_an_error_unless_it_is_nested(workspace):
    make_repository(workspace / "inner", {"a.py": ""})
    (workspace / "inner/.git/index").write_text("damaged")
    assert ignored(workspace).paths == {"inner/"}
    with pytest.raises(IgnoreError, match="git failed"):
        ignored(workspace / "inner")


def test_without_git_only_a_folder_with_no_rules_has_an_answer(workspace):
    make_files(workspace, {"a/b.py": ""})
    assert ignored_in(workspace, None).paths == set()
    make_files(workspace, {"a/.gitignore": "b.py\n"})
    with pytest.raises(IgnoreError, match="there is no git"):
        ignored_in(workspace, None)
