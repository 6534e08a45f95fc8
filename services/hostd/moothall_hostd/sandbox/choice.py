"""Which mechanism to use, found by running a command in it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from moothall.errors import Invalid
from moothall.home import private_folder
from moothall_hostd.sandbox.bubblewrap import Bubblewrap
from moothall_hostd.sandbox.confinement import Confining, Sandbox, Unconfined
from moothall_hostd.sandbox.landlock import Landlock
from moothall_hostd.sandbox.seatbelt import Seatbelt
from moothall_hostd.sandbox.view import Site, real

Mechanism = Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"]

_BY_SYSTEM: dict[str, list[type[Confining]]] = {
    "linux": [Bubblewrap, Landlock],
    "darwin": [Seatbelt],
}
_KINDS = {kind.name: kind for kind in _BY_SYSTEM.get(sys.platform, [])}
_TRIAL_SECONDS = 20


def choose_sandbox(
    mechanism: Mechanism, workspace: Path, state: Path, readable: Sequence[Path] = ()
) -> Sandbox:
    """`state` is Moothall's home. `readable` is what the host opens to commands for reading."""
    if mechanism == "none":
        return Unconfined()
    if mechanism != "auto" and mechanism not in _KINDS:
        known = ", ".join(["auto", *_KINDS, "none"])
        raise Invalid(f"There is no {mechanism} sandbox on this system. Choose one of: {known}.")
    site = Site.at(workspace, private_folder(state), readable)
    if mechanism == "auto":
        working = (kind(site) for kind in _KINDS.values() if not _fault(kind, workspace))
        return next(working, Unconfined())
    if fault := _fault(_KINDS[mechanism], workspace):
        raise Invalid(f"The {mechanism} sandbox does not work here: {fault}. Choose another.")
    return _KINDS[mechanism](site)


def probe(workspace: Path | None = None) -> dict[str, str]:
    """Each mechanism of this system, with why it does not work, or "" if it does.

    Give the workspace if there is one, so that no program in it is run.
    """
    return {name: _fault(kind, workspace) for name, kind in _KINDS.items()}


def _fault(kind: type[Confining], workspace: Path | None) -> str:
    # Tried in an empty folder, so that nothing in a workspace can force a weaker mechanism.
    try:
        with tempfile.TemporaryDirectory() as folder:
            site = Site.at(Path(folder), Path(folder, "state"), ())
            sandbox = kind(replace(site, stands_in_for=real(workspace) if workspace else None))
            with sandbox.confine(network=False, masked=(), environment=os.environ) as confined:
                trial = subprocess.run(
                    [*confined.prefix, "/bin/sh", "-c", ":"],
                    env=confined.environment,
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    start_new_session=True,
                    timeout=_TRIAL_SECONDS,
                )
    except subprocess.TimeoutExpired:
        return f"it did not start within {_TRIAL_SECONDS} s"
    except (Invalid, OSError) as error:
        return str(error)
    if trial.returncode == 0:
        return ""
    said = " ".join(trial.stderr.decode(errors="replace").split()).rstrip(".")
    return said or f"it ended with status {trial.returncode}"
