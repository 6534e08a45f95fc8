"""Writes the answer to a teammate's question, beside any run and without changing the room."""

import asyncio
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy

from pydantic_core import from_json

from moothall.errors import Internal
from moothall.v1 import events_pb2 as ev
from moothall.v1.record_pb2 import CallRecord
from moothall_hostd.errors import ToolError
from moothall_hostd.models import prompts
from moothall_hostd.models.model import BriefingRequest, ModelRequest, OnSpent, RetryableError
from moothall_hostd.models.switch import ModelSwitch
from moothall_hostd.redaction.briefings import MAX_CHARACTERS, MAX_DONE, bounded
from moothall_hostd.room.state.history import ExternalContext, HistoryItem, Summary
from moothall_hostd.room.state.room_state import RoomState
from moothall_hostd.room.threads.compaction import BYTES_PER_TOKEN
from moothall_hostd.tools.context import ToolContext
from moothall_hostd.workspace.paths import Outside, Workspace

_VERBS = {"write": "changed", "edit": "changed", "bash": "ran", "read": "read"}
_WORD = re.compile(r"""[^\s'"`;|&<>()\[\]{}=:,*?!]+""")
_QUOTED = re.compile(r"""(?<=['"`])[^'"`\n]+(?=['"`])""")
_SHELL_WORD = re.compile(r"""(?:\\.|'[^'\n]*'|"[^"\n]*"|[^\s'"`;|&<>()\\])+""")
_SHELL_QUOTING = re.compile(r"""\\(.)|['"]""")


class BriefingWriter:
    """Has the model answer a teammate from the main thread's history, less what is private."""

    def __init__(self, state: RoomState, models: ModelSwitch, tools: ToolContext) -> None:
        self._state = state
        self._models = models
        self._tools = tools

    async def answer(self, asked: ev.BriefingRequested, on_spent: OnSpent) -> ev.BriefingFinished:
        """One consent pays for one request, so a failure is not tried again."""
        choice, thread = self._models.current, self._state.main
        # What others told this room is not its own to pass on, and a summary may retell it.
        was_told = thread.taint.given or thread.taint.has_answers
        outside = (ExternalContext, Summary) if was_told else (ExternalContext,)
        items = [item for item in thread.history.items if not isinstance(item, outside)]
        calls = list(map(copy, thread.recent_calls))
        redactor = self._tools.redactor

        paths = await asyncio.to_thread(self._closed_paths)

        def prepare() -> BriefingRequest:
            record = redactor.for_model.redact(prompts.record_of(list(_shareable(items, paths))))
            return BriefingRequest(
                prompts.shortened(record, choice.window * BYTES_PER_TOKEN // 2),
                bounded(ev.Briefing(done=_done(calls, paths)), redactor).done,
                asked.teammate.name,
                asked.question,
            )

        request = await asyncio.to_thread(prepare)
        try:
            reply = await choice.model.reply(ModelRequest([request], on_spent=on_spent))
        except RetryableError as failure:
            raise failure.final_error from None
        usage = reply.usage if reply.HasField("usage") else None
        finished = ev.BriefingFinished(request_id=asked.request_id, usage=usage)
        text = (await asyncio.to_thread(redactor.for_model.redact, reply.text)).strip()
        if reply.cut_short:
            error = Internal("The model's answer was cut off at its limit, so it was not sent.")
            finished.error.CopyFrom(error.to_proto())
        elif text := await asyncio.to_thread(paths.masked, text[: 2 * MAX_CHARACTERS]):
            finished.briefing.CopyFrom(bounded(ev.Briefing(text=text, done=request.done), redactor))
        else:
            finished.error.CopyFrom(Internal("The model gave no answer.").to_proto())
        return finished

    def _closed_paths(self) -> "_Paths":
        """A teammate learns no more of private files than a guest does. It blocks."""
        self._tools.look_for_secrets()
        try:
            return _Paths(self._tools.for_tainted_run().workspace)
        except ToolError as error:
            raise Internal(str(error)) from None


class _Paths:
    """Finds protected and private paths in text. It blocks."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._known: dict[str, bool] = {}

    def are_named_in(self, text: str) -> bool:
        unquoted = [_SHELL_QUOTING.sub(r"\1", word) for word in _SHELL_WORD.findall(text)]
        # curl and compilers take `@FILE`.
        words = [x for word in _WORD.findall(text) for x in {word, word.removeprefix("@")}]
        named = [text, *words, *unquoted, *_QUOTED.findall(text)]
        return any(map(self._is_protected, named))

    def masked(self, prose: str) -> str:
        """Only those that exist, since `event.key` is far more often code than a file."""

        def mask(found: re.Match[str]) -> str:
            path = found[0].rstrip(".")
            if self._is_protected(path) and self._exists(path):
                return "[protected path]" + found[0][len(path) :]
            return found[0]

        return _WORD.sub(mask, _QUOTED.sub(mask, prose))

    def _exists(self, path: str) -> bool:
        whole = self._workspace.root / os.path.expanduser(path)  # noqa: PTH111 (Path's can raise)
        return os.path.lexists(whole)

    def _is_protected(self, path: str) -> bool:
        if path not in self._known:
            self._known[path] = False
            try:
                self._workspace.resolve(path)
            except (Outside, OSError):
                pass
            except ToolError:
                self._known[path] = path != os.devnull
        return self._known[path]


def _shareable(items: Sequence[HistoryItem], paths: _Paths) -> Iterator[HistoryItem]:
    """Without calls that name a protected path, or answers from outside the room."""
    left_out: set[str] = set()
    for item in items:
        if isinstance(item, ev.MessageFinished):
            left_out = {x.call_id for x in item.calls if any(map(paths.are_named_in, _targets(x)))}
            calls = [call for call in item.calls if call.call_id not in left_out]
            yield ev.MessageFinished(text=item.text, calls=calls, cut_short=item.cut_short)
        elif isinstance(item, ev.ToolFinished):
            if item.call_id not in left_out and not item.source:
                yield item
        else:
            yield item


def _targets(call: ev.ToolCall) -> list[str]:
    with suppress(ValueError):
        if isinstance(given := from_json(call.arguments), dict):
            return [str(given[name]) for name in ("path", "command") if name in given]
    return [call.arguments]


def _done(calls: Sequence[CallRecord], paths: _Paths) -> list[str]:
    """The latest of each kind, oldest first."""
    by_verb: dict[str, dict[str, str]] = {verb: {} for verb in _VERBS.values()}
    for call in reversed(calls):
        verb, succeeded = _VERBS.get(call.tool), call.outcome == ev.TOOL_OUTCOME_SUCCEEDED
        if verb is None or len(by_verb[verb]) == MAX_DONE // len(by_verb):
            continue
        is_told = verb == "ran" or (succeeded and not call.subject.startswith("/"))
        if is_told and not paths.are_named_in(call.subject):
            how = "" if succeeded else " (failed)" if call.outcome else " (still running)"
            by_verb[verb].setdefault(call.subject, f"{verb}{how}: {call.subject}")
    return [line for lines in by_verb.values() for line in reversed(lines.values())]
