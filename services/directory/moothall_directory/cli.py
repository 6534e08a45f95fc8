"""The command `moothall directory`."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cyclopts import Parameter

from moothall.cli.app import new_app, run_app
from moothall.cli.flags import ServiceFlags


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DirectoryFlags(ServiceFlags):
    """The flags of `moothall directory`."""

    http: str = "127.0.0.1:8480"
    """HOST:PORT for POST /io, health and metrics. The default is 127.0.0.1:8480."""
    database: str | None = None
    """postgresql://USER:PASSWORD@HOST/NAME. The default is SQLite, in MOOTHALL_HOME."""
    team_key_secret: Path | None = None
    """A file of 32 characters or more, under which teams' keys are encrypted. Back it up, and give
    each replica the same. The default is made in MOOTHALL_HOME."""
    bootstrap_secret: str | None = None
    """The invite for the first account. The default is a new one at each start, in a file."""


def directory(*, flags: DirectoryFlags = DirectoryFlags()) -> None:
    """Run a directory, which holds accounts and teams, and lists their rooms."""
    from moothall.cli.service import run_service, service_settings
    from moothall.errors import Invalid, NotFound
    from moothall.state.home import moothall_home, private_folder

    if not find_spec("alembic") or (flags.database and not find_spec("psycopg")):
        raise NotFound(
            "The directory is an extra. In a clone, run `pipx install --force '.[directory]'`."
        )
    from moothall_directory.server import DirectorySettings, serve_directory

    bootstrap = (flags.bootstrap_secret or "").strip()
    if bootstrap and not 16 <= len(bootstrap) <= 256:
        raise Invalid(
            "--bootstrap-secret must be 16 to 256 characters. Try `openssl rand -hex 16`."
        )
    settings = DirectorySettings(
        **service_settings(flags),
        folder=private_folder(moothall_home(), "directory"),
        database=flags.database or "",
        team_key_secret=flags.team_key_secret,
        bootstrap_secret=bootstrap,
    )
    run_service(serve_directory, settings)


def main(*subcommand: str) -> None:
    """The `moothall` command of the directory's image."""
    run_app(new_app(directory), *subcommand)
