"""The SDK.

    async with join(link, name="ada") as room:
        await room.call("prompt.submit", text="add a test")
        async for event in room.events():
            ...

`join` enters a room as a guest, `enter` as a teammate, and `attach` as its host. Failures are
`moothall.errors`.
"""

from moothall.client.guest import join
from moothall.client.host import attach
from moothall.client.room import Room
from moothall.client.teammate import enter

__all__ = ["Room", "attach", "enter", "join"]
