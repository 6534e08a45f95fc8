"""Finds out whether a mechanism works here, by running a command in it."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from moothall.errors import Invalid, MoothallError
from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.workspace.host_paths import HostPaths, real

_SECONDS = 20
_TOOLS = {
    "git": ["--version"],
    "make": ["--version"],
    "node": ["--version"],
    "python3": ["-S", "-c", ""],
}
_SECRET = "the-probe's-secret"


def try_out(
    kind: type[Confining], workspace: Path | None, readable: Sequence[Path] = ()
) -> tuple[str, list[str]]:
    """Why the mechanism cannot be used, if it cannot, and the programs that fail only inside it.

    It runs in an empty folder, so that nothing in a workspace can force a weaker mechanism.
    """
    try:
        with tempfile.TemporaryDirectory() as folder:
            empty, state = Path(folder, "workspace"), Path(folder, "state")
            empty.mkdir()
            state.mkdir()
            host = HostPaths.at(empty, state, readable)
            return "", _run_in(kind, replace(host, stands_in_for=workspace and real(workspace)))
    except subprocess.TimeoutExpired:
        fault = f"it did not start within {_SECONDS} s"
    except (MoothallError, OSError) as error:
        fault = str(error).rstrip(".") or type(error).__name__
    return ". ".join(filter(None, [fault, kind.advice()])), []


def _run_in(kind: type[Confining], host: HostPaths) -> list[str]:
    forbidden = host.state / "secret"
    forbidden.write_text(_SECRET)
    tools = {
        name: [program, *arguments]
        for name, arguments in _TOOLS.items()
        if (program := host.program(name))
    }
    # They run side by side, and each that fails prints its name.
    jobs = [f"{shlex.join(tool)} >/dev/null 2>&1 || echo {name} &" for name, tool in tools.items()]
    script = f"{' '.join(jobs)} wait; cat {shlex.quote(str(forbidden))} 2>/dev/null; exit 0"
    with kind(host).confine(network=False, masked=(), environment=os.environ) as confined:
        done = _run([*confined.prefix, "/bin/sh", "-c", script], host, confined.environment)
    if done.returncode:
        said = " ".join(done.stderr.split()).rstrip(".")
        raise Invalid(said or f"it ended with status {done.returncode}")
    if _SECRET in done.stdout:
        raise Invalid("it let a command read a file that it should hide")
    outside = os.environ | {"PATH": confined.environment.get("PATH", os.defpath)}
    failed = [name for name in tools if name in done.stdout.split()]
    return [name for name in failed if _run(tools[name], host, outside).returncode == 0]


def _run(
    command: list[str], host: HostPaths, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=environment,
        cwd=host.workspace,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        start_new_session=True,
        timeout=_SECONDS,
    )
