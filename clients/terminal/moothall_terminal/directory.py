"""`moothall directory`."""

from importlib.util import find_spec

import structlog

from moothall.errors import NotFound
from moothall.home import moothall_home, private_folder
from moothall_terminal.flags import ServiceFlags
from moothall_terminal.service_process import AuditOutput, service_settings


async def directory(flags: ServiceFlags) -> None:
    if not find_spec("alembic"):
        raise NotFound("The directory is an extra. Install Moothall as `moothall[directory]`.")
    from moothall_directory.server import DirectorySettings, serve_directory

    folder, audit = private_folder(moothall_home(), "directory"), AuditOutput()
    settings = DirectorySettings(**service_settings(flags), folder=folder)
    async with serve_directory(settings, audit.write) as service:
        structlog.get_logger().info("listening", http=str(service.http), grpc=str(service.grpc))
        await audit.until_failure()
