"""What /private takes."""

from moothall.client import Room
from moothall.errors import Invalid
from moothall_terminal.view.output import Output

OPERATIONS = ("file.list_private", "file.share", "file.unshare")


async def handle_input(room: Room, output: Output, words: str) -> None:
    verb, *rest = words.split(maxsplit=1) or ["list"]
    match verb.lower(), rest:
        case "list", []:
            await _show(room, output)
        case "share", [path]:
            shared = await room.call("file.share", path=path)
            output.note(f"Guests' runs can now see {shared.path}, in every room here.", "")
        case "unshare", [path]:
            await room.call("file.unshare", path=path)
            output.note(f"{path} is no longer shared.", "")
        case _:
            raise Invalid("Use /private, /private share PATH, or /private unshare PATH.")


async def _show(room: Room, output: Output) -> None:
    listed = await room.call("file.list_private")
    lines = [*(f"private: {x}" for x in listed.paths), *(f"shared: {x}" for x in listed.shared)]
    if more := listed.count - len(listed.paths):
        lines.append(f"{more:,} more files are private.")
    for line in lines or ["No file is private: git ignores only dependencies and build output."]:
        output.note(line, "")
