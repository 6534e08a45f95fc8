import os
import re

import pytest

from moothall.errors import Invalid
from moothall_hostd.sandbox import choose_sandbox, probe
from moothall_hostd.sandbox.kernel import Kernel
from moothall_hostd.sandbox.seatbelt import Seatbelt
from moothall_hostd.sandbox.view import Site

on_linux = pytest.mark.needs("bwrap")


@pytest.fixture
def broken_bubblewrap(user):
    (user / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (user / "bin/bwrap").chmod(0o755)


@on_linux
def test_auto_prefers_bubblewrap(workspace, home):
    assert probe() == {"bubblewrap": "", "landlock": ""}
    assert choose_sandbox("auto", workspace, home).name == "bubblewrap"


@on_linux
def test_auto_falls_back_and_a_named_mechanism_says_why_not(
    workspace, home, broken_bubblewrap, monkeypatch
):
    assert choose_sandbox("auto", workspace, home).name == "landlock"
    with pytest.raises(Invalid, match="bwrap: No permissions"):
        choose_sandbox("bubblewrap", workspace, home)

    monkeypatch.setattr(Kernel, "running", lambda: Kernel(0))
    assert choose_sandbox("auto", workspace, home).name == "none"
    assert "Linux 5.19" in probe()["landlock"]
    with pytest.raises(Invalid, match="no seatbelt sandbox on this system"):
        choose_sandbox("seatbelt", workspace, home)


def test_no_sandbox_changes_nothing_and_says_so(workspace, home):
    sandbox = choose_sandbox("none", workspace, home)
    assert "no sandbox" in sandbox.reach(network=False, masked=()).gaps[0]
    with sandbox.confine(network=False, masked=(), environment={"A": "b"}) as confined:
        assert (confined.prefix, confined.environment) == ([], {"A": "b"})


def test_the_summary_states_the_network_and_what_the_host_opened(shell, user):
    shell.readable = [user / "notes"]
    closed, opened = (shell.sandbox.reach(network=each, masked=()) for each in (False, True))
    assert "no network" in closed.summary
    assert "use the network" in opened.summary
    assert str(user / "notes") in closed.summary


def test_folders_that_cannot_be_held_are_refused(workspace, home, user):
    (workspace / "link").symlink_to(user / "notes")
    with pytest.raises(Invalid, match="it is not there"):
        choose_sandbox("auto", workspace, home, [user / "missing"])
    with pytest.raises(Invalid, match="Open its real path"):
        choose_sandbox("auto", workspace, home, [workspace / "link"])
    with pytest.raises(Invalid, match="both the workspace and MOOTHALL_HOME"):
        choose_sandbox("auto", workspace, workspace)


def test_the_oldest_landlock_holds_writes_and_names_what_it_cannot(shell_under, user):
    shell = shell_under("landlock-2")
    assert "empty your files" in shell.gaps()
    shell.stops(f"echo x >> {user}/notes/plan")


def test_seatbelts_profile_masks_after_it_grants_and_holds_no_file_name(workspace, home):
    secret = workspace / '") (allow default) ;.key'
    secret.touch()
    sandbox = Seatbelt(Site.at(workspace, home, ()))
    with sandbox.confine(network=False, masked=[secret], environment=os.environ) as confined:
        profile = confined.prefix[2]
        found = (re.fullmatch(r"-D(P\d+)=(.*)", each) for each in reversed(confined.prefix))
        names = {match[2]: match[1] for match in found if match}
    rule = '({} file-read* file-write* (subpath (param "{}")))'.format
    granted, denied = rule("allow", names[str(workspace)]), rule("deny", names[str(secret)])
    assert profile.index(granted) < profile.index(denied)
    assert "allow default" not in profile
    assert "network" not in profile


def test_seatbelts_profile_closes_the_state_freezes_hooks_and_opens_only_ip(workspace):
    (workspace / ".git/hooks").mkdir(parents=True)
    state = workspace / "state"
    state.mkdir()
    sandbox = Seatbelt(Site.at(workspace, state, ()))
    with sandbox.confine(network=True, masked=(), environment=os.environ) as confined:
        profile = confined.prefix[2]
        for match in filter(None, map(re.compile(r"-D(P\d+)=(.*)").fullmatch, confined.prefix)):
            profile = profile.replace(f'(param "{match[1]}")', match[2])
    granted = profile.index(f"(allow file-read* file-write* (subpath {workspace}))")
    for rule in (
        f"(deny file-read* file-write* (subpath {state}))",
        f"(deny file-write* (subpath {workspace}/.git/hooks))",
        f"(deny file-write* (subpath {workspace}/.git/config))",
        f"(deny file-write-unlink (literal {workspace}/.git))",
    ):
        assert profile.index(rule) > granted
    assert "(allow network-outbound (remote ip)" in profile
    assert "unix-socket" not in profile
    assert "untested" in sandbox.reach(network=True, masked=()).gaps[0]
