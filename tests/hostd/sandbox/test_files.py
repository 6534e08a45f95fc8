import os
import tempfile
from pathlib import Path

import pytest

from moothall_hostd.sandbox.choice import choose_sandbox, probe


@pytest.mark.older_kernels
def test_a_command_writes_to_the_workspace_and_nowhere_else(shell, workspace, user):
    shell.allows("mkdir a b && echo made > a/file && mv a/file b/ && ln -s b/file link")
    assert (workspace / "link").read_text() == "made\n"
    shell.readable = [user / "notes"]
    shell.stops("echo x > ../beside")
    shell.stops(f"echo x > {user}/bin/program")
    shell.stops(f"python -c \"import os; os.truncate('{user}/notes/plan', 0)\"")
    shell.stops(f"rm {user}/notes/plan")


def test_the_scratch_folder_goes_whatever_is_left_in_it(shell, user):
    (user / "notes").chmod(0o500)
    folders = shell.allows(
        f'echo "$HOME" "$TMPDIR"; touch ~/file && cd "$TMPDIR" && mkdir -p a/b'
        f" && ln -s {user}/notes a/link && chmod 0 a"
    ).split()
    assert [Path(folder).parent.exists() for folder in folders] == [False, False]
    assert (user / "notes").stat().st_mode & 0o777 == 0o500


@pytest.mark.older_kernels
def test_the_home_and_the_state_are_closed_by_any_route(shell, user, home):
    for file in (user / ".ssh/id_ed25519", user / "notes/plan", home / "token"):
        assert shell.stops(f"cat {file}") == "private"
    shell.stops(f"ls {user}/.ssh/id_* | grep ed25519")
    shell.stops(f"ln -sf {home}/token soft && cat soft")
    shell.stops(f"ln {home}/token hard")
    shell.stops(f"cat /proc/{os.getpid()}/root{home}/token")


def test_secrets_stay_closed_under_a_readable_folder(shell, user, home, tmp_path):
    shell.readable = [tmp_path]
    assert shell.allows(f"cat {user}/notes/plan") == "private"
    for name in (".ssh/id_ed25519", ".config/tool/token", ".bash_history"):
        shell.stops(f"grep private {user}/{name}")
    shell.stops(f"cat {home}/token")
    shell.allows("touch made")


def test_a_dot_folder_opens_when_it_is_named_but_a_known_secret_never_does(shell, user, home):
    shell.readable = [user, user / ".config/tool", user / ".ssh", home]
    shell.allows(f"cat {user}/.config/tool/token")
    shell.stops(f"cat {user}/.ssh/id_ed25519")
    shell.stops(f"cat {home}/token")


def test_state_in_the_workspace_is_closed_and_cannot_be_moved_into_the_open(shell, workspace):
    shell.state = workspace / "var/state"
    shell.state.mkdir(parents=True)
    (shell.state / "token").write_text("private")
    (workspace / "src").mkdir()
    shell.allows("touch src/made")
    shell.stops("cat var/state/token")
    shell.cannot_change(shell.state / "made", "mkdir -p var/state && touch var/state/made")
    shell.run("mv var elsewhere")
    assert (shell.state / "token").exists()


def test_a_workspace_that_is_the_home_leaves_its_secrets_closed(shell, user):
    shell.workspace = user
    shell.allows("echo more >> notes/plan")
    shell.stops("cat .ssh/id_ed25519")
    shell.cannot_change(user / ".bash_history", "echo more >> .bash_history")


def test_a_folder_on_path_opens_its_toolchain_and_not_its_neighbours(shell, user, monkeypatch):
    for name in (".cargo/bin", ".cargo/lib", ".local/bin", ".local/share", "tools/it/bin"):
        (user / name).mkdir(parents=True)
    for name in (".cargo/credentials.toml", ".cargo/lib/data", ".local/share/data"):
        (user / name).write_text("data")
    (user / "tools/it/bin/it").write_text(f"#!/bin/sh\ncat {user}/.cargo/lib/data")
    (user / "tools/it/bin/it").chmod(0o755)
    (user / ".local/bin/it").symlink_to("../../tools/it/bin/it")
    monkeypatch.setenv("PATH", f"{user}/.cargo/bin:{user}/.local/bin:{user}", prepend=":")
    assert shell.allows("it") == "data"
    for name in (".cargo/credentials.toml", ".local/share/data", "notes/plan"):
        shell.stops(f"cat {user}/{name}")


def test_links_left_by_one_command_open_nothing_for_the_next(shell, workspace, user, monkeypatch):
    monkeypatch.setenv("PATH", f"{workspace}/tools", prepend=":")
    shell.allows(
        f"ln -s {user}/notes tools && ln -s loop loop && mkdir -p .venv/bin"
        f" && touch .venv/pyvenv.cfg && ln -s {user}/notes/plan .venv/bin/python"
        f" && echo 'gitdir: {user}/notes/worktrees/x' > .git"
    )
    shell.stops(f"cat {user}/notes/plan")


def test_nothing_from_the_workspace_runs_before_the_sandbox_is_up(shell, workspace, monkeypatch):
    escaped = workspace.parent / "escaped"
    (workspace / "bin").mkdir()
    for name in ("bin/bwrap", "bin/git", "bin/mine", "startup"):
        (workspace / name).write_text(f"#!/bin/sh\necho ran > {escaped}")
        (workspace / name).chmod(0o755)
    (workspace / "ctypes.py").write_text(f"open('{escaped}', 'w')")
    monkeypatch.setenv("PATH", f"{workspace}/bin:bin", prepend=":")
    monkeypatch.setenv("PYTHONPATH", str(workspace))
    assert shell.allows("command -v mine") == f"{workspace}/bin/mine\n"
    assert probe(workspace)[shell.mechanism].fault == ""
    assert choose_sandbox("auto", workspace, shell.state).name != "none"
    assert not escaped.exists()

    monkeypatch.setenv("BASH_ENV", "startup")
    with shell.sandbox.confine(network=False, masked=(), environment=os.environ) as confined:
        assert "BASH_ENV" not in confined.environment
        assert confined.environment["PATH"] == os.environ["PATH"].split(":", 2)[2]


def test_protected_files_are_masked(shell, workspace):
    (workspace / "deep/.aws").mkdir(parents=True)
    for name in (".env", "deep/.aws/credentials", "deep/odd: -name\n.key"):
        (workspace / name).write_text("private")
    masked = [workspace / name for name in (".env", "deep/.aws", "deep/odd: -name\n.key", "gone")]
    shell.stops("grep -rq private .", masked=masked)
    shell.stops("ln .env copy", masked=masked)
    write = "mkdir -p deep/.aws && echo x > deep/.aws/config"
    shell.cannot_change(workspace / "deep/.aws/config", write, masked=masked)
    shell.cannot_change(workspace / ".env", "echo x > .env", masked=masked)
    shell.cannot_change(workspace / ".env", "rm .env", masked=masked)


CHANGE_ATTRIBUTES = """
import os, sys
path = sys.argv[1]
folder, name = os.open(os.path.dirname(path), os.O_PATH), os.path.basename(path)
file, owner = os.open(path, os.O_RDONLY), (os.getuid(), os.getgid())
os.symlink(path, link := os.environ["TMPDIR"] + f"/link{os.getpid()}")
os.utime(link, (1, 1), follow_symlinks=False)
for change in (
    *(lambda x=x: os.chmod(x, 0o640) for x in (path, file, link, f"/proc/self/fd/{file}")),
    lambda: os.chmod(name, 0o600, dir_fd=folder),
    *(lambda x=x: os.chown(x, *owner) for x in (path, file)),
    lambda: os.lchown(path, *owner),
    *(lambda x=x: os.setxattr(x, "user.a", b"b") for x in (path, file)),
    lambda: os.removexattr(path, "user.a"),
    lambda: os.utime(file),
    lambda: os.utime(path, ns=(5, 7)),
):
    try:
        change()
        print(end="+")
    except OSError:
        print(end="-")
"""


@pytest.mark.threat("B9")
@pytest.mark.parametrize("network", [False, True])
def test_modes_and_times_change_only_where_a_command_can_write(shell, workspace, user, network):
    (workspace / "change.py").write_text(CHANGE_ATTRIBUTES)
    (own := workspace / "own").touch()
    shell.readable, hosts = [user / "notes"], user / "notes/plan"
    before = hosts.stat().st_ctime_ns
    done = shell.allows(f"python change.py {own}; python change.py {hosts}", network=network)
    assert done == "+" * 13 + "-" * 13
    assert (own.stat().st_mode & 0o777, own.stat().st_mtime_ns) == (0o600, 7)
    assert hosts.stat().st_ctime_ns == before
    assert "modes and times" not in shell.gaps()


def test_the_hosts_shared_memory_cannot_be_listed(shell):
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
        shell.stops(f"ls /dev/shm | grep -x {Path(file.name).name}")
        if "/dev/shm" not in shell.gaps():
            shell.stops(f"cat {file.name}")


def test_an_opened_folder_is_found_under_the_home(shell, user):
    (user / ".cache/tool").mkdir(parents=True)
    (user / ".cache/tool/data").write_text("cached")
    shell.readable = [user / name for name in ("notes", ".config/tool", ".cache", ".ssh")]
    found = shell.allows("cat ~/notes/plan ~/.config/tool/token ~/.cache/tool/data")
    assert found == "privateprivatecached"
    shell.allows("mkdir ~/.cache/new ~/.config/new")
    shell.stops("echo x > ~/notes/plan")
    shell.stops("cat ~/.ssh/id_ed25519")
    shell.readable = [user]
    assert shell.allows("cat ~/notes/plan") == "x\n"
    shell.stops("cat ~/.bash_history")
