"""hostd as a child process, which closes its room when this one ends, even by a kill."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace

from moothall.cli.prompt import Reply
from moothall.errors import Internal, MoothallError
from moothall.state.environment import read_variable
from moothall.transport.envelope import from_json
from moothall.v1.error_pb2 import Error
from moothall_hostd.flags import RoomFlags

_CLOSE_SECONDS = 15


Asking = Callable[[str, bool], Awaitable[Reply]]
"""Puts one of hostd's questions to the person. The flag says that the reply must be hidden."""


@asynccontextmanager
async def hostd_process(
    flags: RoomFlags, environment: Mapping[str, str] | None = None, *, ask: Asking | None = None
) -> AsyncIterator[str]:
    """Yields the room's id. With --tether, hostd closes the room when its standard input ends."""
    environment = dict(environment or os.environ)
    # The token goes by the environment, which other users cannot read as they can the arguments.
    # One that came from a file is left to that file, which hostd reads again.
    if flags.relay_token and flags.relay_token != read_variable("MOOTHALL_RELAY_TOKEN"):
        environment["MOOTHALL_RELAY_TOKEN"] = flags.relay_token
    hostd = await asyncio.create_subprocess_exec(
        # -P keeps the workspace off the import path, where the agent could have put a module.
        *(sys.executable, "-P", "-m", "moothall_hostd", "--json", "--tether"),
        *as_arguments(replace(flags, relay_token=None)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env=environment,
        start_new_session=True,
    )
    assert hostd.stdin
    assert hostd.stdout
    try:
        while (first := await hostd.stdout.readline()) and (asked := json.loads(first).get("ask")):
            reply = await ask(asked["question"], asked["hidden"]) if ask else Reply()
            hostd.stdin.write(json.dumps(asdict(reply)).encode() + b"\n")
        _raise_its_error(first)
        if not first:
            raise Internal("hostd stopped as it started. Its last words, if any, are above.")
        yield json.loads(first)["data"]["room"]
    finally:
        hostd.stdin.close()
        try:
            async with asyncio.timeout(_CLOSE_SECONDS):
                last, _ = await hostd.communicate()
        except TimeoutError:
            with suppress(ProcessLookupError):
                hostd.kill()
            await hostd.wait()
        else:
            _raise_its_error(last)


def as_arguments(flags: RoomFlags) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={each}"
        for name, value in asdict(flags).items()
        for each in (value if isinstance(value, list | tuple) else [value])
        if each is not None
    ]


def _raise_its_error(output: bytes) -> None:
    for line in output.splitlines():
        if error := json.loads(line).get("error"):
            raise MoothallError.from_proto(from_json(Error, error))
