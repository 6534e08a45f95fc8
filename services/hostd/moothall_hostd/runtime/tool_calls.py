"""Takes one tool call from its plan, past the policy and the host, to its result."""

import asyncio
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import structlog

from moothall.errors import Denied, MoothallError, storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.errors import ToolError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.room.cards import approvals
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.runtime.call_approval import ask_host
from moothall_hostd.runtime.call_execution import PlannedCall, tools_for
from moothall_hostd.runtime.call_history import CallHistory
from moothall_hostd.runtime.thread_copies import ThreadCopies
from moothall_hostd.runtime.thread_tools import ThreadTools
from moothall_hostd.runtime.undo_recorder import UndoRecorder
from moothall_hostd.team.conflicts import Conflicts
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Result, StalePlan
from moothall_hostd.tools.seen import Sighting
from moothall_hostd.tools.spec import ToolSpec, find_tool

MAX_ATTEMPTS = 5
_log = structlog.get_logger()


@dataclass
class ToolCalls:
    """Gives each of the model's tool calls its result."""

    _room: LiveRoom
    tools: ToolContext
    _conflicts: Conflicts
    recorder: UndoRecorder
    copies: ThreadCopies
    specs_for: Callable[[RunContext], list[ToolSpec]]
    """Every tool that a run may call at this moment. All but the built-in ones can come and go."""
    _history: CallHistory = field(default_factory=CallHistory)

    async def result_of(self, context: RunContext, call: ev.ToolCall) -> ev.ToolFinished:
        """Whatever goes wrong is this call's result, unless the room itself has stopped."""
        try:
            if context.thread.id:
                async with self.copies.lock(context.thread.id):
                    result = await self._attempt_in_thread(context, call)
            else:
                result = await self._attempt(context, call)
        except Denied as refusal:
            output = f"Not run. {refusal.message}"
            return ev.ToolFinished(outcome=ev.TOOL_OUTCOME_REFUSED, output=output)
        except Exception as error:
            if self._room.ended:
                raise
            result = Result(self._explained(call, error), failed=True)
        if result.sighting:
            self._history.note_sighting(call, result.sighting)
        return ev.ToolFinished(
            outcome=ev.TOOL_OUTCOME_FAILED if result.failed else ev.TOOL_OUTCOME_SUCCEEDED,
            output=storable(result.output),
            change=result.change,
            source=result.source,
        )

    async def _attempt_in_thread(self, context: RunContext, call: ev.ToolCall) -> Result:
        """A thread with no copy reads the workspace, and starts over if the host has changed it."""
        thread = ThreadTools(self.copies, context.thread.id)
        if await thread.reads_workspace(find_tool(self.specs_for(context), call.tool)):
            try:
                result = await self._attempt(context, call)
            except (ToolError, OSError):
                if not await thread.has_moved_on():
                    raise
            else:
                if not await thread.has_moved_on(result.sighting):
                    return result
        return await self._attempt(context, call)

    async def _attempt(self, context: RunContext, call: ev.ToolCall) -> Result:
        """Plan the call, ask the host if need be, and carry it out. A stale plan starts over."""
        run, reason = context.run, ""
        sightings = self._history.sightings(run.history)
        for _ in range(MAX_ATTEMPTS):
            tool = find_tool(self.specs_for(context), call.tool)
            if not tool.read_only:
                self._check_not_cancelled(context)
            planned = await self._plan(context, call, tool, sightings)
            plan = planned.plan
            with suppress(StalePlan):
                if approvals.judge(context, plan.action) is Decision.ASK:
                    await self._get_approval(planned, reason)
                    reason = plan.action.when_stale
                return await planned.execute(self.recorder)
        raise ToolError(
            f"{plan.action.subject} keeps changing, so nothing was done. Try again later."
        )

    async def _plan(
        self,
        context: RunContext,
        call: ev.ToolCall,
        tool: ToolSpec,
        sightings: tuple[Sighting, ...],
    ) -> PlannedCall:
        run, tools = context.run, self.tools
        thread = ThreadTools(self.copies, run.thread_id) if run.thread_id else None
        tools.workspace.check_root()
        if thread:
            tools = await thread.for_call(tool)
        elif run.tainted or tool.needs_secret_scan:
            await asyncio.to_thread(tools.look_for_secrets)
        own_tools = replace(tools_for(run, tools), sightings=sightings)
        plan = await asyncio.to_thread(tool.plan, call.arguments, own_tools)
        if thread and tools.copy:
            plan = thread.in_copy(plan)
        return PlannedCall(self._room, context, call, plan, tools)

    async def _get_approval(self, planned: PlannedCall, reason: str) -> None:
        self._check_not_cancelled(planned.context)
        # What a thread writes stays in its copy, where it is in no teammate's way.
        conflicts = Conflicts() if planned.context.thread.id else self._conflicts
        if refusal := await ask_host(planned, reason, conflicts):
            self._history.note_refusal(planned.context, planned.call)
            raise Denied(refusal)

    def _check_not_cancelled(self, context: RunContext) -> None:
        if self._history.has_unheard_refusal(context.run):
            raise Denied(
                "The host did not allow an earlier call of this turn, which cancels this one."
            )

    def _explained(self, call: ev.ToolCall, error: Exception) -> str:
        """What to tell the model. An error that no tool raises on purpose is logged too."""
        if isinstance(error, ToolError):
            return str(error)
        if isinstance(error, MoothallError):
            return error.message
        if isinstance(error, OSError) and error.strerror:
            return f"{error.strerror}."
        trace = storable("".join(traceback.format_exception(error)))
        _log.error("a tool failed", tool=call.tool, trace=self._room.redactor.redact(trace))
        return f"The tool failed with {type(error).__name__}. The host's log has the cause."
