"""What /agent takes, and how the token in it is kept off the screen."""

import re
from pathlib import Path

from moothall.client import Room
from moothall.errors import Invalid
from moothall_terminal.view.output import Output
from moothall_terminal.view.screen import YELLOW

_MAX_FILE_BYTES = 8192
_WITH_TOKEN = re.compile(r"(\s*/agents?\s+add\s+\S+\s+https?://\S+)\s+\S.*", re.I | re.S)
_MISTYPED = re.compile(r"(\s*/agents?\s+add)\s+(?!\S+\s+https?://\S+\s*$)\S.*", re.I | re.S)
_MCP_SERVER = re.compile(r"(\s*/mcp\s+add(?:\s+[\w-]+(?=\s))?)\s+\S.*[=:].*", re.I | re.S)


def without_token(typed: str) -> str:
    """Where the URL is not in its place, any of the words may be the token."""
    found = _WITH_TOKEN.fullmatch(typed) or _MISTYPED.fullmatch(typed)
    found = found or _MCP_SERVER.fullmatch(typed)
    return f"{found[1]} " if found else typed


async def handle_input(room: Room, output: Output, words: str) -> None:
    verb, *rest = words.split() or ["list"]
    match verb.lower(), rest:
        case "list", []:
            listed = await room.call("agent.list")
            for agent in listed.agents:
                output.note(f"{agent.name}: {agent.url}{', with a token' * agent.has_token}", "")
            if not listed.agents:
                output.note("There are no agents. /agent add NAME URL [TOKEN] adds one.", "")
            about = "This room signs with this key. Another host can require it, with signer=KEY."
            output.note(about, "")
            output.note(listed.signer, "")
        case "add", [name, url, *token] if len(token) < 2:
            added = await room.call("agent.add", name=name, url=url, token=_token("".join(token)))
            if added.warning:
                output.note(added.warning, YELLOW)
        case "remove", [name]:
            await room.call("agent.remove", name=name)
        case _:
            raise Invalid("Use /agent, /agent add NAME URL [TOKEN|@FILE], or /agent remove NAME.")


def _token(word: str) -> str:
    if not word.startswith("@"):
        return word
    try:
        path = Path(word[1:]).expanduser()
        is_small = path.is_file() and path.stat().st_size <= _MAX_FILE_BYTES
        if is_small and (token := path.read_text("utf-8-sig").strip()):
            return token
    except (OSError, ValueError, RuntimeError):
        pass
    raise Invalid("After @, name a readable file that holds the token and nothing else.")
