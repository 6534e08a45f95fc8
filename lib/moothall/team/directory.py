"""Calls to a directory. Nothing that it answers is believed before it is checked."""

from typing import Any

from moothall.checkpoint.schema import check_input
from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Invalid, Malformed
from moothall.team.trust import check_clock
from moothall.transport.dial import Server, post
from moothall.transport.envelope import to_json
from moothall.transport.operations import Operations
from moothall.v1 import directory_pb2

DIRECTORY = Operations(directory_pb2.DESCRIPTOR.services_by_name["DirectoryService"])


class Directory:
    """A client of a directory, which checks each request and each answer."""

    def __init__(self, url: str) -> None:
        self.server = Server("directory", url, DIRECTORY)

    async def call(self, op: str, token: str = "", /, **fields: Any) -> Any:
        """The fields are those of the request's constructor."""
        request = DIRECTORY[op].request(**fields)
        check_input(request)
        response = await post(self.server, op, to_json(request), token)
        try:
            check_input(response)
        except Invalid:
            raise Malformed(
                f"The directory's answer to {op} breaks the protocol.", reason="bad_answer"
            ) from None
        return response

    async def challenge(self, clock: Clock = SYSTEM_CLOCK) -> str:
        """A challenge for a device to sign. It also shows that the clocks agree."""
        asked = await self.call("devices.challenge")
        check_clock(asked.now.ToSeconds(), clock.now(), "this machine and the directory")
        return str(asked.challenge)
