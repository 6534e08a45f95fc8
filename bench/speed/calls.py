"""A unary call through the checkpoint, beside the same call to a bare `grpc.aio` server.

Run as a program, it is that bare server, and prints its socket.
"""

import asyncio
import json
import time
from pathlib import Path
from typing import Any

import grpc
import uvloop

from bench.speed.stage import Stage, check
from moothall.client.host import TOKEN_NAME
from moothall.client.room import ROOM
from moothall.state.home import SOCKET_NAME
from moothall.v1.room_pb2 import DescribeRoomRequest, DescribeRoomResponse

_PATH = ROOM["room.describe"].path
_ROUNDS = 10


class _Caller:
    def __init__(self, channel: grpc.aio.Channel, metadata: list[tuple[str, str]]) -> None:
        self.seconds = 0.0
        self._metadata = metadata
        self._method: Any = channel.unary_unary(
            _PATH, DescribeRoomRequest.SerializeToString, DescribeRoomResponse.FromString
        )

    async def call(self) -> Any:
        return await self._method(DescribeRoomRequest(), metadata=self._metadata)

    async def time(self, calls: int, at_once: int, expected: DescribeRoomResponse) -> None:
        async def one_by_one() -> None:
            for _ in range(calls // at_once):
                check(await self.call() == expected, "a call gave another answer")

        start = time.monotonic()
        await asyncio.gather(*(one_by_one() for _ in range(at_once)))
        self.seconds += time.monotonic() - start


async def unary(calls: int = 8000, at_once: int = 1) -> dict[str, float]:
    """Both get the same request and give the same response. The bare one needs no token."""
    async with Stage() as stage:

        async def caller(socket: object, *metadata: tuple[str, str]) -> _Caller:
            channel = grpc.aio.insecure_channel(f"unix:{socket}")
            return _Caller(await stage.enter_async_context(channel), list(metadata))

        host, (link,) = await stage.host(await stage.relay())
        folder = host.home / "rooms" / link.room
        token = ("authorization", f"Bearer {(folder / TOKEN_NAME).read_text()}")
        ours = await caller((folder / SOCKET_NAME).resolve(), token)
        answer = await ours.call()
        server = await stage.module("calls")
        assert server.process.stdin
        server.process.stdin.write(answer.SerializeToString().hex().encode() + b"\n")
        bare = await caller(await server.said())
        await bare.call()
        share = calls // _ROUNDS // at_once * at_once
        for each in (ours, bare) * _ROUNDS:
            await each.time(share, at_once, answer)
    return {
        "calls_per_s": share * _ROUNDS / ours.seconds,
        "bare_calls_per_s": share * _ROUNDS / bare.seconds,
        "share_of_bare": bare.seconds / ours.seconds,
    }


async def _serve_bare(answer: DescribeRoomResponse, socket: str) -> None:
    async def describe(request: DescribeRoomRequest, context: object) -> DescribeRoomResponse:
        return answer

    handler = grpc.unary_unary_rpc_method_handler(
        describe, DescribeRoomRequest.FromString, DescribeRoomResponse.SerializeToString
    )
    _, service, method = _PATH.split("/")
    server = grpc.aio.server(
        handlers=[grpc.method_handlers_generic_handler(service, {method: handler})]
    )
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    print(json.dumps(socket), flush=True)
    await server.wait_for_termination()


if __name__ == "__main__":
    given = DescribeRoomResponse.FromString(bytes.fromhex(input()))
    uvloop.run(_serve_bare(given, str(Path.cwd() / "bare.sock")))
