"""Chooses the mechanism, and words what the host should know about the choice."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from moothall.errors import Invalid
from moothall.state.home import private_folder
from moothall_hostd.sandbox.cleanup import finish_abandoned
from moothall_hostd.sandbox.confinement import Confining, Sandbox, Unavailable, Unconfined
from moothall_hostd.sandbox.mechanisms.bubblewrap import Bubblewrap
from moothall_hostd.sandbox.mechanisms.landlock import Landlock
from moothall_hostd.sandbox.mechanisms.probe import try_out
from moothall_hostd.sandbox.mechanisms.seatbelt import Seatbelt
from moothall_hostd.workspace.host_paths import HostPaths

Mechanism = Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"]

_BY_SYSTEM: dict[str, list[type[Confining]]] = {
    "linux": [Bubblewrap, Landlock],
    "darwin": [Seatbelt],
}
_KINDS = {kind.name: kind for kind in _BY_SYSTEM.get(sys.platform, [])}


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
        fault, broken_tools = try_out(_KINDS[name], workspace, host.readable)
        if fault:
            faults.append(f"The {name} sandbox does not work here: {fault}.")
            continue
        warnings = [f"Commands fall back to the weaker {name} sandbox.", *faults] if faults else []
        warnings += finish_abandoned(host)
        if broken_tools:
            warnings.append(
                f"These fail in the {name} sandbox: {', '.join(broken_tools)}. "
                "Open the folders that they need with --sandbox-read."
            )
        sandbox = _KINDS[name](host)
        sandbox.warning = " ".join(warnings)
        return sandbox
    if mechanism != "auto":
        raise Invalid(f"{faults[0]} Fix that, or choose another.")
    return Unavailable(faults)


def probe(workspace: Path | None = None) -> dict[str, str]:
    """Each mechanism of this system, with why it does not work, or "" if it does.

    Give the workspace if there is one, so that no program in it is run.
    """
    return {name: try_out(kind, workspace)[0] for name, kind in _KINDS.items()}
