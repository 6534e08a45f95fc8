"""A command cannot leave hooks or settings for the host's git to obey."""

import shutil

import pytest

from moothall.errors import Denied
from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.sandbox.git import skip_worktree
from moothall_hostd.workspace import walk

MECHANISMS = ["bubblewrap"]
pytestmark = pytest.mark.needs("git")

MONITOR = "git config core.fsmonitor 'touch $HOME/obeyed; false'"


@pytest.mark.parametrize(
    "command",
    [
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor x",
        "echo >> .git/config",
        "echo ../other > .git/commondir",
        "mv .git .old",
        "rm -f .git/modules/a/b/HEAD; echo >> .git/modules/a/b/config",
        "mkdir -p .git/modules/a/b/hooks && echo x > .git/modules/a/b/hooks/pre-commit",
        "echo 'gitdir: ../other' > sub/.git",
        "git -C nested config core.fsmonitor x",
        "mkdir -p .husky/_ && touch .husky/_/pre-commit",
        "echo >> team.cfg",
        "echo >> script",
    ],
)
def test_hooks_and_settings_are_read_only_even_if_missing(shell, repository, command):
    shell.unconfined(
        "git init -q --bare --template= .git/modules/a/b && git init -q nested"
        " && mkdir sub && echo 'gitdir: ../.git/modules/a/b' > sub/.git"
        " && git config core.hooksPath .husky/_ && git config include.path ../team.cfg"
        " && touch script && ln -s ../../script .git/hooks/pre-push"
    )
    shell.stops(command)


def test_a_hooks_path_that_cannot_be_guarded_refuses_the_command(shell, repository):
    shell.unconfined("git config core.hooksPath .")
    with pytest.raises(Denied, match=r"core\.hooksPath"):
        shell.run("true")


def test_a_link_to_the_hooks_is_put_back(shell, workspace):
    shell.unconfined("git init -q --template= && mkdir hooks && ln -s ../hooks .git/hooks")
    shell.stops("touch hooks/pre-commit")
    shell.allows("rm .git/hooks && mkdir .git/hooks && touch .git/hooks/planted")
    assert (workspace / ".git/hooks").resolve() == workspace / "hooks"
    assert "Set aside: .git/hooks.disabled-" in shell.notes[0]


@pytest.mark.parametrize(
    "made",
    [
        "git init -q sub",
        "mkdir node_modules && git init -q --separate-git-dir node_modules/x sub",
    ],
)
def test_a_planted_repository_is_not_obeyed(shell, repository, user, made):
    shell.allows(
        f"{made} && cd sub && git commit -q --allow-empty -m mine && git -C .. add sub"
        f" && {MONITOR} && hook=$(git rev-parse --git-path hooks/post-commit)"
        " && echo 'touch $HOME/obeyed' > $hook && chmod +x $hook"
    )
    assert "config.disabled-" in shell.notes[0]
    shell.unconfined("git status && git -C sub commit -q --allow-empty -m hosts")
    assert not (user / "obeyed").exists()
    shell.unconfined(f"cd sub && {MONITOR} && git -C .. status")
    assert (user / "obeyed").exists()


def test_a_repository_planted_over_two_commands_is_not_obeyed(shell, user):
    shell.allows("git init -q --bare --template= store && rm store/config")
    shell.allows(f"mkdir sub && cd sub && echo 'gitdir: ../store' > .git && {MONITOR}")
    shell.unconfined("git -C sub status")
    assert not (user / "obeyed").exists()


def test_an_ordinary_new_repository_and_a_submodule_work(shell, repository):
    shell.unconfined("git -c protocol.file.allow=always submodule -q add ./ lib")
    shell.allows(
        "git clone -q . copy && echo two > lib/file && git -C lib commit -qam next"
        " && git add lib && git commit -qm next && git worktree add -q inner"
    )
    assert shell.notes == []
    assert shell.unconfined("git status --short") == "?? copy/\n?? inner/\n"


@pytest.mark.parametrize("place", ["../linked", "private/linked"])
def test_a_worktree_out_of_sight_is_not_pruned(shell, repository, workspace, place):
    shell.unconfined(f"git worktree add -q {place} && git -C {place} rm -q file")
    # Pruning stops at the first file that it cannot remove, so `rm` stands for the worst order.
    shell.run("git worktree prune; rm -rf .git/worktrees", masked=[workspace / "private"])
    assert shell.unconfined(f"git -C {place} status --short") == "D  file\n"


def test_the_next_start_cleans_up_after_a_power_cut(shell, repository, workspace, user, tmp_path):
    command = f"git init -q sub; echo ../sub/.git > .git/commondir; cd sub; {MONITOR}; echo done"
    folders = (workspace, shell.state)
    with shell.start(command, masked=[workspace / "file"]) as process:
        process.communicate()
        for folder in folders:
            shutil.copytree(folder, tmp_path / "disk" / folder.name)
    for folder in folders:
        shutil.rmtree(folder)
        (tmp_path / "disk" / folder.name).rename(folder)

    assert shell.unconfined("git log --format=%s && git status -s") == "first\n?? sub/\n"
    assert "sub/.git/config.disabled-" in choose_sandbox("auto", workspace, shell.state).warning
    assert shell.unconfined("git -C sub status -s && git ls-files -v") == "H file\n"
    assert not (user / "obeyed").exists()


HOSTS_OWN = "git init -q mine && cd mine && git config alias.s status && touch .git/hooks/pre-push"


def test_a_repository_that_the_host_moves_meanwhile_keeps_its_hooks(shell, workspace):
    shell.unconfined(HOSTS_OWN)
    with shell.start("echo") as process:
        process.communicate()
        (workspace / "mine").rename(workspace / "moved")
    assert shell.notes == []
    shell.unconfined("git -C moved s && test -e moved/.git/hooks/pre-push")


def test_a_delayed_clean_up_leaves_the_hosts_later_repository(
    shell, repository, workspace, monkeypatch
):
    monkeypatch.setattr(skip_worktree, "sleep", lambda _seconds: None)
    shell.allows("touch .git/index.lock", masked=[workspace / "file"])
    shell.unconfined(f"rm .git/index.lock && {HOSTS_OWN}")
    shell.allows("git -C mine status")
    assert shell.notes == []
    shell.unconfined("git -C mine s && test -e mine/.git/hooks/pre-push")


def test_a_repository_planted_in_a_folder_that_was_searched_before_is_found(
    shell, workspace, monkeypatch
):
    monkeypatch.setattr(walk, "SETTLED_NANOSECONDS", 0)
    shell.allows("mkdir -p a/b")
    shell.allows(f"cd a/b && git init -q && {MONITOR} && touch -r .. .")
    assert "a/b/.git/config.disabled-" in shell.notes[0]


def test_a_package_has_git_once_the_repositorys_data_is_opened(shell, repository, workspace):
    shell.unconfined("mkdir web && echo one > web/a && git add . && git commit -qm second")
    shell.workspace, shell.readable = workspace / "web", [workspace / ".git"]
    assert shell.allows("echo two > a && git status -s . && ls ..") == " M a\nweb\n"
