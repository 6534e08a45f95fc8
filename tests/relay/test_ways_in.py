"""gRPC, the WebSocket, TLS and proxies."""

import asyncio
import gc
import json
from contextlib import suppress
from urllib.parse import urlsplit

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub
from websockets.asyncio.client import connect

from moothall.address import Address
from moothall.cancellation import race
from moothall.checkpoint import over_websocket
from moothall.server.http_sockets import STALL_SECONDS, WebSocket
from moothall.server.serving import MAX_STREAMS
from moothall.transport.client_pipes import GrpcPipe
from moothall.transport.dial import WebSocketPipe
from moothall.v1.relay_pb2 import FromHost
from moothall_relay.limits import Limits
from support.clients.streams import Bench
from support.clients.wire import post_io
from support.models.scripted import call
from support.rooms import PATIENCE


async def copy(reader, writer):
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


@pytest.fixture
async def web_proxy(stack, monkeypatch):
    """An office's proxy. Only it knows the name relay.test, and it opens only the ports listed."""
    ports, asked = set(), []

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        url = urlsplit(target if "://" in target else f"//{target}")
        asked.append((method, url.port))
        if url.hostname == "relay.test" and url.port in ports:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", url.port)
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                far_writer.write(head.replace(target.encode(), url.path.encode(), 1))
            await race(copy(reader, far_writer), copy(far_reader, writer))
            far_writer.close()
        else:
            writer.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    stack.callback(server.close)
    proxy = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    return ports, asked, {"http_proxy": proxy}


async def test_where_grpc_is_blocked_a_whole_room_runs_over_the_websocket(
    start_relay, open_room, dead_port, workspace
):
    relay = await start_relay()
    relay.service.grpc = Address("127.0.0.1", dead_port)
    room = await open_room(relay=relay.url, model=[call("write", path="f", content="x" * 200_000)])
    guest = await room.admit()
    await guest.prompt()
    await room.host.answer()
    await guest.next("run.finished")
    await room.host.call("room.close")

    assert await guest.ended() is None
    assert (workspace / "f").stat().st_size == 200_000
    assert {each["transport"] for each in relay.audit} == {"websocket"}


@pytest.mark.parametrize("transport", ["grpc", "websocket"])
async def test_a_guest_behind_a_web_proxy_gets_in(open_room, moothall, web_proxy, transport):
    room = await open_room(admission="open")
    (ports, asked, variables), service = web_proxy, room.relay.service
    ports |= {service.http.port, service.grpc.port if transport == "grpc" else 0}
    link = room.link.replace("127.0.0.1", "relay.test")

    await (await moothall("join", link, "--json", env=variables)).event("room.joined")

    assert asked[:2] == [("POST", service.http.port), ("CONNECT", service.grpc.port)]
    assert [each["transport"] for each in room.relay.audit if each["op"] == "relay.join"] == [
        transport
    ]


@pytest.mark.needs("redis-server")
async def test_tls_covers_clients_and_the_stream_between_nodes(start_nodes, stack, tls, dead_port):
    near, far = await start_nodes(2, tls=tls, public_url="https://localhost")
    for node in (near, far):
        node.url = node.url.replace("http://", "https://")
    bench = await Bench(near, stack).open(relay=far)
    by_grpc = await bench.guest()
    near.service.grpc = Address("127.0.0.1", dead_port)
    by_websocket = await bench.guest()

    assert (type(by_grpc.pipe), type(by_websocket.pipe)) == (GrpcPipe, WebSocketPipe)
    assert await bench.still_serves(by_grpc)
    assert await bench.still_serves(by_websocket)


async def test_the_public_grpc_address_is_told_only_to_those_who_came_by_the_public_url(
    start_relay,
):
    relay = await start_relay(public_url="https://moot.test", public_grpc=Address("rpc.test", 443))

    async def described(host):
        _, reply = await post_io(relay.url, {"op": "relay.describe"}, headers={"host": host})
        return list(reply["output"].values())

    outside, inside = await described("MOOT.test:443"), await described("relay:8470")
    assert outside == ["rpc.test", 443, True, "https://moot.test"]
    assert set(inside) == {"", relay.service.grpc.port, False, "https://moot.test"}


async def test_a_websocket_that_sends_text_or_nothing_is_told_why_it_ends(start_relay, clock):
    url = (await start_relay(clock=clock)).url.replace("http", "ws") + "/ws/relay.join"
    async with connect(url) as texting:
        await texting.send("hello")
        assert json.loads(await texting.recv())["error"]["reason"] == "malformed_frame"
    async with connect(url) as mute:
        await clock.pass_wait(10)
        assert json.loads(await mute.recv())["error"]["reason"] == "silent"


async def until_closed(reader):
    with suppress(ConnectionError):
        await asyncio.wait_for(reader.read(), PATIENCE)


@pytest.mark.threat("T46")
@pytest.mark.parametrize("sent", [b"", b"GET /hea", b"GET /healthz HTTP/1.1\r\nhost: a\r\n\r\nG"])
async def test_a_connection_that_finishes_no_request_is_closed(start_relay, clock, sent):
    http = (await start_relay(clock=clock)).service.http
    reader, writer = await asyncio.open_connection(http.host, http.port)
    writer.write(sent)
    if b"healthz" in sent:
        await reader.readuntil(b"ok\n")
        writer.write(b"E")  # This cancels uvicorn's own timer.
    await clock.pass_wait(STALL_SECONDS)
    await until_closed(reader)
    writer.close()


@pytest.mark.threat("T46")
@pytest.mark.parametrize(
    ("first", "frame"),
    [(b"", b"\x89\x80mask"), (b"", b"\x8a\x80mask"), (b"\x02\x80mask", b"\x00\x80mask")],
    ids=["pings", "pongs", "fragments"],
)
async def test_frames_that_reach_no_handler_have_a_rate_limit_too(start_relay, clock, first, frame):
    url = (await start_relay(clock=clock)).url.replace("http", "ws") + "/ws/relay.join"
    async with connect(url) as socket:
        socket.transport.write(first + frame * 200)
        await asyncio.wait_for(socket.wait_closed(), PATIENCE)


@pytest.mark.parametrize("secure", [False, True])
async def test_a_websocket_that_stalls_and_catches_up_gets_all_in_order(
    start_relay, stack, tls, dead_port, secure
):
    """Messages go straight to the socket until it is full, and then by the queue."""
    options = {"tls": tls, "public_url": "https://localhost"} if secure else {}
    limits = Limits(guest_queue_bytes=64 << 20, host_burst=10**6)
    relay = await start_relay(limits=limits, **options)
    if secure:
        relay.url = relay.url.replace("http://", "https://")
    bench = await Bench(relay, stack).open()
    relay.service.grpc = Address("127.0.0.1", dead_port)
    guest = await bench.guest()
    assert isinstance(guest.pipe, WebSocketPipe)
    batches = [bytes([number]) * (256 << 10 if number % 2 else 9) for number in range(160)]
    for batch in batches[:120]:
        await bench.host.send(FromHost(batch=batch))
    for number, batch in enumerate(batches):
        assert (await guest.next("batch")).batch == batch
        for later in batches[120 + number : 121 + number]:
            await bench.host.send(FromHost(batch=later))


@pytest.mark.threat("T46")
async def test_a_frozen_websocket_loses_its_socket(
    start_relay, stack, clock, dead_port, monkeypatch
):
    monkeypatch.setattr(over_websocket, "_CLOSE_SECONDS", 0)
    limits = Limits(guest_queue_bytes=1 << 20, host_burst=10**6)
    relay = await start_relay(clock=clock, limits=limits)
    bench = await Bench(relay, stack).open()
    relay.service.grpc = Address("127.0.0.1", dead_port)
    # Left alone, the client's library reads ahead, and can empty the relay's buffer.
    (await bench.guest()).pipe._socket.transport.pause_reading()
    while not await bench.disconnects("too_slow"):
        for _ in range(16):
            await bench.host.send(FromHost(batch=b"x" * (256 << 10)))
    (held,) = (
        each for each in gc.get_objects() if type(each) is WebSocket and not each.disconnected
    )
    assert held.transport.get_write_buffer_size()

    await clock.pass_wait(STALL_SECONDS)

    await asyncio.wait_for(held.writable.wait(), PATIENCE)
    assert held.disconnected


@pytest.mark.threat("T46")
async def test_one_grpc_connection_holds_only_so_many_streams(start_relay):
    async with grpc.aio.insecure_channel((await start_relay()).grpc) as channel:
        health, request = HealthStub(channel), HealthCheckRequest()
        watches = [health.Watch(request) for _ in range(MAX_STREAMS)]
        await asyncio.gather(*(each.read() for each in watches))
        with pytest.raises(grpc.aio.AioRpcError, match="DEADLINE"):
            await health.Check(request, timeout=0.5)
        watches[0].cancel()
        await health.Check(request)


async def test_a_proxy_that_speaks_no_socks_is_a_plain_error(stack, moothall):
    async def babble(reader, writer):
        await reader.read(1)
        writer.write(b"HTTP/1.1 400 What\r\n\r\n")
        writer.close()

    server = await asyncio.start_server(babble, "127.0.0.1", 0)
    stack.callback(server.close)
    proxy = {"all_proxy": f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
    for scheme, variables, named in (
        ("http", proxy, "proxy variables"),
        ("https", {"SSL_CERT_FILE": "no"}, "SSL_CERT_FILE"),
    ):
        link = f"{scheme}://relay.test/r/{'a' * 26}#{'a' * 26}"
        guest = await moothall("join", link, env=proxy | variables)
        assert (await guest.exit_status(), named in guest.err) == (1, True)
