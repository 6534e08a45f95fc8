"""`moothall directory`."""

from importlib.util import find_spec

import structlog

from moothall.errors import Invalid, NotFound
from moothall.state.home import moothall_home, private_folder
from moothall_terminal.cli.flags import DirectoryFlags
from moothall_terminal.cli.services.service_process import AuditOutput, service_settings


async def directory(flags: DirectoryFlags) -> None:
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
        **service_settings(flags, flags.public_grpc),
        folder=private_folder(moothall_home(), "directory"),
        database=flags.database or "",
        team_key_secret=flags.team_key_secret,
        bootstrap_secret=bootstrap,
    )
    audit = AuditOutput()
    async with serve_directory(settings, audit.write) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await audit.until_failure()
