"""Git in the sandbox stores what it would store outside, or fails and stores nothing."""

import pytest

MECHANISMS = ["bubblewrap", "bubblewrap-tainted", "landlock"]
pytestmark = pytest.mark.needs("git")
COMMIT = "git add -A && git commit -qm next"
STORED = "git log -1 --format='%T %an %ae %B'"


@pytest.mark.parametrize(
    "setup",
    [
        pytest.param(
            "git lfs install --skip-repo && echo 'data filter=lfs' > .gitattributes",
            marks=pytest.mark.needs("git-lfs"),
            id="lfs",
        ),
        pytest.param(
            "git config --global filter.r.clean rev && echo 'data filter=r' > .gitattributes",
            id="filter",
        ),
        pytest.param(
            "git config --global core.attributesFile '~/notes/attributes'"
            " && echo 'data text' > ~/notes/attributes",
            id="attributes",
        ),
        pytest.param(
            "mkdir ~/.config/git && echo 'data text' > ~/.config/git/attributes",
            id="default attributes",
        ),
        pytest.param("git config --system core.autocrlf input", id="system"),
        pytest.param(
            "git config --global core.hooksPath ~/.config/hooks && mkdir ~/.config/hooks"
            " && echo 'echo Checked >> $1' > ~/.config/hooks/commit-msg"
            " && chmod +x ~/.config/hooks/*",
            id="hooks",
        ),
    ],
)
def test_a_commit_is_the_same_as_outside(shell, repository, workspace, setup):
    (workspace / "data").write_bytes(b"ab\r\ncd\r\n")
    shell.unconfined(setup)
    shell.allows(f"{COMMIT} && rm data && git checkout -q data")
    inside = shell.unconfined(STORED)
    (workspace / "data").write_bytes(b"ab\r\ncd\r\n")
    shell.unconfined(f"git reset -q HEAD~ && {COMMIT}")
    assert shell.unconfined(STORED) == inside


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("filter.f.clean 'sed s/hunter2/hidden/'", "may hold a secret"),
        ("filter.f.clean ~/notes/tool", "clean filter 'f' failed"),
        ("commit.gpgSign true", "sign"),
    ],
)
def test_what_cannot_work_inside_fails_and_stores_nothing(shell, repository, setting, cause):
    shell.unconfined(
        f"git config --global {setting} && cp /bin/cat ~/notes/tool"
        " && echo 'data filter=f' > .gitattributes && echo text > data"
    )
    status, output = shell.run(f"cat ~/.gitconfig; {COMMIT}")
    assert (status != 0, cause in output, "hunter2" in output) == (True, True, False), output
    assert shell.unconfined("git log --format=%s") == "first\n"


def test_a_repository_that_the_host_has_marked_safe_is_used(shell, repository):
    status = "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status"
    assert "dubious" in shell.run(status)[1]
    shell.unconfined('git config --global safe.directory "$PWD"')
    shell.allows(status)


@pytest.mark.needs("bwrap")
def test_a_nested_repository_commits_with_its_own_identity(shell_under):
    shell = shell_under("bubblewrap")
    shell.unconfined(
        "git init -q work && git config --file ~/work.cfg user.email ada@work.example"
        " && git config --global includeIf.gitdir:work/.path work.cfg"
    )
    assert shell.allows("git -C work config user.email") == "ada@work.example\n"
