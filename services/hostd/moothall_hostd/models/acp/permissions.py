"""Follows the tool calls of one turn of an agent's, and answers its requests for permission.

A call to one of the room's tools goes on to the room's policy and cards. Any other is refused.
"""

import asyncio
from collections.abc import Collection
from typing import Any

from moothall.errors import Denied, Restricted

MAX_STRAY_CALLS = 10


class Permissions:
    """Allows an ACP agent's calls to the room's tools, and no others, for one turn."""

    def __init__(self, agent: str, our_tools: Collection[str]) -> None:
        self._agent, self._our_tools = agent, our_tools
        self._is_ours: dict[str, bool] = {}
        """By call id."""
        self._stop_reasons: dict[str, asyncio.Future[object]] = {}
        """By call id: how the model's reply that holds the call ended."""
        self._open: set[str] = set()
        """The ids of the calls that the agent has announced and not finished."""
        self._open_at_result: set[str] = set()

    @property
    def saw_calls(self) -> bool:
        return bool(self._is_ours)

    @property
    def has_call_before_result(self) -> bool:
        """A call is still open that the model made before it could know the latest result."""
        return bool(self._open & self._open_at_result)

    def note_result(self) -> None:
        self._open_at_result = set(self._open)

    async def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        """The response to a `session/request_permission`."""
        call = request["toolCall"]
        allow = self._names_our_tool(call)
        # Claude asks while its model is still writing, and the reply may yet end as a refusal.
        if allow and (stop_reason := self._stop_reasons.get(call.get("toolCallId"))):
            allow = await asyncio.shield(stop_reason) not in ("refusal", None)
        for option in request["options"]:
            if option["kind"] == ("allow_once" if allow else "reject_once"):
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}

    def note_call(self, update: dict[str, Any]) -> None:
        """Raises if a `tool_call` or `tool_call_update` shows that the agent must be stopped."""
        status, output = update.get("status"), update.get("content")
        if status in ("pending", "in_progress"):
            self._open.add(str(update.get("toolCallId")))
        elif status:
            self._open.discard(str(update.get("toolCallId")))
        # opencode says "in progress" even of a tool that it lacks, but then has no output.
        has_run = status == "completed" or (status == "in_progress" and output)
        if not self._names_our_tool(update) and has_run:
            raise Denied(
                f"{self._agent} ran a tool of its own, outside the room's rules, and was stopped. "
                "The host should check its version and settings.",
                reason="agent_own_tool",
            )

    def note_stream_event(self, event: object) -> None:
        """Follows the model's reply, from the Messages API events that Claude passes on."""
        match event:
            case {"content_block": {"type": "tool_use", "id": str(call_id)}}:
                self._stop_reasons[call_id] = asyncio.get_running_loop().create_future()
            case {"type": "message_delta", "delta": {"stop_reason": str(stop_reason)}}:
                self._end_reply(stop_reason)
            case {"type": "message_start"}:
                self._end_reply(None)

    def _end_reply(self, stop_reason: str | None) -> None:
        for waiting in self._stop_reasons.values():
            if not waiting.done():
                waiting.set_result(stop_reason)

    def _names_our_tool(self, call: dict[str, Any]) -> bool:
        """By its first mention: later titles, and those of a shell, are the model's to choose."""
        if (call_id := str(call.get("toolCallId"))) not in self._is_ours:
            # A title is for people to read. It counts only if the agent gives no name.
            name = str(call.get("name") or call.get("title"))
            is_plain = call.get("kind", "other") == "other"
            self._is_ours[call_id] = is_plain and name in self._our_tools
            # These never reach the loop, so its limit on turns does not count them.
            if sum(not ours for ours in self._is_ours.values()) > MAX_STRAY_CALLS:
                raise Restricted("The agent kept calling tools that it lacks. Prompt again.")
        return self._is_ours[call_id]
