import asyncio
import json
from contextlib import AsyncExitStack

from moothall.cancellation import forever
from moothall.checkpoint.caller import ANONYMOUS
from moothall.checkpoint.rate_limits import Rates
from moothall.checkpoint.steps import Checkpoint
from moothall.checkpoint.tokens import Tokens
from moothall.clock import SYSTEM_CLOCK
from moothall.server.serving import new_registry, serve_grpc
from moothall.transport.operations import RELAY
from moothall.v1.relay_pb2 import JoinRequest
from support.clients.wire import grpc_call
from support.rooms import LOOPBACK, running


class SlowToUnwind:
    def __init__(self):
        self.called = asyncio.Event()

    async def hang(self, *_):
        self.called.set()
        try:
            await forever()
        finally:
            for _ in range(100):
                await asyncio.to_thread(int)

    def __getattr__(self, _):
        return self.hang


async def test_a_call_that_a_stop_cuts_off_is_recorded_before_the_server_has_stopped():
    records, at_stop, handlers = [], [], SlowToUnwind()
    checkpoint = Checkpoint(
        RELAY,
        {ANONYMOUS: RELAY.keys()},
        tokens=Tokens("relay", SYSTEM_CLOCK),
        audit=records.append,
        registry=new_registry(),
        clock=SYSTEM_CLOCK,
        rates=Rates(),
    )
    checkpoint.bind(handlers)
    async with AsyncExitStack() as outliving, serve_grpc(checkpoint, LOOPBACK) as address:
        calling = grpc_call(
            str(address), "relay.join", JoinRequest(room="a" * 26), operations=RELAY
        )
        await outliving.enter_async_context(running(calling))
        outliving.callback(lambda: at_stop.extend(records))
        await handlers.called.wait()
    assert [json.loads(line)["outcome"] for line in at_stop] == ["opened", "ok"]
