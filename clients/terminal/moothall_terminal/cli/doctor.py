"""The command `moothall doctor`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DoctorFlags:
    workspace: Path | None = None
    """The project's folder. The default is the current one."""
    config: Path | None = None
    """Your rules and settings. The default is config.toml in MOOTHALL_HOME."""
    model: str | None = None
    """PROVIDER:NAME, to check that there is a key for it."""
    agent: str | None = None
    """claude or opencode, to check that it starts and can use a room's tools."""
    base_url: str | None = None
    """That model's address."""
    relay: str | None = None
    """A relay's HTTP address, to check that it would take a room."""
    relay_token: str | None = None
    """A host token, if that relay needs one. MOOTHALL_RELAY_TOKEN keeps it out of `ps`."""
    json: bool = False
    """Print a line of JSON for each check."""


_NO_FLAGS = DoctorFlags()


def doctor(*, flags: DoctorFlags = _NO_FLAGS) -> None:
    """Check that this machine can host a room. It asks nothing of a model."""
    from moothall_terminal.cli.handlers import doctor as checks

    if not checks.report(flags):
        sys.exit(1)
