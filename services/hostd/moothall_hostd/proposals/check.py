"""Runs the host's check on the tree that applying a proposal would give."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

from moothall.errors import MoothallError
from moothall_hostd.copies.copy import Copy
from moothall_hostd.errors import ToolError
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.tools.plan import Permit
from moothall_hostd.tools.shell.bash import run_command
from moothall_hostd.workspace.git_objects import Change

CHECK_SECONDS = 30 * 60
_OUTPUT_CHARACTERS = 8000


async def run_check(
    threads: ThreadCopies, changes: Sequence[Change], command: str
) -> tuple[bool, str]:
    """Whether it passed, and the end of what it printed.

    It has no private file, and of the network only the project's names.
    """
    try:
        async with _temporary_copy(threads, changes) as copy:
            tools = (await threads.run(threads.tools_in, copy)).for_tainted_run()
            result = await run_command(tools, command, Permit(sandboxed=True), CHECK_SECONDS)
    except ToolError as error:
        return False, str(error)
    except MoothallError as error:
        return False, f"Not run. {error.message}"
    is_cut = len(result.output) > _OUTPUT_CHARACTERS
    return not result.failed, "[The start is cut.]\n" * is_cut + result.output[-_OUTPUT_CHARACTERS:]


@asynccontextmanager
async def _temporary_copy(threads: ThreadCopies, changes: Sequence[Change]) -> AsyncIterator[Copy]:
    stack = ExitStack()
    making = asyncio.create_task(
        threads.run(stack.enter_context, threads.copies.temporary(changes))
    )
    try:
        yield await asyncio.shield(making)
    finally:
        # Even if the check is stopped while its copy is being made, the copy must be deleted.
        await asyncio.gather(making, return_exceptions=True)
        await threads.run(stack.close)
