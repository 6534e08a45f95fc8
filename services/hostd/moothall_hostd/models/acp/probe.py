"""For `moothall doctor`: starts an agent as a room would, and has it call a tool of ours.

The agent's model is a stand-in on loopback, so the probe needs no login and costs nothing.
"""

import asyncio
import json
import os
import tempfile
from pathlib import Path
from secrets import token_hex
from typing import Any, NoReturn

from prometheus_client import CollectorRegistry
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from moothall.address import Address
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import Internal, MoothallError, Restricted
from moothall.server.http_server import serve_http
from moothall.v1 import events_pb2 as ev
from moothall_hostd.models.acp.kinds import Kind
from moothall_hostd.models.acp.session import Session
from moothall_hostd.models.model import ModelRequest
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.redaction.sources import learn_environment
from moothall_hostd.tools.spec import ToolSpec
from moothall_hostd.workspace.host_paths import HostPaths

_PROBE_SECONDS = 60


def _never_planned(*_: object) -> NoReturn:
    raise AssertionError("The probe answers the call itself.")


_TOOL = ToolSpec("check", "Gives a word.", {"type": "object", "properties": {}}, _never_planned)


async def try_agent(kind: Kind, host: HostPaths) -> str:
    """The agent's version, if a call got here from its model and the result got back."""
    model = _StandInModel(kind.prefix + _TOOL.name)
    routes = [Route("/v1/messages", model.reply, methods=["POST"])]
    async with serve_http(Address("127.0.0.1", 0), routes, CollectorRegistry(), None) as address:
        session = Session(kind, host, SYSTEM_CLOCK, "A check.", [_TOOL], f"http://{address}")
        error = await _take_turn(session, model.word)
    if model.heard_word and not error:
        return session.version
    advice = f"Run `npm install -g {kind.package}` again, with Node.js 22 or newer"
    if not error or error.reason in ("agent_no_tools", "empty_reply"):
        raise Internal(
            f"{kind.name} {session.version} starts, but cannot use the room's tools. "
            f"{advice}, and upgrade Moothall."
        )
    if error.reason != "agent_died":
        raise error
    redactor = Redactor()
    learn_environment(redactor, os.environ)
    said = " ".join(redactor.redact(session.stderr.decode(errors="replace")).split())[-300:]
    raise Restricted(
        f"{kind.name} ended, or took over {_PROBE_SECONDS} s, and said {said!r}. {advice}."
    )


async def _take_turn(session: Session, result: str) -> MoothallError | None:
    """Prompts the agent, answers each of its calls with `result`, and ends it."""
    with tempfile.TemporaryDirectory(prefix="moothall-") as folder:
        running = asyncio.create_task(session.run(Path(folder)))
        deadline = asyncio.get_running_loop().call_later(_PROBE_SECONDS, running.cancel)
        try:
            session.prompt("Call the tool.")
            while (await session.next_message(ModelRequest([]))).calls:
                session.give_result(
                    ev.ToolFinished(outcome=ev.TOOL_OUTCOME_SUCCEEDED, output=result)
                )
        except MoothallError as error:
            return error
        finally:
            deadline.cancel()
            if not session.error:
                running.cancel()
            await asyncio.wait([running])
    return None


class _StandInModel:
    """Speaks Anthropic's Messages API. It calls the tool once, and then looks for the result."""

    def __init__(self, tool: str) -> None:
        self.word = token_hex(8)
        self.heard_word = False
        self._tool = tool

    async def reply(self, request: Request) -> Response:
        history = json.dumps((await request.json())["messages"])
        self.heard_word |= self.word in history
        block: dict[str, Any]
        if "tool_result" in history:
            block, stop_reason = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": "Done."}
        else:
            block = {"type": "tool_use", "id": "toolu_1", "name": self._tool, "input": {}}
            delta, stop_reason = {"type": "input_json_delta", "partial_json": "{}"}, "tool_use"
        usage = {"input_tokens": 0, "output_tokens": 0}
        message = {"id": token_hex(8), "role": "assistant", "model": "stand-in", "content": []}
        events: dict[str, dict[str, Any]] = {
            "message_start": {"message": message | {"type": "message", "usage": usage}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": usage},
            "message_stop": {},
        }
        stream = "".join(
            f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n"
            for name, data in events.items()
        )
        return Response(stream, media_type="text/event-stream")
