"""A scripted model: an HTTP server that streams as OpenAI, Anthropic and Google do.

It also refuses what they refuse. The modules beside it have each one's rules.
"""

import json
from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from moothall.address import Address
from moothall.server.http_server import serve_http
from support.models.anthropic import Messages
from support.models.google import GenerateContent
from support.models.openai import ChatCompletions, Responses
from support.models.parts import Cached, Call, Comment, Failure, Pause, Refused, Stop, Thought, call

__all__ = ["Cached", "Call", "Comment", "Failure", "Pause", "Stop", "Thought", "call"]


class ScriptedModel:
    """Gives its replies in turn, and then says "done". A reply is a part or a list of parts."""

    def __init__(self, replies):
        self.replies = list(replies)
        self.scripts = {}
        """Replies for threads that run at once, by a word in the prompts of each."""
        self.requests = []
        self.headers = []
        self.refused = []
        """Why each invalid request was refused. Such a request uses up no reply."""
        self.key = None
        """If set, any other key is refused."""
        self.url = ""

    def base_url(self, provider):
        return f"{self.url}/v1" if provider == "openai" else self.url

    def told(self):
        """The contents of the tool results in the latest OpenAI request."""
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "tool"]

    def requests_with(self, word):
        return [request for request in self.requests if word in json.dumps(request)]

    def route(self, path, dialect):
        async def answer(request):
            self.requests.append(asked := await request.json())
            self.headers.append(request.headers)
            if failure := self._key_failure(request, dialect) or self._refusal(asked, dialect):
                return _error(failure, dialect)
            said = json.dumps(asked)
            replies = next((x for word, x in self.scripts.items() if word in said), self.replies)
            reply = replies.pop(0) if replies else "done"
            parts = reply if isinstance(reply, list) else [reply]
            if parts and isinstance(parts[0], Failure):
                return _error(parts[0], dialect)
            pieces = _paced(dialect.stream(asked, parts))
            return StreamingResponse(pieces, media_type="text/event-stream")

        return Route(path, answer, methods=["POST"])

    def models_route(self, path, dialect):
        async def answer(request):
            failure = self._key_failure(request, dialect)
            return _error(failure, dialect) if failure else JSONResponse({"data": []})

        return Route(path, answer)

    def _key_failure(self, request, dialect):
        names = ("x-api-key", "x-goog-api-key", "authorization")
        given = next(filter(None, map(request.headers.get, names)), "").removeprefix("Bearer ")
        return None if self.key in (None, given) else dialect.wrong_key(given)

    def _refusal(self, asked, dialect):
        try:
            dialect.check(asked)
        except Refused as refused:
            self.refused.append(str(refused))
            return Failure(400, str(refused))
        return None


def _error(failure, dialect):
    body = failure.body or dialect.error(failure.status, failure.message)
    return JSONResponse(body, failure.status)


async def _paced(pieces):
    for piece in pieces:
        if isinstance(piece, Pause):
            piece.reached.set()
            await piece.go_on.wait()
        else:
            yield ": keep-alive\n\n" if isinstance(piece, Comment) else piece


@asynccontextmanager
async def serve_model(replies=()):
    model, chat, google = ScriptedModel(replies), ChatCompletions(), GenerateContent()
    routes = [
        model.route("/v1/chat/completions", chat),
        model.route("/v1/responses", Responses()),
        model.route("/v1/messages", Messages()),
        model.route("/v1beta/models/{name}", google),
        model.models_route("/v1/models", chat),
        model.models_route("/v1beta/models", google),
    ]
    async with serve_http(Address("127.0.0.1", 0), routes, CollectorRegistry(), None) as address:
        model.url = f"http://{address}"
        yield model
