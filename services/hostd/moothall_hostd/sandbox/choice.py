"""Chooses the mechanism by running a command in each, and words what the host should know."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from moothall.errors import Invalid, MoothallError
from moothall.state.home import private_folder
from moothall_hostd.sandbox.cleanup import finish_abandoned
from moothall_hostd.sandbox.confinement import Confining, Sandbox, Unconfined
from moothall_hostd.sandbox.mechanisms.bubblewrap import Bubblewrap
from moothall_hostd.sandbox.mechanisms.landlock import Landlock
from moothall_hostd.sandbox.mechanisms.seatbelt import Seatbelt
from moothall_hostd.workspace.host_paths import HostPaths, real

Mechanism = Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"]

_BY_SYSTEM: dict[str, list[type[Confining]]] = {
    "linux": [Bubblewrap, Landlock],
    "darwin": [Seatbelt],
}
_KINDS = {kind.name: kind for kind in _BY_SYSTEM.get(sys.platform, [])}
_NONE_WORKS = (
    "No sandbox works on the host's machine, so commands that need one, as a guest's do, are "
    "refused."
)
_WAY_ROUND = "To run them with no sandbox, the host restarts with --sandbox-with none."

_PROBE_SECONDS = 20
_PROBED_TOOLS = {
    "git": ["--version"],
    "make": ["--version"],
    "node": ["--version"],
    "python3": ["-S", "-c", ""],
}
_NO_SUPERVISOR = (
    "In the {name} sandbox, commands cannot open {lost}, so some tests and tools will fail. That "
    "needs Linux 5.19 or newer, kernel.yama.ptrace_scope below 2, and no other program that "
    "supervises hostd by seccomp."
)
_OPEN_SOCKETS = """import _socket
for name in ("AF_INET", "AF_UNIX"):
    try:
        _socket.socket(getattr(_socket, name))
    except PermissionError:
        print(name)
"""
_SOCKETS = {"AF_UNIX": "Unix sockets", "AF_INET": "any network connection"}
_SECRET = "the-probe's-secret"


class Trial(NamedTuple):
    """What came of running a command in one mechanism."""

    fault: str
    """Why it cannot be used, or "" if it can."""
    shortcomings: Sequence[str] = ()
    """What fails only inside it, as warnings for the host."""


def choose_sandbox(
    mechanism: Mechanism, workspace: Path, state: Path, readable: Sequence[Path] = ()
) -> Sandbox:
    """`state` is Moothall's home. `readable` is what the host opens to commands for reading."""
    if mechanism == "none":
        return Unconfined()
    if mechanism != "auto" and mechanism not in _KINDS:
        known = ", ".join(["auto", *_KINDS, "none"])
        raise Invalid(f"There is no {mechanism} sandbox on this system. Choose one of: {known}.")
    host = HostPaths.at(workspace, private_folder(state), readable)
    faults = []
    for name in _KINDS if mechanism == "auto" else [mechanism]:
        fault, shortcomings = _try_out(_KINDS[name], workspace, host.readable)
        if fault:
            faults.append(f"The {name} sandbox does not work here: {fault}.")
            continue
        warnings = [f"Commands fall back to the weaker {name} sandbox.", *faults] if faults else []
        warnings += [*finish_abandoned(host), *shortcomings]
        sandbox = _KINDS[name](host)
        sandbox.warning = " ".join(warnings)
        return sandbox
    if mechanism != "auto":
        raise Invalid(f"{faults[0]} Fix that, or choose another.")
    refusing = Sandbox()
    refusing.warning = " ".join([_NONE_WORKS, *faults, _WAY_ROUND])
    return refusing


def probe(workspace: Path | None = None, readable: Sequence[Path] = ()) -> dict[str, Trial]:
    """Tries each mechanism of this system.

    Give the workspace if there is one, so that no program in it is run.
    """
    return {name: _try_out(kind, workspace, readable) for name, kind in _KINDS.items()}


def _try_out(kind: type[Confining], workspace: Path | None, readable: Sequence[Path] = ()) -> Trial:
    """It runs in an empty folder, so that nothing in a workspace can force a weaker mechanism."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            empty, state = Path(folder, "workspace"), Path(folder, "state")
            empty.mkdir()
            state.mkdir()
            host = HostPaths.at(empty, state, readable)
            host = replace(host, stands_in_for=workspace and real(workspace))
            return Trial("", _run_in(kind, host))
    except subprocess.TimeoutExpired:
        fault = f"it did not start within {_PROBE_SECONDS} s"
    except (MoothallError, OSError) as error:
        fault = str(error).rstrip(".") or type(error).__name__
    return Trial(". ".join(filter(None, [fault, kind.advice()])))


def _run_in(kind: type[Confining], host: HostPaths) -> list[str]:
    forbidden = host.state / "secret"
    forbidden.write_text(_SECRET)
    tools = {
        name: [program, *arguments]
        for name, arguments in _PROBED_TOOLS.items()
        if (program := host.program(name))
    }
    # They run side by side, and each that fails prints its name.
    jobs = [f"{shlex.join(tool)} >/dev/null 2>&1 || echo {name} &" for name, tool in tools.items()]
    python = str(real(Path(sys.executable)))
    jobs.append(f"{shlex.join([python, '-I', '-S', '-c', _OPEN_SOCKETS])} &")
    script = f"{' '.join(jobs)} wait; cat {shlex.quote(str(forbidden))} 2>/dev/null; exit 0"
    with kind(host).confine(network=False, masked=(), environment=os.environ) as confined:
        done = _run([*confined.prefix, "/bin/sh", "-c", script], host, confined.environment)
    if done.returncode:
        said = " ".join(done.stderr.split()).rstrip(".")
        raise Invalid(said or f"it ended with status {done.returncode}")
    if _SECRET in done.stdout:
        raise Invalid("it let a command read a file that it should hide")
    outside = os.environ | {"PATH": confined.environment.get("PATH", os.defpath)}
    failed, warnings = done.stdout.split(), []
    if lost := [words for family, words in _SOCKETS.items() if family in failed]:
        warnings.append(_NO_SUPERVISOR.format(name=kind.name, lost=" or ".join(lost)))
    if broken := [x for x in tools if x in failed and not _run(tools[x], host, outside).returncode]:
        warnings.append(
            f"These fail in the {kind.name} sandbox: {', '.join(broken)}. "
            "Open the folders that they need with --sandbox-read."
        )
    return warnings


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
        timeout=_PROBE_SECONDS,
    )
