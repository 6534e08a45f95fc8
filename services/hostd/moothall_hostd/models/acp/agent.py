"""An ACP agent as the room's model. Each history has an ACP session of its own."""

import asyncio
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from moothall.clock import Clock
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models import prompts
from moothall_hostd.models.acp.kinds import Kind
from moothall_hostd.models.model import ModelRequest, OneShotRequest
from moothall_hostd.policy.agent_logins import login_files
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_file
from moothall_hostd.room.state.history import HistoryItem, Prompt
from moothall_hostd.tools.spec import ToolSpec
from moothall_hostd.workspace.host_paths import HostPaths

if TYPE_CHECKING:
    from moothall_hostd.models.acp.session import Session

PROVIDER = "agent"
MAX_IDLE_SESSIONS = 2
"""For the main thread, and as many for the others, besides those of runs that are under way."""
_RECORD = (
    "You are taking over a conversation. This is its record so far, with long results cut short."
)
_GO_ON = "The record ends here. Go on with the latest prompt in it."
_PATHS = "Your own working folder is not the project: give the tools relative paths."
# An agent may read the file that a word `@path` names. Its own folder is empty, so only a path
# that leads out of it matters, and `@decorator` is left as it is.
_MENTION = re.compile(r"(?<![!-~])@\S+")
_LEADS_OUT = re.compile(r"""@["'/~$]|\.\.""")
_log = structlog.get_logger()


@dataclass(frozen=True)
class AcpEnvironment:
    """What an agent needs of the room that it works in."""

    host: HostPaths
    folder: Path
    """An empty one, which no tool can write to."""
    clock: Clock
    redactor: Redactor
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    """One for each agent process that has not yet ended, for the room to await."""


@dataclass(eq=False)
class _OpenSession:
    """A session, and what it has been shown."""

    session: "Session"
    task: asyncio.Task[None]
    preamble: object
    is_in_copy: bool = False
    history: list[HistoryItem] = field(default_factory=list)
    run_id: str = ""
    """The run that is using it, if one is."""
    spoke: bool = False
    """The room has since stored a message of this session's."""
    is_new: bool = True
    """The room has stored no message of this session's yet."""


class AcpAgent:
    """An outside coding agent, driven over ACP, in the place of the room's model."""

    key = ""
    environment: AcpEnvironment

    def __init__(self, kind: Kind) -> None:
        self.name = f"{PROVIDER}:{kind.name}"
        self._kind = kind
        self._sessions: list[_OpenSession] = []
        """The one used last is last."""

    async def warm(self) -> None:
        await asyncio.to_thread(import_module, "moothall_hostd.models.acp.session")

    async def reply(self, request: ModelRequest) -> ev.MessageFinished:
        await self.warm()
        # Each time, since the agent renews its tokens.
        await asyncio.to_thread(
            learn_file, self.environment.redactor, login_files()[self._kind.name]
        )
        if isinstance(one_shot := request.conversation[0], OneShotRequest):
            opened = self._open(prompts.instructions_for(one_shot), (), None)
            opened.session.prompt(_plain([prompts.worded(one_shot)]))
            try:
                return await self._next_message(opened, request)
            finally:
                self._drop(opened)
        opened = self._updated(request)
        message = await self._next_message(opened, request)
        opened.spoke = bool(message.text.strip() or message.calls)
        message.new_session, opened.is_new = opened.is_new, opened.is_new and not opened.spoke
        return message

    def end_turn(self, run_id: str) -> None:
        """The run is over, so an agent that still works on it, or waits for a result, must stop."""
        for opened in [each for each in self._sessions if each.run_id == run_id]:
            opened.run_id = ""
            if opened.session.in_turn:
                self._drop(opened)

    def stop(self) -> None:
        for opened in list(self._sessions):
            self._drop(opened)

    def _updated(self, request: ModelRequest) -> _OpenSession:
        """The history's session, once it has been told what is new to it."""
        conversation, tools = request.conversation, request.tools
        items = [each for each in conversation if isinstance(each, HistoryItem)]
        notes = [prompts.worded(each) for each in conversation if not isinstance(each, HistoryItem)]
        preamble = notes, [(tool.name, tool.description, tool.schema) for tool in tools]
        # By identity, since two histories that read the same are still two.
        opened = next((each for each in self._sessions if each.history[0] is items[0]), None)
        if opened and not (opened.preamble == preamble and _continued(opened, items)):
            self._drop(opened)
            opened = None
        if opened:
            self._sessions.remove(opened)
        else:
            opened = self._open(f"{prompts.instructions_for(items[0])} {_PATHS}", tools, preamble)
            opened.session.prompt(_plain([*notes, *_first_prompt(items)]))
        # A summary gives the run's history a new first item, and so a new session.
        self.end_turn(request.run_id)
        opened.history, opened.run_id = items, request.run_id
        opened.is_in_copy = prompts.IN_A_COPY in conversation
        self._drop_oldest_idle(in_copy=opened.is_in_copy)
        self._sessions.append(opened)
        return opened

    def _drop_oldest_idle(self, *, in_copy: bool) -> None:
        """Threads are counted apart, so that guests cannot cost the host their agent's context."""
        idle = [each for each in self._sessions if not each.run_id and each.is_in_copy == in_copy]
        for opened in idle[:-MAX_IDLE_SESSIONS]:
            self._drop(opened)

    def _open(self, instructions: str, tools: Sequence[ToolSpec], preamble: object) -> _OpenSession:
        from moothall_hostd.models.acp.session import Session

        environment = self.environment
        environment.folder.mkdir(mode=0o700, exist_ok=True)
        session = Session(self._kind, environment.host, environment.clock, instructions, tools)
        task = asyncio.create_task(session.run(environment.folder))
        environment.tasks.add(task)
        task.add_done_callback(environment.tasks.discard)
        return _OpenSession(session, task, preamble)

    async def _next_message(
        self, opened: _OpenSession, request: ModelRequest
    ) -> ev.MessageFinished:
        try:
            return await opened.session.next_message(request)
        except BaseException:
            self._drop(opened)
            if opened.session.error and (said := opened.session.stderr.decode(errors="replace")):
                _log.error("the agent failed", said=self.environment.redactor.redact(said)[-2000:])
            raise

    def _drop(self, opened: _OpenSession) -> None:
        if opened in self._sessions:
            self._sessions.remove(opened)
        # One that has failed is already clearing up, which must not be cut short.
        if not opened.session.error and not opened.task.cancelling():
            opened.task.cancel()


def _continued(opened: _OpenSession, items: list[HistoryItem]) -> bool:
    """Pass on the new items, if they follow from where the session is."""
    session, news = opened.session, items[len(opened.history) :]
    if session.error or not all(map(operator.is_, opened.history, items)):
        return False
    if opened.spoke and not (news and isinstance(news.pop(0), ev.MessageFinished)):
        return False
    match news:
        case [ev.ToolFinished() as result] if session.wants_result:
            session.give_result(result)
            return True
        case [*_, Prompt()] if not session.in_turn:
            said = [x for x in news if not isinstance(x, ev.MessageFinished | ev.ToolFinished)]
            if len(said) == len(news):
                session.prompt(_plain(list(map(prompts.worded, said))))
                return True
    return False


def _first_prompt(items: list[HistoryItem]) -> list[str]:
    *earlier, last = items
    if isinstance(last, Prompt):
        record = [_RECORD, prompts.record_of(earlier), "The record ends here."] if earlier else []
        return [*record, prompts.worded(last)]
    return [_RECORD, prompts.record_of(items), _GO_ON]


def _plain(parts: list[str]) -> str:
    """It starts with words of ours, so it is never a slash command."""

    def defused(word: re.Match[str]) -> str:
        return word[0].replace("@", "(at)") if _LEADS_OUT.search(word[0]) else word[0]

    return _MENTION.sub(defused, "\n\n".join(parts))
