"""Works through the queue: asks the model, asks the host, runs the tool, and round again."""

import asyncio
import re
from collections.abc import Sequence
from typing import NoReturn

import structlog

from moothall.errors import Internal, MoothallError, Restricted, storable
from moothall.v1 import events_pb2 as ev
from moothall_hostd.agent.model import MAX_REPLY_BYTES, Model, Passing, too_long
from moothall_hostd.live import LiveRoom
from moothall_hostd.room import approvals, runs
from moothall_hostd.room.state import AGENT, Run
from moothall_hostd.tools import catalog
from moothall_hostd.tools.plan import Plan, ToolError
from moothall_hostd.tools.workspace import Workspace

MAX_TURNS = 50
MAX_CALLS_PER_TURN = 100
RETRY_SECONDS = (1.0, 2.0, 4.0)
_MAX_RETRY_SECONDS = 60.0
_PLAIN_NAME = re.compile(r"[\w-]{1,40}", re.ASCII)
_log = structlog.get_logger()


class Agent:
    def __init__(self, room: LiveRoom, model: Model, workspace: Workspace) -> None:
        self._room = room
        self._state = room.state
        self._model = model
        self._workspace = workspace

    async def run(self) -> NoReturn:
        await self._model.warm()
        while True:
            if self._room.commit(runs.start_next(self._state)):
                await self._see_through()
            else:
                await self._room.next_event(lambda event: bool(event.seq))

    async def _see_through(self) -> None:
        run = self._state.run
        assert run

        def stop_if_ended(_: Sequence[ev.Event]) -> None:
            # In the same step as an abort, so that not one more line of the run is executed.
            if self._state.run is not run:
                work.cancel()

        async with asyncio.TaskGroup() as tasks:
            work = tasks.create_task(self._work(run))
            with self._room.listening(stop_if_ended):
                await asyncio.wait([work])
        if self._state.run is run:
            error = work.result()
            outcome = ev.RUN_OUTCOME_FAILED if error else ev.RUN_OUTCOME_COMPLETED
            self._room.commit(runs.finish(run, outcome, AGENT, error and self._keyless(error)))

    async def _work(self, run: Run) -> MoothallError | None:
        try:
            for _ in range(MAX_TURNS):
                message = await self._ask_model(run)
                if not message.calls:
                    return None
                for call in message.calls:
                    result = await self._use_tool(run, call)
                    result.run_id, result.call_id, result.tool = run.id, call.call_id, call.tool
                    result.output = self._without_key(result.output)
                    self._room.commit([ev.Event(actor=AGENT, tool_finished=result)])
        except MoothallError as error:
            return error
        except Exception as error:
            _log.error("a run failed", cause=self._without_key(repr(error)))
            return Internal("The run failed. Prompt again; the host's terminal has the cause.")
        return Restricted(f"The run reached {MAX_TURNS} turns. Prompt again to go on.")

    async def _ask_model(self, run: Run) -> ev.MessageFinished:
        message = await self._reply_with_retries(run)
        if message.ByteSize() > 2 * MAX_REPLY_BYTES or len(message.calls) > MAX_CALLS_PER_TURN:
            raise too_long()
        message.run_id, message.draft = run.id, self._room.draft_id
        fresh: set[str] = set()
        for place, call in enumerate(message.calls):
            # Some servers give no id, or the same one every time. What is stored here goes back
            # in every later request, so it must be something that any provider accepts.
            used = call.call_id in self._state.call_ids or call.call_id in fresh
            if used or not _PLAIN_NAME.fullmatch(call.call_id):
                call.call_id = f"moothall_{self._state.seq}_{place}"
            fresh.add(call.call_id)
            if not _PLAIN_NAME.fullmatch(call.tool):
                call.tool = "unknown"
        if message.text.strip() or message.calls:
            self._room.commit([ev.Event(actor=AGENT, message_finished=message)])
        return message

    async def _reply_with_retries(self, run: Run) -> ev.MessageFinished:
        waits = iter(RETRY_SECONDS)
        while True:
            try:
                return await self._model.reply(self._state.conversation, self._room.write_draft)
            except Passing as failure:
                if (wait := next(waits, None)) is None:
                    raise failure.error from None
                wait = min(max(wait, failure.retry_after or 0), _MAX_RETRY_SECONDS)
                error = self._keyless(failure.error).to_proto()
                retrying = ev.RunRetrying(run_id=run.id, error=error, wait_seconds=wait)
                self._room.commit([ev.Event(actor=AGENT, run_retrying=retrying)])
            await self._room.clock.sleep(wait)

    async def _use_tool(self, run: Run, call: ev.ToolCall) -> ev.ToolFinished:
        try:
            plan = await asyncio.to_thread(catalog.plan, call, self._workspace)
            while approvals.why_ask(run, call.tool):
                decided = await self._ask_host(call, plan)
                if decided.answer != ev.ANSWER_ALLOWED:
                    return ev.ToolFinished(outcome=ev.TOOL_OUTCOME_REFUSED, output=_no(decided))
                if plan.is_current():
                    break
                plan = await asyncio.to_thread(catalog.plan, call, self._workspace)
                plan.shown.reason = "The file has changed since the diff that you approved."
            self._room.commit(approvals.start_tool(run, call, plan.subject))
            result = await plan.run()
        except (ToolError, OSError) as error:
            problem = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            return ev.ToolFinished(outcome=ev.TOOL_OUTCOME_FAILED, output=storable(problem))
        outcome = ev.TOOL_OUTCOME_FAILED if result.failed else ev.TOOL_OUTCOME_SUCCEEDED
        return ev.ToolFinished(outcome=outcome, output=result.output, change=result.change)

    async def _ask_host(self, call: ev.ToolCall, plan: Plan) -> ev.ApprovalDecided:
        room = self._room
        room.commit(approvals.ask(self._state, room.terms, call, plan.shown, room.clock.now()))
        answered = await room.next_event(lambda event: event.HasField("approval_decided"))
        return answered.approval_decided

    def _without_key(self, text: str) -> str:
        # Local servers take any word as a key, and masking "none" or "test" would garble text.
        key = self._model.key
        return text.replace(key, "[model key]") if len(key) >= 12 else text

    def _keyless(self, error: MoothallError) -> MoothallError:
        return type(error)(self._without_key(error.message), reason=error.reason)


def _no(decided: ev.ApprovalDecided) -> str:
    if decided.answer == ev.ANSWER_LAPSED:
        return "Not run, because the host did not answer in time."
    return f"Not run, because the host refused. {decided.reason}".strip()
