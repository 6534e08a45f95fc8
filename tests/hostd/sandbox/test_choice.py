import os
import re
import sys

import pytest

from moothall.errors import Denied, Invalid
from moothall_hostd.sandbox import view
from moothall_hostd.sandbox.choice import choose_sandbox, probe
from moothall_hostd.sandbox.mechanisms import bubblewrap, seccomp
from moothall_hostd.sandbox.mechanisms.kernel import Kernel
from moothall_hostd.sandbox.mechanisms.landlock import Landlock
from moothall_hostd.sandbox.mechanisms.seatbelt import Seatbelt
from moothall_hostd.workspace import host_paths
from moothall_hostd.workspace.host_paths import HostPaths

on_linux = pytest.mark.needs("bwrap")


@pytest.fixture
def broken_bubblewrap(user):
    (user / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (user / "bin/bwrap").chmod(0o755)


@on_linux
def test_auto_prefers_bubblewrap(workspace, home):
    assert probe() == {"bubblewrap": ("", []), "landlock": ("", [])}
    sandbox = choose_sandbox("auto", workspace, home)
    assert (sandbox.name, sandbox.warning) == ("bubblewrap", "")


@on_linux
def test_auto_falls_back_and_a_named_mechanism_says_why_not(
    workspace, home, broken_bubblewrap, monkeypatch
):
    assert choose_sandbox("auto", workspace, home).name == "landlock"
    with pytest.raises(Invalid, match="bwrap: No permissions"):
        choose_sandbox("bubblewrap", workspace, home)

    monkeypatch.setattr(Kernel, "running", lambda: Kernel(0))
    with pytest.raises(Denied, match=r"No permissions.*Linux 5.19.*--sandbox-with none"):
        choose_sandbox("auto", workspace, home).reach(network=False, masked=())
    assert "Linux 5.19" in probe()["landlock"].fault
    with pytest.raises(Invalid, match="no seatbelt sandbox on this system"):
        choose_sandbox("seatbelt", workspace, home)


@on_linux
@pytest.mark.parametrize("restricted", [False, True])
def test_a_fall_back_is_explained_and_names_apparmor_where_it_restricts(
    workspace, home, tmp_path, broken_bubblewrap, monkeypatch, restricted
):
    (tmp_path / "switch").write_text(f"{restricted:d}\n")
    monkeypatch.setattr(bubblewrap, "APPARMOR_SWITCH", tmp_path / "switch")
    warning = choose_sandbox("auto", workspace, home).warning
    assert re.search("weaker landlock.*bwrap: No permissions", warning)
    for text in (warning, probe()["bubblewrap"].fault):
        assert bool(re.search("AppArmor.*bwrap-userns-restrict", text)) == restricted


@on_linux
def test_a_mechanism_that_hides_nothing_fails_its_probe(monkeypatch):
    monkeypatch.setattr(Landlock, "_prefix", lambda *_: [])
    assert probe()["landlock"].fault == "it let a command read a file that it should hide"


def test_the_probe_names_a_tool_that_fails_only_in_the_sandbox(shell, user):
    for name, script in {"make": f"cat {user}/notes/plan", "node": "false"}.items():
        (user / "bin" / name).write_text(f"#!/bin/sh\n{script}")
        (user / "bin" / name).chmod(0o755)
    assert f"fail in the {shell.mechanism} sandbox: make." in shell.sandbox.warning
    shell.readable = [user / "notes"]
    assert shell.sandbox.warning == ""


@pytest.mark.parametrize("mechanism", [pytest.param("bubblewrap-0", marks=on_linux), "landlock"])
def test_the_host_is_warned_where_the_supervisor_cannot_run(shell_under, mechanism, monkeypatch):
    # The kernel refuses an empty filter, as an old one refuses a listener.
    monkeypatch.setattr(seccomp, "trapping", lambda **_: b"")
    warning = shell_under(mechanism).sandbox.warning
    assert "cannot open" in warning
    assert "Linux 5.19" in warning
    assert ("network" in warning) == (mechanism == "landlock")


@pytest.mark.parametrize("installed", [False, True])
def test_apples_stubs_are_run_only_if_the_developer_tools_are_there(
    workspace, home, user, monkeypatch, installed
):
    monkeypatch.setattr(host_paths, "_APPLE_STUBS", [f"{user}/bin/python"])
    monkeypatch.setattr(host_paths, "apple_developer_folder", lambda: user if installed else None)
    with monkeypatch.context() as on_macos:
        on_macos.setattr(sys, "platform", "darwin")
        found = HostPaths.at(workspace, home).program("python")
    assert bool(found) == installed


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
    sandbox = Seatbelt(HostPaths.at(workspace, home))
    with sandbox.confine(network=False, masked=[secret], environment=os.environ) as confined:
        profile = confined.prefix[2]
        found = (re.fullmatch(r"-D(P\d+)=(.*)", each) for each in reversed(confined.prefix))
        names = {match[2]: match[1] for match in found if match}
    rule = '({} file-read* file-write* (subpath (param "{}")))'.format
    granted, denied = rule("allow", names[str(workspace)]), rule("deny", names[str(secret)])
    assert profile.index(granted) < profile.index(denied)
    assert "allow default" not in profile
    assert "network" not in profile


def test_seatbelts_profile_has_what_apples_tools_need(workspace, home, monkeypatch):
    apple = {"/Library/Apple", "/Library/Preferences"}
    monkeypatch.setattr(view, "exists", lambda path: str(path) in apple or path.exists())
    sandbox = Seatbelt(HostPaths.at(workspace, home))
    with sandbox.confine(network=False, masked=(), environment=os.environ) as confined:
        profile, values = confined.prefix[2], dict(x.partition("=")[::2] for x in confined.prefix)
    assert '(global-name "com.apple.bsd.dirhelper")' in profile
    assert apple <= {*values.values()}

    (writable,) = re.findall(r'file-write\* \(regex #"(.*)"', profile)
    temporary = "/private/var/folders/ab/cdef/T"
    assert re.match(writable, f"{temporary}/{values['DIRHELPER_USER_DIR_SUFFIX']}/xcrun_db")
    assert not re.match(writable, f"{temporary}/xcrun_db")


def test_seatbelts_profile_closes_the_state_freezes_hooks_and_opens_only_ip(workspace):
    (workspace / ".git/hooks").mkdir(parents=True)
    state = workspace / "state"
    state.mkdir()
    sandbox = Seatbelt(HostPaths.at(workspace, state))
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
