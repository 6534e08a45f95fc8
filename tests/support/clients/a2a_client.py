"""The official A2A client, set up as a pass's holder would set it up."""

import itertools
from contextlib import asynccontextmanager
from functools import partial
from uuid import uuid4

import grpc
import httpx
from a2a.client import A2ACardResolver, ClientCallContext, ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as a2a

from moothall.passes import Pass
from support.rooms import PATIENCE

BINDINGS = ("JSONRPC", "HTTP+JSON", "GRPC")
WAYS = [(binding, version) for version in ("1.0", "0.3") for binding in BINDINGS]
# gRPC would otherwise wait up to two minutes before it tries a gateway that was away.
_REDIAL_SOON = [("grpc.max_reconnect_backoff_ms", 2000)]


def message(text="go on", *, wait=True, **fields):
    fields = {"message_id": uuid4().hex, "parts": [a2a.Part(text=text)]} | fields
    return a2a.SendMessageRequest(
        message=a2a.Message(role=a2a.ROLE_USER, **fields),
        configuration=a2a.SendMessageConfiguration(return_immediately=not wait),
    )


def artifacts(task):
    return {each.name: each.parts[0].text for each in task.artifacts}


class Agent:
    def __init__(self, streaming, plain, token):
        self._streaming, self._plain = streaming, plain
        self.token = token

    @property
    def _as_holder(self):
        return {
            "context": ClientCallContext(
                service_parameters={"authorization": f"Bearer {self.token}"}
            )
        }

    async def send(self, request):
        (answer,) = [each async for each in self._plain.send_message(request, **self._as_holder)]
        return answer.task

    def stream(self, request):
        return self._streaming.send_message(request, **self._as_holder)

    def subscribe(self, task_id):
        return self._streaming.subscribe(a2a.SubscribeToTaskRequest(id=task_id), **self._as_holder)

    def get(self, task_id, **fields):
        return self._plain.get_task(a2a.GetTaskRequest(id=task_id, **fields), **self._as_holder)

    def cancel(self, task_id):
        return self._plain.cancel_task(a2a.CancelTaskRequest(id=task_id), **self._as_holder)

    def list(self, **fields):
        return self._plain.list_tasks(a2a.ListTasksRequest(**fields), **self._as_holder)


@asynccontextmanager
async def agent_at(gateway_url, token, binding="JSONRPC", version="1.0"):
    # Plain HTTP only, and loading the system's authorities is slow.
    async with httpx.AsyncClient(timeout=PATIENCE, verify=False) as http:
        card = await A2ACardResolver(http, Pass.read(token, 0).url(gateway_url)).get_agent_card()
        offered = [each for each in card.supported_interfaces if each.protocol_version == version]
        card.ClearField("supported_interfaces")
        card.supported_interfaces.extend(offered)

        def client(streaming):
            config = ClientConfig(
                streaming=streaming,
                httpx_client=http,
                grpc_channel_factory=partial(grpc.aio.insecure_channel, options=_REDIAL_SOON),
                supported_protocol_bindings=[binding],
            )
            return ClientFactory(config).create(card)

        async with client(True) as streaming, client(False) as plain:
            yield Agent(streaming, plain, token)


async def drain(stream):
    return [each async for each in stream]


async def with_agents(room, start_gateway, **settings):
    """Gives the room a `gateway`, and `agent()`, which makes a pass and a client that holds it."""
    room.gateway = await start_gateway(room.relay, **settings)
    names = (f"bot{number}" for number in itertools.count())

    async def agent(*way, **terms):
        made = await room.host.call("pass.create", name=next(names), kind="KIND_AGENT", **terms)
        client = await room.stack.enter_async_context(agent_at(room.gateway.url, made.token, *way))
        client.pass_id = made.created.pass_id
        return client

    room.agent = agent
    return room
