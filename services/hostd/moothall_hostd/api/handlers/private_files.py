"""Lists the workspace's private files, and shares them with tainted runs or takes that back."""

import asyncio
import posixpath

from moothall.checkpoint.caller import Caller
from moothall.errors import Conflict, Invalid, NotFound, storable
from moothall.v1 import private_file_pb2 as rpc
from moothall_hostd.errors import ToolError
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.workspace.private.files import is_within
from moothall_hostd.workspace.secret_scan import ScanResult

_MAX_LISTED = 1000


class PrivateFileHandlers:
    """The operations on private files. What they change holds for every room in the workspace."""

    def __init__(self, tools: ToolContext) -> None:
        self._tools = tools
        self._private_files = tools.scan.private_files

    async def list_private_files(
        self, caller: Caller, request: rpc.ListPrivateFilesRequest
    ) -> rpc.ListPrivateFilesResponse:
        private = (await self._scan()).private
        shared = (await asyncio.to_thread(self._private_files.project.read)).shared
        return rpc.ListPrivateFilesResponse(
            paths=map(storable, sorted(private)[:_MAX_LISTED]),
            count=len(private),
            shared=map(storable, sorted(shared)),
        )

    async def share_file(
        self, caller: Caller, request: rpc.ShareFileRequest
    ) -> rpc.ShareFileResponse:
        workspace, private = self._tools.workspace, (await self._scan()).private
        try:
            real = workspace.resolve(request.path)
        except ToolError as error:
            raise Invalid(f"{str(error).partition('. ')[0]}. It cannot be shared.") from None
        path = str(real.relative_to(workspace.root))
        shared = (await asyncio.to_thread(self._private_files.project.read)).shared
        holds_some = any(is_within(each, {path}) for each in private)
        if not (real.exists() and (holds_some or is_within(path, private | shared))):
            raise NotFound(f"{request.path} is not a private file or folder. /private lists them.")
        await asyncio.to_thread(self._private_files.share, [path])
        return rpc.ShareFileResponse(path=storable(path))

    async def unshare_file(self, caller: Caller, request: rpc.UnshareFileRequest) -> None:
        if not await asyncio.to_thread(
            self._private_files.unshare, posixpath.normpath(request.path)
        ):
            raise NotFound(f"{request.path} is not among the shared paths. /private lists them.")

    async def _scan(self) -> ScanResult:
        found = await asyncio.to_thread(self._tools.look_for_secrets)
        if found.problem:
            raise Conflict(found.problem)
        return found
