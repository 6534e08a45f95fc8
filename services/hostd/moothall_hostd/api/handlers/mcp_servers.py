"""The host's MCP servers. They belong to the host's machine, so the log only tells of them."""

import asyncio

from moothall.checkpoint.caller import Caller
from moothall.v1 import mcp_pb2 as rpc
from moothall_hostd.tools.mcp.entry import requested
from moothall_hostd.tools.mcp.running import Servers


class McpHandlers:
    """The `mcp.*` operations."""

    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._store = servers.store

    async def add_mcp_server(
        self, caller: Caller, request: rpc.AddMcpServerRequest
    ) -> rpc.AddMcpServerResponse:
        name = await asyncio.to_thread(self._store.add, request.name, requested(request))
        self._servers.refresh()
        added = (each for each in self._servers.listing() if each.name == name)
        return rpc.AddMcpServerResponse(server=next(added, None))

    async def import_mcp_servers(
        self, caller: Caller, request: rpc.ImportMcpServersRequest
    ) -> rpc.ImportMcpServersResponse:
        source = request.source or "The text"
        found = await asyncio.to_thread(
            self._store.import_servers, request.text, source, request.inputs
        )
        self._servers.refresh()
        added = [each for each in self._servers.listing() if each.name in found.entries]
        return rpc.ImportMcpServersResponse(
            servers=added, notes=found.notes, missing=found.missing.values()
        )

    async def list_mcp_servers(
        self, caller: Caller, request: rpc.ListMcpServersRequest
    ) -> rpc.ListMcpServersResponse:
        self._servers.refresh()
        return rpc.ListMcpServersResponse(servers=self._servers.listing())

    async def enable_mcp_server(self, caller: Caller, request: rpc.EnableMcpServerRequest) -> None:
        name = await asyncio.to_thread(self._store.switch, request.name, on=True)
        self._servers.refresh(revive=name)

    async def disable_mcp_server(
        self, caller: Caller, request: rpc.DisableMcpServerRequest
    ) -> None:
        await asyncio.to_thread(self._store.switch, request.name, on=False)
        self._servers.refresh()

    async def remove_mcp_server(self, caller: Caller, request: rpc.RemoveMcpServerRequest) -> None:
        await asyncio.to_thread(self._store.remove, request.name)
        self._servers.refresh()
