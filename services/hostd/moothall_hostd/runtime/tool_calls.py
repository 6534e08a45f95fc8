"""Takes one tool call past the policy and the host, and carries it out."""

import asyncio
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import structlog

from moothall.errors import Denied, MoothallError, storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.errors import ToolError
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.policy.shell.judge import Decision
from moothall_hostd.redaction.events import redacted
from moothall_hostd.room.cards import approvals
from moothall_hostd.runtime.call_history import CallHistory
from moothall_hostd.runtime.undo_recorder import UndoRecorder
from moothall_hostd.team.conflicts import Conflicts
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.tools.plan import Permit, Plan, Result, StalePlan
from moothall_hostd.tools.registry import ToolRegistry, ToolSource
from moothall_hostd.tools.shell import command_reach
from moothall_hostd.tools.shell.live_output import shown_after_scans
from moothall_hostd.tools.spec import ToolSpec

MAX_ATTEMPTS = 5
_CANCELLED = "The host did not allow an earlier call of this turn, which cancels this one."
_log = structlog.get_logger()


class ToolCalls:
    def __init__(
        self,
        room: LiveRoom,
        toolbox: ToolContext,
        conflicts: Conflicts,
        recorder: UndoRecorder,
        others: ToolSource,
    ) -> None:
        """`others` gives the tools that come and go, as they are at that moment."""
        self._tools = ToolRegistry(others)
        self._conflicts = conflicts
        self.recorder = recorder
        self._room = room
        self._state = room.state
        self._terms = room.terms
        self._toolbox = toolbox
        self._history = CallHistory(room.state)

    def offers(self) -> list[ToolSpec]:
        return self._tools.specs()

    async def result_of(self, call: ev.ToolCall) -> ev.ToolFinished:
        """Whatever goes wrong is this call's result, unless the room itself has stopped."""
        try:
            result = await self._attempted(call)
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

    async def _attempted(self, call: ev.ToolCall) -> Result:
        """Plan the call, ask the host if need be, and carry it out. A stale plan starts over."""
        sightings, reason = self._history.sightings(), ""
        for _ in range(MAX_ATTEMPTS):
            tool = self._tools.find(call.tool)
            if not tool.read_only and self._history.has_unheard_refusal():
                raise Denied(_CANCELLED)
            self._toolbox.workspace.check_root()
            if self._state.run_is_tainted or tool.needs_secret_scan:
                await asyncio.to_thread(self._toolbox.look_for_secrets)
            toolbox = replace(self._toolbox_for(), sightings=sightings)
            plan = await asyncio.to_thread(tool.plan, call.arguments, toolbox)
            if approvals.judge(self._state, self._terms, plan.action).decision is Decision.ASK:
                await self._ask_host(call, plan, reason)
                reason = plan.action.when_stale
            with suppress(StalePlan):
                result = await self._watched(call, plan)
                if not plan.action.starts_process:
                    return result
                # The scan after it may have learned a secret that the command made and printed.
                return replace(result, output=toolbox.redactor.redact(result.output))
        raise ToolError(
            f"{plan.action.subject} keeps changing, so nothing was done. Try again later."
        )

    def _toolbox_for(self, opened: Sequence[str] = ()) -> ToolContext:
        return (
            self._toolbox.for_tainted_run(opened) if self._state.run_is_tainted else self._toolbox
        )

    async def _ask_host(self, call: ev.ToolCall, plan: Plan, reason: str) -> None:
        if self._history.has_unheard_refusal():
            raise Denied(_CANCELLED)
        room, extras = self._room, await self._extras(plan)
        extras.reason = reason

        def card() -> list[ev.Event]:
            return approvals.ask(
                self._state, self._terms, call, plan.action, extras, room.clock.now()
            )

        tainted = self._state.run_is_tainted
        extras.masked = any(redacted(x, room.redactor, tainted=tainted) != x for x in card())
        room.commit(card())
        answered = await room.next_event(lambda event: event.HasField("approval_decided"))
        decided = answered.approval_decided
        if decided.answer == ev.ANSWER_ALLOWED:
            if decided.choice == ev.CHOICE_ALWAYS and plan.action.private:
                await asyncio.to_thread(self._toolbox.scan.private_files.share, plan.action.private)
            return
        self._history.note_refusal(call)
        if decided.answer == ev.ANSWER_LAPSED:
            raise Denied("The host did not answer in time.")
        how = "blocked it in this room" if decided.choice == ev.CHOICE_BLOCK else "refused"
        raise Denied(f"The host {how}. {decided.reason}".strip())

    async def _extras(self, plan: Plan) -> ev.ApprovalRequested:
        if not plan.action.starts_process:
            path = plan.action.path
            overlaps = self._conflicts.warnings(path, self._room.clock.now()) if path else []
            return ev.ApprovalRequested(warnings=[*plan.warnings, *overlaps])
        if not approvals.situation(self._state, self._terms).sandboxed:
            return ev.ApprovalRequested(reach="It runs as the host, with no sandbox.")
        toolbox = self._toolbox_for(plan.action.private)
        extras = await asyncio.to_thread(command_reach.for_the_card, toolbox)
        extras.warnings.extend(plan.warnings)
        return extras

    async def _watched(self, call: ev.ToolCall, plan: Plan) -> Result:
        """Between two snapshots, if it can change the workspace."""
        verdict = approvals.judge(self._state, self._terms, plan.action).decision
        if not plan.action.changes_workspace or verdict is Decision.DENY:
            return await self._carry_out(call, plan)
        assert self._state.run
        return await self.recorder.watching(
            self._state.run.id, lambda: self._scanned(call, plan), plan
        )

    async def _scanned(self, call: ev.ToolCall, plan: Plan) -> Result:
        """Between two scans: a card can wait for long, and a command can make a secret."""
        scan, starts_process = self._toolbox.scan, plan.action.starts_process
        # A card keeps its promise of a sandbox, even if the host has trusted the context since.
        run = self._state.run
        assert run
        if run.tainted or (run.grant and run.grant.tainted):
            try:
                await asyncio.to_thread(scan.before_tainted_call)
                return await self._carry_out(call, plan)
            finally:
                await asyncio.shield(asyncio.to_thread(scan.after_tainted_call))
        if starts_process and self._terms.sandbox == "always":
            await asyncio.to_thread(scan.run)
        if not starts_process:
            return await self._carry_out(call, plan)
        async with shown_after_scans(self._toolbox, partial(self._show, call)) as on_output:
            return await self._carry_out(call, plan, on_output)

    def _show(self, call: ev.ToolCall, text: str) -> None:
        run_id = self._state.run.id if self._state.run else ""
        output = ev.ToolOutput(run_id=run_id, call_id=call.call_id, text=text)
        self._room.tell([ev.Event(tool_output=output)])

    async def _carry_out(
        self, call: ev.ToolCall, plan: Plan, on_output: Callable[[str], None] | None = None
    ) -> Result:
        on_output = on_output or partial(self._show, call)
        # The card and the snapshot both take time. A write checks once more as it replaces.
        if not plan.is_current():
            raise StalePlan
        assert self._state.run
        again = self._state.run.running_call == call.call_id
        starting = approvals.start_tool(self._state, self._terms, call, plan.action, again=again)
        (event,) = self._room.commit(starting)
        started = event.tool_started
        result = await plan.run(Permit(started.sandboxed, started.network, on_output))
        if result.failed and started.sandboxed and self._toolbox.sandbox.name != "none":
            toolbox = self._toolbox_for(plan.action.private)
            note = await asyncio.to_thread(
                command_reach.after_a_failure, toolbox, network=started.network
            )
            return replace(result, output=result.output + note)
        return result
