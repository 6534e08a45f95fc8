"""hostd as a child process that closes its room when we go, however we go."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace

from moothall.envelope import from_json
from moothall.errors import Internal, MoothallError
from moothall.v1.error_pb2 import Error
from moothall.variables import read_variable
from moothall_terminal.flags import RoomFlags

_CLOSE_SECONDS = 15


@asynccontextmanager
async def tethered_hostd(
    flags: RoomFlags, environment: Mapping[str, str] | None = None
) -> AsyncIterator[str]:
    """Yields the room's id. The tether is hostd's standard input, which ends when we do."""
    environment = dict(environment or os.environ)
    # The token goes by the environment, which other users cannot read as they can the arguments.
    # One that came from a file is left to that file, which hostd reads again.
    if flags.relay_token and flags.relay_token != read_variable("MOOTHALL_RELAY_TOKEN"):
        environment["MOOTHALL_RELAY_TOKEN"] = flags.relay_token
    arguments = [
        f"--{name.replace('_', '-')}={value}"
        for name, value in asdict(replace(flags, relay_token=None)).items()
        if value is not None
    ]
    hostd = await asyncio.create_subprocess_exec(
        # -P keeps the workspace off the import path, where the agent could have put a module.
        *(sys.executable, "-P", "-m", "moothall_terminal", "hostd", "--json", "--tether"),
        *arguments,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=environment,
        start_new_session=True,
    )
    assert hostd.stdin
    assert hostd.stdout
    try:
        first = await hostd.stdout.readline()
        _raise_its_error(first)
        if not first:
            raise Internal("hostd stopped as it started. Its last words, if any, are above.")
        yield json.loads(first)["data"]["room"]
    finally:
        hostd.stdin.close()
        try:
            last, _ = await asyncio.wait_for(hostd.communicate(), _CLOSE_SECONDS)
        except TimeoutError:
            with suppress(ProcessLookupError):
                hostd.kill()
            await hostd.wait()
        else:
            _raise_its_error(last)


def _raise_its_error(output: bytes) -> None:
    for line in output.splitlines():
        if error := json.loads(line).get("error"):
            raise MoothallError.from_proto(from_json(Error, error))
