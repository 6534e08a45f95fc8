"""Google's Gemini API. The stop reasons are those of `FinishReason` in Google's `google-genai`.

https://ai.google.dev/gemini-api/docs/thought-signatures
"""

import json
from base64 import urlsafe_b64encode

from support.models.parts import Call, Dialect, Failure, Thought, require, split_stop, sse

_STOPS = {
    "end": "STOP",
    "calls": "STOP",
    "refusal": "SAFETY",
    "length": "MAX_TOKENS",
    "window": "MAX_TOKENS",
    "malformed": "MALFORMED_FUNCTION_CALL",
}
_DEFAULT_SIGNATURE = urlsafe_b64encode(b"signed").decode()


class GenerateContent(Dialect):
    def wrong_key(self, key):
        error = {"code": 400, "status": "INVALID_ARGUMENT"}
        error |= {"message": "API key not valid. Please pass a valid API key."}
        details = [
            {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        ]
        return Failure(400, body={"error": error | {"details": details}})

    def check(self, request):
        owed, unsigned = 0, False
        for content in request["contents"]:
            parts = content["parts"]
            require(parts, "contents.parts must not be empty")
            calls = [part for part in parts if "functionCall" in part]
            owed -= sum("functionResponse" in part for part in parts)
            require(not owed, "the number of function responses must equal that of the calls")
            owed = len(calls)
            # The first call of each step needs one, in the current turn only.
            unsigned |= bool(calls) and not calls[0].get("thoughtSignature")
            if content["role"] == "user" and any("text" in part for part in parts):
                unsigned = False
        require(not unsigned, "Function call is missing a thought_signature in functionCall parts.")

    def stream(self, request, parts):
        def chunk(part, **more):
            candidate = {"content": {"role": "model", "parts": [part]}, **more}
            usage = {"promptTokenCount": 11, "candidatesTokenCount": 7}
            return sse({"candidates": [candidate], "modelVersion": "m", "usageMetadata": usage})

        parts, stop = split_stop(parts, _STOPS)
        signed = {"thoughtSignature": _DEFAULT_SIGNATURE}
        for part in parts:
            match part:
                case str():
                    yield chunk({"text": part})
                case Thought(_, signature):
                    signed = {"thoughtSignature": signature}
                case Call(tool, arguments):
                    function = {"name": tool, "args": json.loads(arguments)}
                    yield chunk({"functionCall": function} | signed)
                    signed = {}
                case Failure():
                    yield sse({"error": {"code": part.status, "message": part.message}})
                    return
                case _:
                    yield part
        if stop:
            yield chunk({"text": ""}, finishReason=stop)
