"""Carries out a planned tool call, between snapshots and between scans for secrets."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.room.cards import approvals
from moothall_hostd.room.state.run import Run
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import HOST
from moothall_hostd.runtime.network_gate import AskingGate
from moothall_hostd.runtime.undo_recorder import UndoRecorder
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Permit, Plan, Result, StalePlan
from moothall_hostd.tools.shell import command_reach
from moothall_hostd.tools.shell.live_output import shown_after_scans
from moothall_hostd.workspace.secret_scan import SecretScan


def tools_for(run: Run, tools: ToolContext, opened: Sequence[str] = ()) -> ToolContext:
    """A tainted run, or any in a thread, sees no private file but those `opened` for it."""
    return tools.for_tainted_run(opened) if run.tainted or run.thread_id else tools


@dataclass(frozen=True)
class PlannedCall:
    """One tool call of a run, with its plan and all that it takes to carry that out."""

    room: LiveRoom
    context: RunContext
    call: ev.ToolCall
    plan: Plan
    tools: ToolContext
    """The room's or the copy's, with no private file closed."""

    def own_tools(self) -> ToolContext:
        return tools_for(self.context.run, self.tools, self.plan.action.private)

    async def execute(self, recorder: UndoRecorder) -> Result:
        """Raises `StalePlan` if the plan no longer holds, and then nothing was done."""
        action = self.plan.action
        if self.context.thread.id:
            result = await self._in_thread()
        elif action.changes_workspace and not self._is_denied():
            result = await recorder.watching(self.context, self._between_scans, self.plan)
        else:
            result = await self._run(self._show)
        if not action.starts_process:
            return result
        # The scan after it may have learned a secret that the command made and printed.
        return replace(result, output=self.tools.output_masker.redact(result.output))

    def _is_denied(self) -> bool:
        return approvals.judge(self.context, self.plan.action) is Decision.DENY

    async def _in_thread(self) -> Result:
        action, tools = self.plan.action, self.tools
        if self.context.run.tainted and action.changes_workspace and not action.stays_in_copy:
            # An MCP tool acts on the workspace itself. A scan follows one such call at a time.
            return await self._keeping_files_private(SecretScan(tools.workspace, tools.redactor))
        await self._check_disk()
        return await self._run(self._show)

    async def _check_disk(self) -> None:
        """What the file tools write counts against a thread's limit, as a command's writes do."""
        write, copy, limiter = self.plan.write, self.tools.copy, self.tools.limiter
        if write and copy and limiter:
            growth = len(write.content) - len(write.before or b"")
            await asyncio.to_thread(limiter.check_write, copy, growth)

    async def _between_scans(self) -> Result:
        """A card can wait for long, and a command can make a secret."""
        scan, run = self.tools.scan, self.context.run
        # What the host lets out of the sandbox can make secrets, as their own commands can.
        is_let_out = run.grant and run.decision.unsandboxed
        # A card keeps its promise of a sandbox, even if the host has trusted the context since.
        if not is_let_out and (run.tainted or (run.grant and run.grant.tainted)):
            return await self._keeping_files_private(scan)
        if not self.plan.action.starts_process:
            return await self._run(self._show)
        if self.context.state.options.sandbox == "always":
            await asyncio.to_thread(scan.run)
        async with shown_after_scans(self.tools, self._show) as on_output:
            return await self._run(on_output)

    async def _keeping_files_private(self, scan: SecretScan) -> Result:
        """A tainted call that edits a `.gitignore` opens no private file by that."""
        try:
            await asyncio.to_thread(scan.before_tainted_call)
            return await self._run(self._show)
        finally:
            await asyncio.shield(asyncio.to_thread(scan.after_tainted_call))

    async def _run(self, on_output: Callable[[str], None]) -> Result:
        context, call, plan = self.context, self.call, self.plan
        # The card and the snapshot both take time. A write checks once more as it replaces.
        if not plan.is_current():
            raise StalePlan
        again = context.run.started_call == call.call_id
        (event,) = self.room.commit(approvals.start_tool(context, call, plan.action, again=again))
        started = event.tool_started
        limited = context.run.author != HOST
        permit = Permit(started.sandboxed, started.network, on_output, self._gate(), limited)
        result = await plan.run(permit)
        is_confined = started.sandboxed and self.tools.sandbox.name != "none"
        if is_confined and command_reach.may_have_failed(result):
            note = await asyncio.to_thread(
                command_reach.after_a_failure, self.own_tools(), network=started.network
            )
            return replace(result, output=result.output + note)
        return result

    def _gate(self) -> AskingGate | None:
        if not (network := self.tools.network):
            return None
        command = self.plan.action.subject
        return AskingGate(network.project, self.room, self.context, self.call, command)

    def _show(self, text: str) -> None:
        run = self.context.run
        output = ev.ToolOutput(run_id=run.id, call_id=self.call.call_id, text=text)
        self.room.tell([ev.Event(tool_output=output, thread_id=run.thread_id)])
