"""A command sees no credential in a repository's own data, and git still works."""

import os

import pytest

from moothall_hostd.sandbox.mechanisms.seatbelt import Seatbelt
from moothall_hostd.workspace.host_paths import HostPaths

MECHANISMS = ["bubblewrap", "bubblewrap-tainted", "landlock"]
pytestmark = pytest.mark.needs("git")

SECRET = "hunter2"
URL = f"https://ada:{SECRET}@example.org/app.git"
PLACES = f"""set -e
git config sendemail.smtpPass {SECRET}
git config some.tool {SECRET}
git config http.https://example.org/.extraHeader 'Authorization: Basic {SECRET}'
git config url.{URL}.insteadOf short:
git remote add origin {URL}
git remote add query 'https://example.org/app?private_token={SECRET}'
git config include.path extra && git config --file .git/extra some.tool {SECRET}
git config --add include.path ../local.cfg && git config --file local.cfg github.token {SECRET}
git config extensions.worktreeConfig true && git config --worktree imap.pass {SECRET}
git worktree add -q ../linked && git -C ../linked config --worktree imap.pass {SECRET}
git init -q --bare .git/modules/lib && git -C .git/modules/lib remote add origin {URL}
git init -q vendor/lib && git -C vendor/lib remote add origin {URL}
echo vendor >> .git/info/exclude
git update-ref -m 'clone: from {URL}' refs/heads/old HEAD
GIT_REFLOG_ACTION='pull {URL}' git commit -q --allow-empty -m pulled
printf '%s\\t\\t%s\\n' $(git rev-parse HEAD) {URL} > .git/FETCH_HEAD
echo {URL} > .git/credentials && cp .git/config .git/config.bak
echo ': {URL}; touch hooked' > .git/hooks/post-commit && chmod +x .git/hooks/post-commit
"""


def test_no_credential_is_found_and_ordinary_work_runs(shell, repository, workspace):
    shell.unconfined(PLACES)
    config = (workspace / ".git/config").read_bytes()
    assert shell.run(f"grep -rsl {SECRET} .; git config -l | grep {SECRET}")[1] == ""
    assert shell.allows("git remote get-url origin") == "https://example.org/app.git\n"
    shell.allows("echo two > file && git add -A && git commit -qm next && git fetch -q . old")

    assert (workspace / "hooked").exists()
    assert (workspace / ".git/config").read_bytes() == config
    assert "branch 'old'" in (workspace / ".git/FETCH_HEAD").read_text()
    reflog = shell.unconfined("git reflog -2 --format=%gs")
    assert reflog == f"commit: next\npull {URL}: pulled\n"


def test_a_repository_outside_the_workspace_shows_none(shell, repository, workspace, tmp_path):
    shell.unconfined(f"{PLACES}\nmkdir part")
    search = f"git status -s && ! grep -rsl {SECRET} {workspace}/.git | grep ."
    shell.workspace = tmp_path / "linked"
    shell.allows(search)
    shell.workspace, shell.readable = workspace / "part", [workspace]
    shell.allows(search)


def test_seatbelt_closes_a_config_only_if_it_holds_a_credential(shell, repository, workspace, home):
    def unreadable():
        sandbox = Seatbelt(HostPaths.at(workspace, home))
        with sandbox.confine(network=False, masked=(), environment=os.environ) as confined:
            values = dict(x.removeprefix("-D").partition("=")[::2] for x in confined.prefix[3:])
        rule = '(deny file-read-data (literal (param "{}")))'.format
        return [path for name, path in values.items() if rule(name) in confined.prefix[2]]

    shell.unconfined("git remote add origin ssh://git@example.org/app.git")
    assert unreadable() == []
    shell.unconfined(f"git remote set-url origin {URL}")
    assert unreadable() == [f"{workspace}/.git/config"]
