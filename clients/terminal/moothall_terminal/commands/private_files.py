"""The commands that find the workspace's files, and share private ones with guests."""

from moothall.errors import Invalid
from moothall_terminal.commands.command import Context, command

_OPERATIONS = ("file.list_private", "file.share", "file.unshare")


@command("/files [TEXT]", "file.find")
async def files(room: Context, words: str) -> None:
    """Name files whose path holds the text."""
    for path in (await room.call("file.find", query=words)).paths or ["No file matches."]:
        room.print(path)


@command("/private [VERB PATH]", *_OPERATIONS, words=["share", "unshare"])
async def private(room: Context, words: str) -> None:
    """List the files that guests cannot see, or share or unshare one."""
    verb, *rest = words.split(maxsplit=1) or ["list"]
    match verb.lower(), rest:
        case "list", []:
            await _show(room)
        case "share", [path]:
            shared = await room.call("file.share", path=path)
            room.print(f"Guests' runs can now see {shared.path}, in every room here.")
        case "unshare", [path]:
            await room.call("file.unshare", path=path)
            room.print(f"{path} is no longer shared.")
        case _:
            raise Invalid("Use /private, /private share PATH, or /private unshare PATH.")


async def _show(room: Context) -> None:
    listed = await room.call("file.list_private")
    lines = [*(f"private: {x}" for x in listed.paths), *(f"shared: {x}" for x in listed.shared)]
    if more := listed.count - len(listed.paths):
        lines.append(f"{more:,} more files are private.")
    for line in lines or ["No file is private: git ignores only dependencies and build output."]:
        room.print(line)
