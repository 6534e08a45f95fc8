"""Works through one run: asks the model, carries out its calls, and round again."""

import asyncio
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import structlog

from moothall.errors import Internal, MoothallError, Restricted
from moothall.v1 import events_pb2 as ev
from moothall_hostd.live.live_room import LiveRoom
from moothall_hostd.models import prompts
from moothall_hostd.models.model import (
    MAX_REPLY_BYTES,
    OVERFLOW,
    RETRY_SECONDS,
    Instructions,
    ModelInput,
    ModelRequest,
    OneShotRequest,
    Overflow,
    RetryableError,
    too_long,
)
from moothall_hostd.models.remote_model import RemoteModel
from moothall_hostd.models.silence import DEADLINE_SECONDS, watching_silence
from moothall_hostd.models.switch import ModelSwitch
from moothall_hostd.room import budgets
from moothall_hostd.room.state.history import Summary
from moothall_hostd.room.threads import compaction, runs
from moothall_hostd.room.threads.compaction import BYTES_PER_TOKEN
from moothall_hostd.room.threads.run_context import RunContext
from moothall_hostd.room.types import AGENT
from moothall_hostd.runtime.project_instructions import read_instructions
from moothall_hostd.runtime.spending_gate import SpendingGate
from moothall_hostd.runtime.thread_tools import ThreadTools
from moothall_hostd.runtime.tool_calls import ToolCalls

MAX_TURNS = 50
MAX_CALLS_PER_TURN = 100
MAX_CONTINUATIONS = 3
_MAX_RETRY_SECONDS = 60.0
_PLAIN_NAME = re.compile(r"[\w-]{1,40}", re.ASCII)
_log = structlog.get_logger()


@dataclass
class Runner:
    """Takes one run that has started to its end."""

    _room: LiveRoom
    _models: ModelSwitch
    _calls: ToolCalls
    _gate: SpendingGate
    _context: RunContext
    _instructions: Sequence[Instructions] = ()

    async def run(self) -> None:
        context = self._context
        if context.has_ended:
            return

        def stop_if_ended(_: Sequence[ev.Event]) -> None:
            # In the same step as an abort, so that not one more line of the run is executed.
            if context.has_ended:
                self._models.end_turn(context.run.id)
                if not work.cancelling():
                    work.cancel()

        with self._room.listening(stop_if_ended):
            async with asyncio.TaskGroup() as tasks:
                work = tasks.create_task(self._work())
            if not context.thread.id:
                await self._calls.recorder.report()
            if not context.has_ended:
                error = work.result()
                outcome = ev.RUN_OUTCOME_FAILED if error else ev.RUN_OUTCOME_COMPLETED
                self._room.commit(runs.finish(context.state, context.run, outcome, AGENT, error))

    async def _work(self) -> MoothallError | None:
        try:
            if not self._context.thread.id:
                await asyncio.to_thread(self._calls.tools.look_for_secrets)
            await self._read_instructions()
            cuts = 0
            for _ in range(MAX_TURNS):
                message = self._store(await self._next_message())
                cuts = cuts + 1 if message.cut_short else 0
                if cuts > MAX_CONTINUATIONS:
                    return Restricted(
                        f"The model's reply was cut off at its limit {cuts} times in a row. "
                        "Ask for less at a time.",
                        reason="output_limit",
                    )
                if message.cut_short == ev.CUT_CONTEXT_FULL and not await self._make_room():
                    return Overflow("The model's context is full. The host can /clear it.")
                if not (message.calls or message.cut_short):
                    return None
                # These are the model's own arguments. The stored ones are redacted.
                for call in message.calls:
                    result = await self._calls.result_of(self._context, call)
                    result.call_id, result.tool = call.call_id, call.tool
                    self._room.commit([self._context.event(result)])
        except MoothallError as error:
            return error
        except Exception as error:
            _log.error("a run failed", cause=self._room.redactor.redact(repr(error)))
            return Internal("The run failed. Prompt again; the host's terminal has the cause.")
        return Restricted(f"The run reached {MAX_TURNS} turns. Prompt again to go on.")

    async def _read_instructions(self) -> None:
        share = self._models.current.window // 8 * BYTES_PER_TOKEN
        run, tools = self._context.run, self._calls.tools
        if run.thread_id:
            thread = ThreadTools(self._calls.copies, run.thread_id)
            projects = await thread.instructions(tools, share, is_first=len(run.history.items) == 1)
            self._instructions = [prompts.IN_A_COPY, *projects]
        else:
            self._instructions = await asyncio.to_thread(
                read_instructions, tools, share, tainted=run.tainted
            )

    async def _next_message(self) -> ev.MessageFinished:
        history, window = self._context.run.history, self._models.current.window
        reply = self._room.reply_of(self._context)
        instructions = "".join(each.text for each in self._instructions)
        try:
            if compaction.is_due(history, window, instructions):
                await self._compact(window)
            return await self._reply([*self._instructions, *history.items], reply.write)
        except MoothallError as error:
            if error.reason != OVERFLOW:
                raise
            if isinstance(error, Overflow) and error.window:
                self._models.learn_window(error.window)
                await self._read_instructions()
            if reply.told():
                self._store(ev.MessageFinished(cut_short=ev.CUT_CONTEXT_FULL))
            # With nothing to summarise, a smaller window still shortens the instructions.
            if not await self._make_room() and self._models.current.window == window:
                raise
        return await self._reply([*self._instructions, *history.items], reply.write)

    async def _make_room(self) -> bool:
        """Summarise a conversation that did not fit, whatever the window was thought to be."""
        size = compaction.estimate(self._context.run.history.items)
        return await self._compact(min(self._models.current.window, size))

    async def _compact(self, window: int) -> bool:
        conversation = self._context.run.history.items
        if not (turns := compaction.items_to_replace(conversation, window)):
            return False
        room_for = max(window * BYTES_PER_TOKEN, 8000)
        request = prompts.summary_request(conversation[:turns], room_for // 2)
        reply = await self._reply([request], lambda _text: None)
        if reply.cut_short or not reply.text.strip():
            raise Internal(
                "The context is full, and the model gave no whole summary of it. Prompt again."
            )
        summary = prompts.shortened(self._room.redactor.for_model.redact(reply.text), room_for // 8)
        usage = reply.usage if reply.HasField("usage") else None
        compacted = ev.ContextCompacted(summary=summary, turns=turns, usage=usage)
        left = compaction.estimate([Summary(summary), *conversation[turns:]])
        self._note_use(compacted, compaction.STANDING_TOKENS + left)
        self._room.commit([self._context.event(compacted)])
        return True

    async def _reply(
        self, inputs: Sequence[ModelInput], on_text: Callable[[str], None]
    ) -> ev.MessageFinished:
        """Temporary failures are retried. Each kind has a number of retries of its own."""
        failed = Counter[int]()
        while True:
            deadline = DEADLINE_SECONDS[min(failed.total(), len(DEADLINE_SECONDS) - 1)]
            try:
                async with self._gate.request(self._context):
                    return await self._request(inputs, on_text, deadline)
            except RetryableError as failure:
                if (earlier := failed[failure.retries]) == failure.retries:
                    raise failure.final_error from None
                failed[failure.retries] += 1
                wait = max(RETRY_SECONDS[earlier], failure.retry_after or 0)
                wait = min(wait, _MAX_RETRY_SECONDS)
                error = failure.error.to_proto()
                retrying = ev.RunRetrying(error=error, wait_seconds=wait)
                self._room.commit([self._context.event(retrying)])
            await self._room.clock.sleep(wait)

    async def _request(
        self, inputs: Sequence[ModelInput], on_text: Callable[[str], None], deadline: float
    ) -> ev.MessageFinished:
        def on_spent(usage: ev.Usage) -> None:
            if not self._room.ended:
                self._room.commit(budgets.count(self._context.run, usage))

        def on_silence(seconds: int) -> None:
            waiting = ev.RunWaiting(silent_seconds=seconds)
            self._room.tell([self._context.event(waiting)])

        def on_progress(text: str) -> None:
            heard()
            if text:
                on_text(text)

        model = self._models.current.model
        is_one_shot = isinstance(inputs[0], OneShotRequest)
        tools = () if is_one_shot else self._calls.specs_for(self._context)
        # The host's own agent retries by itself, and has a deadline of its own.
        deadline = deadline if isinstance(model, RemoteModel) else math.inf
        async with watching_silence(self._room.clock, deadline, on_silence) as heard:
            request = ModelRequest(inputs, tools, on_progress, on_spent, self._context.run.id)
            return await model.reply(request)

    def _store(self, message: ev.MessageFinished) -> ev.MessageFinished:
        if message.ByteSize() > 2 * MAX_REPLY_BYTES or len(message.calls) > MAX_CALLS_PER_TURN:
            raise too_long()
        reply = self._room.reply_of(self._context)
        if message.cut_short:
            message.text = reply.told()
        else:
            reply.finish()
        message.run_id, message.draft = self._context.run.id, reply.id
        as_written = self._context.event(message)
        self._make_names_safe(message)
        if self._room.redacted(self._context.event(message)) != as_written:
            message.ClearField("parts")
        tokens = message.usage.input_tokens + message.usage.output_tokens
        if not tokens:
            before = compaction.tokens_used(self._context.run.history)
            tokens = before + compaction.estimate([message])
        self._note_use(message, tokens)
        if message.text.strip() or message.calls or message.cut_short:
            self._room.commit([self._context.event(message)])
        return message

    def _make_names_safe(self, message: ev.MessageFinished) -> None:
        """What is stored goes back in every later request, so any provider must accept it."""
        state, fresh = self._context.state, set[str]()
        for place, call in enumerate(message.calls):
            # Some servers give no id, or the same one every time.
            used = call.call_id in state.call_ids or call.call_id in fresh
            if used or not self._is_plain(call.call_id):
                # A fork numbers its events anew, so a call that it copied may have this number.
                ids = (f"moothall_{number}_{place}" for number in count(state.seq))
                call.call_id = next(each for each in ids if each not in state.call_ids)
            fresh.add(call.call_id)
            if not self._is_plain(call.tool):
                call.tool = "unknown"

    def _note_use(self, body: ev.MessageFinished | ev.ContextCompacted, tokens: int) -> None:
        if self._context.run.history is self._context.thread.history:
            body.context.CopyFrom(ev.ContextUse(tokens=tokens, window=self._models.current.window))

    def _is_plain(self, name: str) -> bool:
        return bool(_PLAIN_NAME.fullmatch(self._room.redactor.for_model.redact(name)))
