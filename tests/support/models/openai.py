"""OpenAI's two APIs. Chat Completions also stands for local servers and OpenRouter.

https://community.openai.com/t/gpt-5-6-chat-completion-reasoning-effort-bug-behavior-change/1386454
https://cookbook.openai.com/examples/reasoning_function_calls
https://community.openai.com/t/responses-api-error-with-type-reasoning-provided-without-its-required-following-item/1280238
"""

import itertools

from support.models.parts import Call, Dialect, Failure, Thought, require, split_stop, sse

REASONING_MODELS = ("gpt-6.1-terra", "our-deployment")
"""The second stands for an Azure deployment of the first."""


class ChatCompletions(Dialect):
    def __init__(self):
        super().__init__()
        self._details = {}
        """The `reasoning_details` that came with each call, by the call's id."""

    def check(self, request):
        reasons = request["model"] in REASONING_MODELS and request.get("reasoning_effort") != "none"
        require(
            not (reasons and request.get("tools")),
            f"Function tools with reasoning_effort are not supported for {request['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'.",
        )
        owed = set()
        for message in request["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in owed, "a 'tool' message must answer a call")
                owed.remove(message["tool_call_id"])
                continue
            require(not owed, "'tool_calls' must be followed by a tool message for each id")
            owed = {each["id"] for each in message.get("tool_calls") or ()}
            require(owed or message.get("content") is not None, "content or tool_calls is needed")
            for issued in filter(None, map(self._details.get, owed)):
                require(message.get("reasoning_details") == issued, "reasoning_details differ")
        require(not owed, "'tool_calls' must be followed by a tool message for each id")

    def stream(self, request, parts):
        def chunk(delta, finish=None):
            choice = {"index": 0, "delta": delta, "finish_reason": finish}
            head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
            return sse(head | {"choices": [choice]})

        # As local servers do: "stop" even after calls, repeated ids, and no usage.
        names = {"end": "stop", "calls": "stop", "refusal": "content_filter", "window": "length"}
        parts, stop = split_stop(parts, names | {"malformed": "error"})
        details = []
        yield chunk({"role": "assistant", "tool_calls": []})
        for place, part in enumerate(parts):
            match part:
                case str():
                    yield chunk({"content": part})
                case Thought(text, signature):
                    head = {"format": "google-gemini-v1", "index": place}
                    said = head | {"type": "reasoning.text"}
                    signed = head | {"type": "reasoning.encrypted", "id": "e", "data": signature}
                    details += [said | {"text": text}, signed]
                    for piece in (text[:2], text[2:]):
                        pieces = [said | {"text": piece}]
                        yield chunk({"reasoning": piece, "reasoning_details": pieces})
                    yield chunk({"reasoning_details": [signed]})
                case Call(tool, arguments, call_id, index):
                    self._details.setdefault(call_id, details)
                    at = {"index": place if index is None else index}
                    start = {"name": tool, "arguments": arguments[:5]}
                    yield chunk({"tool_calls": [at | {"id": call_id, "function": start}]})
                    yield chunk({"tool_calls": [at | {"function": {"arguments": arguments[5:]}}]})
                case Failure():
                    yield sse({"error": {"message": part.message, "type": "server_error"}})
                    return
                case _:
                    yield part
        if stop:
            yield chunk({}, stop)
            yield "data: [DONE]\n\n"


class Responses(Dialect):
    def __init__(self):
        super().__init__()
        self._numbers = itertools.count(1)
        self._encrypted = {}
        self._follows = {}
        """For each item that came straight after reasoning, the id of that reasoning."""

    def check(self, request):
        owed, previous = set(), {}
        for item in [*request["input"], {}]:
            needed = self._follows.get(item.get("id"))
            lacking = "An item was provided without its required"
            require(needed in (None, previous.get("id")), f"{lacking} 'reasoning' item.")
            if previous.get("type") == "reasoning":
                require(needed, f"{lacking} following item.")
            match item.get("type"):
                case "reasoning":
                    is_intact = item.get("encrypted_content") == self._encrypted.get(item["id"], 0)
                    require(is_intact, "The encrypted content could not be verified.")
                case "function_call":
                    owed.add(item["call_id"])
                case "function_call_output":
                    require(item["call_id"] in owed, "No tool call found for function call output")
                    owed.remove(item["call_id"])
            previous = item
        require(not owed, "No tool output found for function call")

    def stream(self, request, parts):
        numbers = itertools.count()

        def event(kind, **data):
            return sse({"type": f"response.{kind}", "sequence_number": next(numbers), **data})

        names = {"end": "completed", "calls": "completed", "refusal": "content_filter"}
        limits = dict.fromkeys(("length", "window"), "max_output_tokens")
        parts, stop = split_stop(parts, names | limits)
        phase = "commentary" if any(isinstance(x, Call) for x in parts) else "final_answer"
        response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": []}
        reasoning = None
        yield event("created", response=response)
        for index, part in enumerate(parts):
            number, at = next(self._numbers), {"output_index": index}
            match part:
                case str():
                    item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
                    item |= {"status": "in_progress", "content": [], "phase": phase}
                    yield event("output_item.added", **at, item=item)
                    at |= {"item_id": item["id"], "content_index": 0, "logprobs": []}
                    yield event("output_text.delta", **at, delta=part)
                    yield event("output_text.done", **at, text=part)
                case Thought(_, signature):
                    item = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
                    yield event("output_item.added", **at, item=item)
                    if "reasoning.encrypted_content" in request.get("include", ()):
                        item["encrypted_content"] = self._encrypted[item["id"]] = signature
                    yield event("output_item.done", **at, item=item)
                case Call(tool, arguments, call_id):
                    item = {"type": "function_call", "id": f"fc_{number}", "name": tool}
                    item |= {"call_id": self.unique(call_id), "arguments": ""}
                    yield event("output_item.added", **at, item=item)
                    at |= {"item_id": item["id"]}
                    yield event("function_call_arguments.delta", **at, delta=arguments)
                case Failure():
                    error = {"code": "server_error", "message": part.message}
                    yield event("failed", response=response | {"status": "failed", "error": error})
                    return
                case _:
                    yield part
                    continue
            self._follows[item["id"]] = reasoning
            reasoning = item["id"] if item["type"] == "reasoning" else None
        if stop == "completed":
            yield event("completed", response=response | {"status": "completed"})
        elif stop:
            ending = {"status": "incomplete", "incomplete_details": {"reason": stop}}
            yield event("incomplete", response=response | ending)
