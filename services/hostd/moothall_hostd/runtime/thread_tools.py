"""Where a thread's tool calls act: in its copy, or in the workspace while that is the same."""

import asyncio
from dataclasses import dataclass, replace
from io import BytesIO

from moothall.errors import MoothallError
from moothall_hostd.copies.copy import Copy
from moothall_hostd.models.model import ProjectInstructions
from moothall_hostd.policy.protected import folded
from moothall_hostd.runtime.project_instructions import (
    NAME,
    instructions_from,
    read_instructions,
    read_unscanned_instructions,
    unreadable,
)
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Permit, Plan, Result
from moothall_hostd.tools.seen import Sighting
from moothall_hostd.tools.spec import ToolSpec
from moothall_hostd.workspace.git_objects import LINK

FIRST_REQUEST_SECONDS = 0.1
"""How long a new thread's first request to the model waits for the recording of its base."""


@dataclass(frozen=True)
class ThreadTools:
    """Prepares the tool calls of one thread other than the main one."""

    _copies: ThreadCopies
    _thread_id: str

    async def reads_workspace(self, tool: ToolSpec) -> bool:
        """Whether the tool only reads the project, and the thread has no copy yet."""
        if not (tool.works_on_project and tool.read_only):
            return False
        copy = self._copies.of(self._thread_id)
        await self._copies.run(copy.record_base)
        return not copy.state.is_checked_out

    async def for_call(self, tool: ToolSpec) -> ToolContext:
        """After a fresh scan, with no private file closed yet."""
        copies, copy = self._copies, self._copies.of(self._thread_id)
        if not tool.works_on_project or await self.reads_workspace(tool):
            await copies.run(copies.workspace_tools.look_for_secrets)
            return copies.workspace_tools
        # Making the copy includes a scan.
        if not await copies.check_out(self._thread_id):
            await copies.run(copies.workspace_tools.look_for_secrets)
        await copies.run(copy.bring_ignored)
        return await copies.run(copies.tools_in, copy)

    def in_copy(self, plan: Plan) -> Plan:
        """The plan, with what the copy must be told before and after it runs."""
        if plan.action.private:
            return self._lending_private_files(plan)
        is_typed = plan.write and not plan.action.always_asks
        return self._noting_typed_file(plan) if is_typed else plan

    def _noting_typed_file(self, plan: Plan) -> Plan:
        copies, copy = self._copies, self._copies.of(self._thread_id)

        async def run(permit: Permit) -> Result:
            await copies.run(copy.note_typed, plan.action.path)
            return await plan.run(permit)

        return replace(plan, run=run)

    def _lending_private_files(self, plan: Plan) -> Plan:
        """The copy holds those that the call's card opens for just as long as the call runs."""
        copies, copy = self._copies, self._copies.of(self._thread_id)

        async def run(permit: Permit) -> Result:
            try:
                await copies.run(copy.bring_ignored, plan.action.private)
                await copies.run(copy.masks, for_command=plan.action.starts_process)
                return await plan.run(permit)
            finally:
                await asyncio.shield(copies.run(copy.bring_ignored))

        return replace(plan, run=run)

    async def has_moved_on(self, sighting: Sighting | None = None) -> bool:
        """After a read of the workspace: whether it may have shown an edit of the host's.

        If so, the thread now has its copy. A sighting names the one file that was read.
        """
        changes = await self._copies.run(self._copies.of(self._thread_id).workspace_changes)
        # A disk may take other spellings for the same name.
        if sighting and (name := folded(sighting.version.name)).isascii() and "\\" not in name:
            changes = [
                x for x in changes if folded(x.path) == name or LINK in (x.before[:6], x.after[:6])
            ]
        if changes:
            await self._copies.check_out(self._thread_id)
        return bool(changes)

    async def instructions(
        self, main: ToolContext, limit: int, *, is_first: bool
    ) -> list[ProjectInstructions]:
        """The thread's AGENTS.md, once the redactor knows the secrets that it could hold."""
        copies = self._copies
        if not await copies.until_recorded(self._thread_id, FIRST_REQUEST_SECONDS) and is_first:
            # The model has read nothing yet, and its tool calls will wait for the whole scan.
            await copies.run(main.scan.learn_likely_changes)
            return await copies.run(read_unscanned_instructions, main, limit)
        try:
            return await copies.run(
                self._own_instructions, copies.of(self._thread_id), limit, is_first
            )
        except MoothallError as error:
            return unreadable(error.message)

    def _own_instructions(
        self, copy: Copy, limit: int, is_first: bool
    ) -> list[ProjectInstructions]:
        tools = self._copies.workspace_tools
        # A recording scans for secrets, and the first run follows one closely.
        copy.record_base()
        if not is_first or copy.state.is_checked_out:
            tools.look_for_secrets()
        if copy.state.is_checked_out:
            return read_instructions(self._copies.tools_in(copy), limit, tainted=True)
        if (recorded := copy.recorded_file(NAME)) is not None:
            return instructions_from(BytesIO(recorded), tools.redactor, limit)
        is_shared = NAME in tools.scan.private_files.project.read().shared
        return read_unscanned_instructions(tools, limit) if is_shared else []
