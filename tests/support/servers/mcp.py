import sys

from support.servers import mcp_server

ODD = {"command": sys.executable, "args": ["-I", "-S", mcp_server.__file__]}


async def add(room, name="odd", **fields):
    """Add a server, by default the odd one, and wait until it is up."""
    await room.host.call("mcp.add", name=name, **(fields if "url" in fields else ODD | fields))
    await room.host.next("mcp.changed", name=name, state="up")


async def states(room):
    return {each.name: each.state for each in (await room.host.call("mcp.list")).servers}
