"""Offer standard input to a room, as a chat service would, and wait for the host's answer.

    pip install mcp
    MOOTHALL_IMPORT_LINK=https://gateway.example/mcp/mhp1... python offer.py < notes.md

The link is a secret, so it is not an argument, which other users of the machine could read.
"""

import asyncio
import os
import sys

from mcp import Client, MCPError


async def offer(client: Client, text: str) -> int:
    arguments = {"text": text}
    while True:
        result = await client.call_tool("offer_context", arguments)
        print(*(part.text for part in result.content if part.type == "text"), flush=True)
        if result.is_error:
            return 2
        answer = result.structured_content
        if answer["status"] != "waiting":
            return 0 if answer["status"] == "accepted" else 1
        arguments = {"offer_id": answer["offer_id"]}


async def main() -> int:
    if not (link := os.environ.get("MOOTHALL_IMPORT_LINK")):
        sys.exit("Set MOOTHALL_IMPORT_LINK to what `/pass import NAME` shows.")
    text, status = sys.stdin.read(), 2
    try:
        async with Client(link) as client:
            status = await offer(client, text)
    except* MCPError as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        print(error, file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
