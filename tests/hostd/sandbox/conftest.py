import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import pytest

from moothall_hostd.sandbox.choice import choose_sandbox
from moothall_hostd.sandbox.mechanisms import bubblewrap
from moothall_hostd.sandbox.mechanisms.kernel import Kernel
from moothall_hostd.sandbox.view import Secrecy

PYTHON = Path(sys.executable).resolve()
MECHANISMS = ["bubblewrap", "landlock"]
# Landlock 5 is Linux 6.10, which leaves Unix sockets to seccomp. 0 is no Landlock at all.
ON_OLDER_KERNELS = ["bubblewrap-0", "landlock-5"]


class Shell:
    """Runs a command as the `bash` tool does."""

    def __init__(self, mechanism, workspace, state):
        self.mechanism, self.workspace, self.state = mechanism, workspace, state
        self.readable = []
        self.copy = None
        self.tainted = False
        self._choose = cache(choose_sandbox)

    @property
    def sandbox(self):
        chosen = self._choose(self.mechanism, self.workspace, self.state, tuple(self.readable))
        return chosen.for_copy(self.copy) if self.copy else chosen

    def gaps(self, masked=()):
        return " ".join(self.sandbox.reach(network=False, masked=masked, tainted=self.tainted).gaps)

    @contextmanager
    def start(self, command, *, network=False, masked=(), proxy=None):
        options = {"network": network, "masked": masked, "proxy": proxy}
        options["secrecy"] = Secrecy(self.tainted)
        with self.sandbox.confine(environment=os.environ, **options) as inside:
            self.notes = inside.notes
            process = subprocess.Popen(
                [*inside.prefix, "bash", "-c", command],
                cwd=self.workspace,
                env=inside.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                pass_fds=inside.pass_fds,
                start_new_session=True,
            )
            with process:
                try:
                    yield process
                finally:
                    if process.returncode is None:
                        with suppress(ProcessLookupError):
                            os.killpg(process.pid, signal.SIGKILL)

    def run(self, command, **options):
        with self.start(f"echo started; {command}", **options) as process:
            output = process.communicate(timeout=60)[0]
        assert output.startswith("started\n"), output
        return process.returncode, output.removeprefix("started\n")

    def allows(self, command, **options):
        status, output = self.run(command, **options)
        assert status == 0, output
        return output

    def unconfined(self, command):
        return Shell("none", self.workspace, self.state).allows(command)

    def cannot_change(self, path, command, **options):
        """In a staging copy the command succeeds, and is told what was not kept."""
        before = path.exists() and path.read_bytes()
        status, output = self.run(command, **options)
        assert status != 0 or "were not kept" in " ".join(self.notes), output
        assert (path.exists() and path.read_bytes()) == before

    def stops(self, command, **options):
        """The command fails in the sandbox, and then succeeds without one."""
        status, output = self.run(command, **options)
        assert status != 0, output
        return self.unconfined(command)


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    """A made-up HOME, and a PATH with the system's programs and a Python."""
    folder = tmp_path / "user"
    for name in ("bin", ".ssh", ".config/tool", "notes"):
        (folder / name).mkdir(parents=True)
    for name in (".ssh/id_ed25519", ".config/tool/token", ".bash_history", "notes/plan"):
        (folder / name).write_text("private")
    (folder / ".gitconfig").write_text(
        '[user]\nname = "Ada \\"L\\" Ö"\nemail = ada@example.org\n[github]\ntoken = private\n'
    )
    (folder / "bin/python").symlink_to(PYTHON)
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", str(folder / "system.gitconfig"))
    monkeypatch.setenv("PATH", f"{folder}/bin:/usr/local/bin:/usr/bin:/bin")
    return folder


@pytest.fixture
def shell_under(workspace, home, monkeypatch):
    def make(mechanism):
        name, _, version = mechanism.partition("-")
        if not os.environ.get("CI") and sys.platform != "linux":
            pytest.skip(f"{name} needs Linux")
        if version == "without-overlays":
            monkeypatch.setattr(bubblewrap, "overlay_fault", lambda *_: "Unknown option")
        elif version.isdigit():
            older = Kernel(min(int(version), Kernel.running().version))
            monkeypatch.setattr(Kernel, "running", lambda: older)
        home.mkdir(exist_ok=True)
        (home / "token").write_text("private")
        shell = Shell(name, workspace, home)
        shell.tainted = version == "tainted"
        return shell

    return make


def pytest_generate_tests(metafunc):
    if "shell" in metafunc.fixturenames:
        older = metafunc.definition.get_closest_marker("older_kernels")
        names = getattr(metafunc.module, "MECHANISMS", MECHANISMS)
        names = names + (ON_OLDER_KERNELS if older else [])
        needs = [pytest.mark.needs("bwrap")]
        cases = [pytest.param(name, marks=needs if "bubblewrap" in name else []) for name in names]
        metafunc.parametrize("shell", cases, indirect=True)


@pytest.fixture
def shell(request, shell_under):
    return shell_under(request.param)


@pytest.fixture
def repository(shell):
    shell.unconfined("git init -q && echo one > file && git add . && git commit -qm first")


@pytest.fixture
def short_folder():
    """A Unix socket's path holds about a hundred bytes."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
