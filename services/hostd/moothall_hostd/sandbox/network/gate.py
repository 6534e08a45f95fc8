"""Decides which names one command may connect to."""

from moothall.cancellation import forever
from moothall.errors import Denied
from moothall_hostd.policy.destination import Destination
from moothall_hostd.sandbox.network.project_names import ProjectNames


class Gate:
    """Admits the project's names and refuses the rest. A run's gate asks the host instead."""

    is_waiting = False
    """Whether the command waits for the host, and so its time should not run."""

    def __init__(self, project: ProjectNames) -> None:
        self._project = project

    async def admit(self, destination: Destination, reason: str = "", warning: str = "") -> None:
        """Raises `Denied`. The reason and the warning are for a card."""
        if str(destination) not in await self._project.read():
            raise Denied("The host has not allowed it for the project.")

    async def until_revoked(self, destination: Destination) -> None:
        await forever()
