"""The commands that ask other agents, and how a token in one is kept off the screen."""

import re
from pathlib import Path

from moothall.errors import Invalid
from moothall_terminal.commands.command import Context, command, split
from moothall_terminal.view.notices import SHARING, sharing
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


@command(
    "/ask @NAME QUESTION",
    "briefing.ask",
    "briefing.give",
    "briefing.share",
    words=["give", "share"],
)
async def ask(room: Context, words: str) -> None:
    """Ask a teammate's agent. Also /ask give and /ask share."""
    whom, question = split(words)
    match words.lower().split():
        case ["give", *briefing] if len(briefing) < 2:
            await room.call("briefing.give", briefing_id="".join(briefing))
        case ["share", choice] if choice in SHARING:
            await room.call("briefing.share", sharing=choice)
        case ["share"] if room.view.may("briefing.share"):
            room.print(sharing(room.view.sharing).text)
        case _ if whom.startswith("@") and question:
            name, _, which = whom[1:].rstrip(",:").partition("/")
            await room.call("briefing.ask", name=name, room=which, question=question)
        case _:
            raise Invalid("Use /ask @NAME QUESTION, /ask give [ID], or /ask share off|ask|team.")


@command("/agent [add|remove]", "agent.add", "agent.list", "agent.remove", words=["add", "remove"])
async def agent(room: Context, words: str) -> None:
    """List the agents that yours may ask, or add NAME URL [TOKEN]."""
    verb, *rest = words.split() or ["list"]
    match verb.lower(), rest:
        case "list", []:
            listed = await room.call("agent.list")
            for agent in listed.agents:
                room.print(f"{agent.name}: {agent.url}{', with a token' * agent.has_token}")
            if not listed.agents:
                room.print("There are no agents. /agent add NAME URL [TOKEN] adds one.")
            about = "This room signs with this key. Another host can require it, with signer=KEY."
            room.print(about)
            room.print(listed.signer)
        case "add", [name, url, *token] if len(token) < 2:
            added = await room.call("agent.add", name=name, url=url, token=_token("".join(token)))
            if added.warning:
                room.print(added.warning, YELLOW)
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
