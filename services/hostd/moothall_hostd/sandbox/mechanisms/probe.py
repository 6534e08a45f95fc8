"""Finds out whether a mechanism works here, by running a command in it."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from moothall.errors import MoothallError
from moothall_hostd.sandbox.confinement import Confining
from moothall_hostd.workspace.host_paths import HostPaths, real

_SECONDS = 20
_TOOLS = {
    "git": ["--version"],
    "make": ["--version"],
    "node": ["--version"],
    "python3": ["-S", "-c", ""],
}
_SECRET = "the-trial's-secret"


@dataclass(frozen=True)
class ProbeResult:
    fault: str = ""
    """Why the mechanism cannot be used, with no full stop. Empty if it can."""
    broken_tools: tuple[str, ...] = ()
    """Programs that run outside the sandbox and fail inside it."""


def try_out(
    kind: type[Confining], workspace: Path | None, readable: Sequence[Path] = ()
) -> ProbeResult:
    """It runs in an empty folder, so that nothing in a workspace can force a weaker mechanism."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            empty, state = Path(folder, "workspace"), Path(folder, "state")
            empty.mkdir()
            state.mkdir()
            host = HostPaths.at(empty, state, readable)
            result = _run_in(kind, replace(host, stands_in_for=workspace and real(workspace)))
    except subprocess.TimeoutExpired:
        result = ProbeResult(f"it did not start within {_SECONDS} s")
    except (MoothallError, OSError) as error:
        result = ProbeResult(str(error).rstrip("."))
    if result.fault and (advice := kind.advice()):
        return ProbeResult(f"{result.fault}. {advice}")
    return result


def _run_in(kind: type[Confining], host: HostPaths) -> ProbeResult:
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
        return ProbeResult(said or f"it ended with status {done.returncode}")
    if _SECRET in done.stdout:
        return ProbeResult("it let a command read a file that it should hide")
    outside = os.environ | {"PATH": confined.environment.get("PATH", os.defpath)}
    failed = [name for name in tools if name in done.stdout.split()]
    return ProbeResult(
        "", tuple(x for x in failed if _run(tools[x], host, outside).returncode == 0)
    )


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
