"""The host's ways into a room: its Unix socket, and any gRPC and HTTP ports."""

import os
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from prometheus_client import CollectorRegistry

from moothall.checkpoint.steps import Checkpoint
from moothall.client.host import TOKEN_NAME
from moothall.clock import Clock
from moothall.server.serving import MAX_SOCKET_PATH_BYTES, serve_grpc
from moothall.state.home import SOCKET_NAME
from moothall.v1 import events_pb2 as ev
from moothall_hostd.config import RoomConfig


class Listeners:
    """Serves a room's checkpoint on this machine, and says where."""

    def __init__(self, folder: Path, config: RoomConfig, clock: Clock) -> None:
        self._folder = folder
        self._config = config
        self._clock = clock
        self.described = ev.RoomReady(
            pid=os.getpid(),
            token_file=str(folder / TOKEN_NAME),
            sandbox_warning=config.sandbox.warning,
        )
        """What `room.ready` says of this process. It gains the addresses as they are bound."""

    async def start(
        self,
        stack: AsyncExitStack,
        checkpoint: Checkpoint,
        registry: CollectorRegistry,
        is_ready: Callable[[], bool],
    ) -> None:
        """Serve until the stack closes."""
        config, socket = self._config, self._socket(stack)
        serving = serve_grpc(checkpoint, config.grpc, unix=socket, tls=config.tls)
        self.described.socket = str(socket)
        self.described.grpc = str(await stack.enter_async_context(serving) or "")
        if config.http:
            # Imported here so that a room with no HTTP port does not load FastAPI.
            from moothall.checkpoint.over_http import IoRoute
            from moothall.server.http_server import serve_http

            routes = [IoRoute(checkpoint)] if config.may_carry_token(config.http) else []
            http = serve_http(config.http, routes, registry, config.tls, is_ready, self._clock)
            self.described.http = str(await stack.enter_async_context(http))

    def _socket(self, stack: AsyncExitStack) -> Path:
        """In the room's folder, or linked from there if that path is too long for a socket."""
        known = self._folder / SOCKET_NAME
        # A hostd that was killed has left its short folder.
        with suppress(OSError):
            stale = known.readlink()
            if stale.is_socket() and stale.parent.name.startswith("moothall-"):
                stale.unlink()
                stale.parent.rmdir()
        known.unlink(missing_ok=True)
        stack.callback(known.unlink, missing_ok=True)
        if len(bytes(known)) <= MAX_SOCKET_PATH_BYTES:
            return known
        short = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="moothall-")))
        known.symlink_to(short / SOCKET_NAME)
        return short / SOCKET_NAME
