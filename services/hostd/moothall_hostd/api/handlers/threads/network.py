"""Lists the network names that the host has allowed, and takes them back."""

from dataclasses import dataclass

from moothall.checkpoint.caller import Caller
from moothall.errors import NotFound
from moothall.v1 import network_pb2 as rpc
from moothall_hostd.api.handlers.base import Handlers
from moothall_hostd.room.types import event_of
from moothall_hostd.sandbox.network.project_names import ProjectNames


@dataclass
class NetworkHandlers(Handlers):
    """The operations on allowed names. A card is the only way to allow one."""

    _project: ProjectNames

    async def list_network(
        self, caller: Caller, request: rpc.ListNetworkRequest
    ) -> rpc.ListNetworkResponse:
        return rpc.ListNetworkResponse(allowed=await self._allowed())

    async def revoke_network(
        self, caller: Caller, request: rpc.RevokeNetworkRequest
    ) -> rpc.RevokeNetworkResponse:
        events = self._once(caller, request, lambda _: [])
        if not events:
            wanted, known = request.name.lower(), {each.name for each in await self._allowed()}
            names = sorted(name for name in known if wanted in (name, name.rpartition(":")[0]))
            if not names:
                raise NotFound(f"{request.name!r} is not allowed. /network lists what is.")
            await self._project.remove(names)
            revoked = [event_of(rpc.NetworkRevoked(name=name), caller.id) for name in names]
            events = self._once(caller, request, lambda _: revoked)
        return rpc.RevokeNetworkResponse(names=[event.network_revoked.name for event in events])

    async def _allowed(self) -> list[rpc.NetworkAllowed]:
        project, threads = await self._project.read(), self._state.network.allowed
        return [
            *(rpc.NetworkAllowed(name=name, project=True) for name in sorted(project)),
            *(rpc.NetworkAllowed(name=name, thread_id=thread) for thread, name in sorted(threads)),
        ]
