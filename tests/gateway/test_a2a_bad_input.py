"""Each fault, in the errors of each binding."""

import json
from contextlib import aclosing

import grpc
import httpx
import pytest
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors

from moothall.checkpoint.rate_limits import Rates
from moothall.passes import Pass
from moothall.sealed.identity import RoomIdentity
from moothall.transport.envelope import MAX_ENVELOPE_BYTES
from moothall.v1.task_pb2 import KIND_AGENT
from support.clients.a2a_client import WAYS, artifacts, drain, message, with_agents
from support.rooms import refusal

SEND = {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}}


@pytest.fixture
async def room(open_room, start_gateway, clock):
    return await with_agents(await open_room(), start_gateway, clock=clock)


@pytest.fixture
async def post(room, stack):
    http = await stack.enter_async_context(httpx.AsyncClient(verify=False, timeout=30))

    def post(holder, path, body, token=None, **headers):
        token = holder.token if token is None else token
        usual = {"content-type": "application/json", "a2a-version": "1.0"}
        return http.post(
            Pass.read(holder.token, 0).url(room.gateway.url) + path,
            content=body if isinstance(body, bytes) else json.dumps(body),
            headers=usual | ({"authorization": f"Bearer {token}"} if token else {}) | headers,
        )

    return post


def rpc(method, params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


async def by_grpc(room, request, token, method="lf.a2a.v1.A2AService/SendMessage", **metadata):
    async with grpc.aio.insecure_channel(room.gateway.grpc) as channel:
        with pytest.raises(grpc.aio.AioRpcError) as raised:
            await channel.unary_unary(f"/{method}")(
                request, metadata=[("authorization", f"Bearer {token}"), *metadata.items()]
            )
    return raised.value.code(), raised.value.details()


async def test_each_fault_is_the_protocols_own_error(room):
    stranger = await room.agent()
    theirs = await stranger.send(message())
    push = message()
    push.configuration.task_push_notification_config.url = "http://127.0.0.1:1"
    for way in WAYS:
        agent = await room.agent(*way)
        done = await agent.send(message())
        picture = a2a.Part(raw=b"x", media_type="image/png")
        for attempt, error in (
            (agent.get("nothing"), errors.TaskNotFoundError),
            (agent.get(theirs.id), errors.TaskNotFoundError),
            (agent.cancel(theirs.id), errors.TaskNotFoundError),
            (drain(agent.subscribe(theirs.id)), errors.TaskNotFoundError),
            (agent.send(message(task_id=theirs.id)), errors.TaskNotFoundError),
            (agent.cancel(done.id), errors.TaskNotCancelableError),
            (drain(agent.subscribe(done.id)), errors.UnsupportedOperationError),
            (agent.send(message(task_id=done.id)), errors.UnsupportedOperationError),
            (agent.send(message(task_id=done.id, context_id="x")), errors.InvalidParamsError),
            (agent.send(message(parts=[picture])), errors.ContentTypeNotSupportedError),
            (agent.send(message("x" * 32_001)), errors.InvalidParamsError),
            (agent.send(message("x" * 200_000)), errors.InvalidParamsError),
            (drain(agent.stream(message(" "))), errors.InvalidParamsError),
            (agent.send(message(parts=[])), errors.InvalidParamsError),
            (agent.send(push), errors.PushNotificationNotSupportedError),
        ):
            with pytest.raises(errors.A2AError) as raised:
                await attempt
            assert (way, type(raised.value)) == (way, error), raised.value
    assert len(room.model.requests) == 1 + len(WAYS)


@pytest.mark.threat("B7")
async def test_a_wrong_expired_or_revoked_pass_reads_the_same(room, post):
    agent, revoked, other = [await room.agent() for _ in range(3)]
    expired = await room.agent(hours=1)
    await revoked.send(message())
    await room.host.call("pass.revoke", pass_id=revoked.pass_id)
    room.clock.advance(3600)
    altered = agent.token[:-5] + ("A" if agent.token[-5] != "A" else "B") + agent.token[-4:]
    tries = [(agent, ""), (agent, "x"), (agent, altered), (revoked, None), (expired, None)]
    older = rpc("tasks/resubscribe", {"id": "x"})

    for path, body, version in (
        ("", rpc("SendMessage", SEND), "1.0"),
        ("", older, "0.3"),
        ("/message:send", SEND, "1.0"),
        ("/message:stream", SEND, "1.0"),
    ):
        answers = [
            await post(holder, path, body, token, **{"a2a-version": version})
            for holder, token in [*tries, (agent, other.token)]
        ]
        ((status, scheme, text),) = {
            (x.status_code, x.headers.get("www-authenticate"), x.text) for x in answers
        }
        assert (status, scheme) == (401, "Bearer")
        assert "wrong, expired or revoked" in text

    request = message().SerializeToString()
    tokens = [holder.token if token is None else token for holder, token in tries]
    ((code, _),) = {await by_grpc(room, request, token) for token in tokens}
    assert code == grpc.StatusCode.UNAUTHENTICATED
    assert len(room.model.requests) == 1


async def test_a_pass_that_ends_takes_its_streams_with_it(room):
    for way in WAYS:
        agent = await room.agent(*way, hold=True)
        async with aclosing(agent.stream(message())) as events:
            await anext(events)
            await room.gateway.until("moothall_gateway_streams", 1)
            await room.host.call("pass.revoke", pass_id=agent.pass_id)
            # Its task ends first, and the stream may say that before it is cut off.
            try:
                said = a2a.TaskState.Name((await drain(events))[-1].status_update.status.state)
            except errors.A2AError as error:
                said = str(error)
        assert "CANCELED" in said or "wrong, expired or revoked" in said
        await room.gateway.until("moothall_gateway_streams", 0)


async def test_a_host_who_goes_offline_is_an_error_and_loses_nothing(room, post):
    agents = [await room.agent(*way, hold=True) for way in WAYS]
    streams = [agent.stream(message(message_id="m")) for agent in agents]
    tasks = [(await anext(stream)).task for stream in streams]
    await room.gateway.until("moothall_gateway_streams", len(WAYS))
    room.daemon.stop(close=False)
    await room.task

    for stream in streams:
        with pytest.raises(errors.A2AError, match="host is offline"):
            await drain(stream)
    answer = await post(agents[0], "/message:send", SEND)
    assert (answer.status_code, answer.json()["error"]["status"]) == (503, "UNAVAILABLE")
    code, _ = await by_grpc(room, message().SerializeToString(), agents[0].token)
    assert code == grpc.StatusCode.UNAVAILABLE

    await room.start()
    assert (await agents[0].send(message(message_id="m", wait=False))).id == tasks[0].id


async def test_an_import_link_hands_over_no_task(room):
    made = await room.host.call("pass.create", name="chat", kind="KIND_IMPORT")
    code, _ = await by_grpc(room, message().SerializeToString(), made.token)
    assert code == grpc.StatusCode.PERMISSION_DENIED


async def test_what_is_no_operation_is_refused_and_recorded(room, post):
    agent = await room.agent()
    large = b"{" * (MAX_ENVELOPE_BYTES + 1)
    older = {"a2a-version": "0.3"}
    cases = [
        ("", large, {}, 413, -32600),
        ("", b"{", {}, 200, -32700),
        ("", b"[" * 100_000, {}, 200, -32700),
        ("", b"\xff", {}, 200, -32700),
        ("", rpc("Nothing", {}) | {"id": "\ud800"}, {}, 200, -32600),
        ("", rpc("Nothing", {}), {}, 200, -32601),
        ("", rpc("SendMessage", {"message": 1}), {}, 200, -32602),
        ("", rpc("SendMessage", SEND), {"a2a-version": "2.0"}, 200, -32009),
        ("", rpc("SendMessage", SEND), {"content-type": "text/plain"}, 200, -32005),
        ("", rpc("GetExtendedAgentCard", {}), {}, 200, -32004),
        ("/message:send", large, {}, 413, 413),
        ("/message:send", b"{", {}, 400, 400),
        ("/message:send", b"\xff", {}, 400, 400),
        ("/message:send", {"message": {"role": "\ud800"}}, {}, 400, 400),
        ("/v1/message:send", {"message": {"content": [{}]}}, older, 400, 400),
        ("/tasks/x/pushNotificationConfigs", {}, {}, 400, 400),
    ]
    for path, body, headers, status, code in cases:
        answer = await post(agent, path, body, **headers)
        assert (answer.status_code, answer.json()["error"]["code"]) == (status, code), answer.text
    assert (await post(agent, "/nothing", {})).status_code == 404

    codes = grpc.StatusCode
    assert (await by_grpc(room, large, agent.token))[0] == codes.RESOURCE_EXHAUSTED
    assert (await by_grpc(room, b"\xff", agent.token))[0] == codes.INVALID_ARGUMENT
    empty_part = b"\x0a\x02\x2a\x00"
    unfit = await by_grpc(room, empty_part, agent.token, "a2a.v1.A2AService/SendMessage")
    assert unfit[0] == codes.INVALID_ARGUMENT
    newer = await by_grpc(room, b"", agent.token, **{"a2a-version": "2.0"})
    assert newer[0] == codes.FAILED_PRECONDITION

    assert [x["op"] for x in room.gateway.audit] == ["unknown"] * (len(cases) + 5)
    assert room.gateway.metric("moothall_gateway_dials_total") == 0


async def test_minting_passes_buys_no_more_calls(room, post, start_gateway, clock):
    room.gateway = await start_gateway(room.relay, clock=clock, rates=Rates(address=3))
    statuses = []
    for number in range(4):
        minted = Pass.issue(RoomIdentity(bytes(32)), str(number), KIND_AGENT, 2**32)
        statuses.append((await post(minted, "/tasks/" + "x" * 300 + ":cancel", b"")).status_code)
    assert statuses == [400, 400, 400, 429]
    assert (await post(minted, "/nothing", b"")).status_code == 429


async def test_a_minted_pass_with_an_absurd_expiry_is_only_a_bad_pass(room, post):
    minted = Pass.issue(RoomIdentity(bytes(32)), "m1", KIND_AGENT, 2**64 - 1)
    assert (await post(await room.agent(), "/message:send", SEND, minted.token)).status_code == 401
    assert (await refusal(room.gateway.call("task.list", minted.token))).reason == "bad_pass"


async def test_a_request_of_countless_values_is_kept_from_the_sdk(room, post):
    agent, many = await room.agent(), 20_000
    body = {"message": SEND["message"] | {"parts": [{"text": "a"}] * many}}
    for path, content in (("", rpc("SendMessage", body)), ("/message:send", body)):
        assert (await post(agent, path, content)).status_code == 413
    request = message(parts=[a2a.Part(text="a")] * many).SerializeToString()
    assert (await by_grpc(room, request, agent.token))[0] == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert room.gateway.metric("moothall_gateway_dials_total") == 0
    room.model.replies[:] = ["read"]
    assert artifacts(await agent.send(message("{[,]}" * 6000))) == {"reply": "read"}
