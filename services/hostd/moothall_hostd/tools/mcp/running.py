"""Keeps a room's servers in step with the stored list, and provides their tools."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from copy import deepcopy
from functools import partial
from itertools import chain, zip_longest

from moothall.clock import Clock
from moothall.errors import MoothallError
from moothall.v1 import events_pb2 as ev
from moothall.v1.mcp_pb2 import McpChanged, McpFailed, McpServer
from moothall_hostd.errors import ToolError
from moothall_hostd.policy.actions import McpCall
from moothall_hostd.redaction.finders.finder import MARK
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.room.types import HOST
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.mcp.model_text import Tool
from moothall_hostd.tools.mcp.server import Server
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.tools.plan import Permit, Plan, Result
from moothall_hostd.tools.spec import ToolSpec

# OpenAI takes 128 tools in a request, ours included.
MAX_OFFERED = 100
MAX_ARGUMENT_CHARACTERS = 100_000
OUTSIDE = "It runs outside the sandbox, with all the access that the server has."


class Servers:
    """A room's running MCP servers, and the tools that they offer to the model."""

    def __init__(self, store: ServerStore, redactor: Redactor, clock: Clock) -> None:
        """A broken file raises here, before the room opens."""
        self.store = store
        self._redactor, self._clock = redactor, clock
        self._servers: dict[str, Server] = {}
        self._tasks: dict[asyncio.Task[None], Server] = {}
        self._commit: Callable[[list[ev.Event]], object] | None = None
        """Set only while `running`. Without it, no server starts and no event is sent."""
        self.refresh()

    @asynccontextmanager
    async def running(self, commit: Callable[[list[ev.Event]], object]) -> AsyncIterator[None]:
        """It waits for no server to start, and for all of them to end."""
        self._commit = commit
        try:
            for server in self._servers.values():
                self._start(server)
            yield
        finally:
            self._commit = None
            for server in self._servers.values():
                server.stop()
            await asyncio.gather(*self._tasks)

    def refresh(self, revive: str = "") -> None:
        """Follow the file, which another room or `moothall mcp` may have changed."""
        entries = self.store.read()
        for name in dict.fromkeys([*self._servers, *entries]):
            old, entry = self._servers.get(name), entries.get(name)
            if old and old.entry == entry and not (name == revive and old.state == "down"):
                continue
            was_up = bool(old and old.state == "up")
            if old:
                self._servers.pop(name).stop()
            if entry:
                new = Server(name, entry, self._redactor, self._clock, self._changed)
                self._servers[name] = new
                self._start(new)
            changed = McpChanged(name=name, state=new.state if entry else "removed")
            self._tell(ev.Event(actor=HOST, only_for=[] if was_up else [HOST], mcp_changed=changed))

    def listing(self) -> list[McpServer]:
        offered = {tool.offered_as for _, tool in self._offered()}
        listed = []
        for name, server in sorted(self._servers.items()):
            shown = server.entry.shown(name, self._redactor, self.store.workspace)
            shown.state, shown.problem = server.state, server.problem
            for tool in server.tools:
                offered_as = tool.offered_as if tool.offered_as in offered else ""
                about = " ".join(tool.description.split())[:100]
                shown.tools.add(name=tool.name, offered_as=offered_as, description=about)
            listed.append(shown)
        return listed

    def specs(self) -> list[ToolSpec]:
        if not self._follows_the_file():
            return []
        return [
            ToolSpec(
                tool.offered_as,
                f"From the MCP server {server.name}, in its own words: {tool.description}",
                deepcopy(tool.schema),
                partial(self._plan, server, tool),
            )
            for server, tool in self._offered()
        ]

    def _follows_the_file(self) -> bool:
        """False while the list cannot be read, since it is then unknown what is switched on."""
        try:
            self.refresh()
        except MoothallError:
            return False
        return True

    def _offered(self) -> list[tuple[Server, Tool]]:
        """One from each server in turn, so that one server cannot crowd the others out."""
        each = [[(x, tool) for tool in x.tools] for _, x in sorted(self._servers.items())]
        return list(filter(None, chain(*zip_longest(*each))))[:MAX_OFFERED]

    def _plan(self, server: Server, tool: Tool, given: str, context: ToolContext) -> Plan:
        try:
            arguments = json.loads(given or "{}")
            # The card shows what is sent, and not what the model wrote: a key can be there twice.
            exact = json.dumps(arguments, indent=2, ensure_ascii=False, allow_nan=False)
            exact.encode()
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            raise ToolError("Nothing ran, because the arguments are not a JSON object.")
        if len(exact) > MAX_ARGUMENT_CHARACTERS:
            raise ToolError(f"Not run: the arguments pass {MAX_ARGUMENT_CHARACTERS:,} characters.")
        if mark := MARK.search(exact):
            raise ToolError(f"Not run: {mark[0]} stands for a secret, and is not its value.")
        context.look_for_secrets()

        async def run(_: Permit) -> Result:
            # A yes was for this very server, and not for another that has taken its name.
            if not self._follows_the_file() or tool.name not in (x.name for x in server.tools):
                raise ToolError(f"Not run: the MCP server {server.name} has changed or is gone.")
            result = await server.call(tool.name, arguments)
            # It may have made a secret, and returned it.
            await asyncio.to_thread(context.look_for_secrets)
            return result

        return Plan(McpCall(f"{server.name}/{tool.name}", exact), run, warnings=(OUTSIDE,))

    def _start(self, server: Server) -> None:
        async def run(earlier: list[asyncio.Task[None]]) -> None:
            # The one that it replaces may still hold a port or a file.
            await asyncio.gather(*earlier)
            await server.run(self.store)

        if server.entry.enabled and self._commit:
            earlier = [task for task, each in self._tasks.items() if each.name == server.name]
            task = asyncio.create_task(run(earlier))
            self._tasks[task] = server
            task.add_done_callback(self._tasks.pop)

    def _changed(self, server: Server) -> None:
        changed = McpChanged(name=server.name, state=server.state, tools=len(server.tools))
        self._tell(ev.Event(mcp_changed=changed))
        if server.problem:
            failed = McpFailed(name=server.name, problem=server.problem)
            self._tell(ev.Event(only_for=[HOST], mcp_failed=failed))

    def _tell(self, event: ev.Event) -> None:
        try:
            if self._commit:
                self._commit([event])
        except MoothallError:
            # The room has stopped, and says why by itself.
            self._commit = None
