"""/mcp, and how MCP servers are listed, in a room and outside one."""

import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from moothall.errors import Invalid
from moothall.v1.mcp_pb2 import AddMcpServerRequest, McpServer
from moothall_terminal.commands.command import Context, command
from moothall_terminal.view import changes
from moothall_terminal.view.screen import DIM, RED, YELLOW

_VERBS = ("add", "import", "enable", "disable", "remove")
_USAGE = (
    "Use /mcp, /mcp NAME, /mcp add NAME [--env KEY=VALUE]... [--cwd DIR] COMMAND..., "
    "/mcp add NAME URL [--header 'Key: value']..., /mcp import FILE, "
    "or /mcp enable|disable|remove NAME."
)
_OPTIONS = {"-e": "--env", "-H": "--header"} | {
    name: name for name in ("--env", "--header", "--cwd", "--timeout")
}
_NAMED_TOOLS = 8


@command("/mcp [VERB ...]", *(f"mcp.{verb}" for verb in ("list", *_VERBS)), words=_VERBS)
async def mcp(room: Context, typed: str) -> None:
    """List MCP servers, or add, import, enable, disable or remove."""
    try:
        verb, *rest = shlex.split(typed) or ["list"]
    except ValueError:
        raise Invalid("A quote is not closed. Nothing was changed.") from None
    shown: list[tuple[str, str]] = []
    match verb.lower(), rest:
        case "add", [name, *words] if words:
            added = await room.call("mcp.add", _typed_request(name, words))
            shown += lines([added.server])
        case "import", [_, *_]:
            from moothall_hostd.offline.mcp_servers import read_settings

            text, path = read_settings(Path(" ".join(rest)))
            taken = await room.call("mcp.import", text=text, source=path)
            shown += imported(taken.servers, taken.notes, "/mcp")
            if taken.missing:
                command = shlex.join(["moothall", "mcp", "import", path])
                shown.append((f"To be asked for those values, run in a terminal: {command}", ""))
        case "enable" | "disable" | "remove" as change, [name]:
            await room.call(f"mcp.{change}", name=name)
        case "list", []:
            shown += lines((await room.call("mcp.list")).servers)
            shown = shown or [("There are no MCP servers. /mcp add or /mcp import adds some.", "")]
        case name, [] if name not in _VERBS:
            listed = (await room.call("mcp.list")).servers
            if not (named := [each for each in listed if each.name == name]):
                raise Invalid(f"No MCP server has that name. {_USAGE}")
            shown += lines(named, every_tool=True)
        case _:
            raise Invalid(_USAGE)
    for text, style in shown:
        room.print(text, style)


def _typed_request(name: str, words: list[str]) -> AddMcpServerRequest:
    """Options after a command's first word are that command's own."""
    options: dict[str, list[str]] = {each: [] for each in _OPTIONS.values()}
    target: list[str] = []
    while words:
        word, *words = words
        if word in _OPTIONS and words:
            options[_OPTIONS[word]].append(words.pop(0))
        elif _is_url(word):
            target.append(word)
        elif word.startswith("-") and word != "--":
            raise Invalid(_USAGE)
        else:
            target, words = [*target, *[word] * (word != "--"), *words], []
    seconds, cwd = (["0", *options["--timeout"]][-1], ["", *options["--cwd"]][-1])
    if not re.fullmatch("[0-9]{1,9}", seconds):
        raise Invalid("--timeout takes a number of seconds.")
    return request_of(name, target, options["--env"], options["--header"], cwd, int(seconds))


def request_of(
    name: str,
    target: Sequence[str],
    env: Sequence[str],
    headers: Sequence[str],
    cwd: str,
    limit: int,
) -> AddMcpServerRequest:
    if not target or (_is_url(target[0]) and target[1:]):
        raise Invalid("Give a command with its arguments, or one URL. Quote a header.")
    if not all("=" in each for each in env) or not all(":" in each for each in headers):
        raise Invalid("Write --env KEY=VALUE, and --header 'Key: value'.")
    request = AddMcpServerRequest(name=name, cwd=cwd, args=target[1:], timeout_seconds=limit)
    setattr(request, "url" if _is_url(target[0]) else "command", target[0])
    for key, _, value in (each.partition("=") for each in env):
        request.env[key] = value
    for key, _, value in (each.partition(":") for each in headers):
        request.headers[key.strip()] = value.strip()
    return request


def _is_url(word: str) -> bool:
    return bool(re.match(r"[A-Za-z]+://", word))


def lines(servers: Sequence[McpServer], *, every_tool: bool = False) -> Iterator[tuple[str, str]]:
    """Each is a line and its style."""
    for server in servers:
        yield _line(f"{server.name} ({server.state}): {server.target}"), ""
        for label, names in (
            ("working folder", [server.cwd] if server.cwd else []),
            ("environment", server.env_names),
            ("headers", server.header_names),
        ):
            if names:
                yield _line(f"  {label}: {', '.join(names)}"), DIM
        if server.variables:
            yield f"  It is given the values of your {', '.join(server.variables)}.", YELLOW
        for warning in server.warnings:
            yield f"  {warning}", YELLOW
        if server.problem:
            yield _line(f"  {server.problem}"), RED
        if every_tool:
            for tool in server.tools:
                yield _line(f"  {tool.name}: {tool.description}"), DIM
        elif named := [tool.name for tool in server.tools]:
            more = f", ... /mcp {server.name} has all" if named[_NAMED_TOOLS:] else ""
            tools = changes.counted(len(named), "tool")
            yield _line(f"  {tools}: {', '.join(named[:_NAMED_TOOLS])}{more}"), DIM
        if left_out := sum(not tool.offered_as for tool in server.tools):
            yield f"  The room has too many tools, so the model lacks {left_out} of these.", YELLOW


def imported(
    servers: Sequence[McpServer], notes: Sequence[str], command: str
) -> Iterator[tuple[str, str]]:
    yield from lines(servers)
    yield from ((note, YELLOW) for note in notes)
    if servers:
        yield f"All are switched off. Read each, and start it with: {command} enable NAME", ""


def _line(text: str) -> str:
    """A line break in a file's or a server's text could start a line that passes for ours."""
    return text.replace("\n", "\\n")
