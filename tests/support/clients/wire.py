"""Calls as any program would make them, with none of our client code."""

import asyncio

import grpc
import httpx
from prometheus_client.parser import text_string_to_metric_families

from moothall.client.room import ROOM
from moothall.errors import NotFound
from moothall.transport.grpc_errors import from_status


async def post_io(address, envelope, token=None, headers=()):
    """The status and the reply. An envelope that is bytes goes as it is."""
    headers = dict(headers) | ({"authorization": f"Bearer {token}"} if token else {})
    content = {"content" if isinstance(envelope, bytes) else "json": envelope}
    async with httpx.AsyncClient(verify=False) as client:
        response = await client.post(f"{_url(address)}/io", headers=headers, **content)
    return response.status_code, response.json()


async def grpc_call(address, op, request=b"", token=None, operations=ROOM, metadata=()):
    """The first message of the answer, as bytes."""
    encoded = request if isinstance(request, bytes) else request.SerializeToString()
    metadata = [*metadata, *([("authorization", f"Bearer {token}")] if token else [])]
    async with grpc.aio.insecure_channel(address) as channel:
        try:
            return await channel.unary_stream(operations[op].path)(
                encoded, metadata=metadata
            ).read()
        except grpc.aio.AioRpcError as failure:
            raise from_status(failure, NotFound(f"no typed error: {failure}")) from None


async def metric(address, name, **labels):
    async with httpx.AsyncClient(verify=False) as client:
        text = (await client.get(f"{_url(address)}/metrics")).text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def _url(address):
    return address if "://" in address else f"http://{address}"


async def until_metric(address, name, value, **labels):
    """For what a node does in the background, and tells of in no other way."""
    async with asyncio.timeout(30):
        while await metric(address, name, **labels) != value:
            await asyncio.sleep(0.05)
