"""/pass, which lists, makes and revokes the passes of outside agents and chat services."""

import re
import shlex
from datetime import UTC
from typing import Any

from moothall.address import is_loopback_url
from moothall.errors import Invalid, NotFound
from moothall.v1.room_pb2 import CreatePassResponse, Pass
from moothall.v1.task_pb2 import KIND_AGENT, KIND_IMPORT
from moothall_terminal.commands.command import Context, command
from moothall_terminal.view.entries import Link

KINDS = {"agent": KIND_AGENT, "import": KIND_IMPORT}
_USAGE = (
    "Use /pass, /pass agent NAME [hours=N] [thread] [hold] [signed] [signer=FINGERPRINT], "
    "/pass import NAME [hours=N], or /pass revoke ID. Quote a name that has spaces."
)
_LOCAL = "The gateway's address works on this machine only. Others need --gateway to be public."


@command(
    "/pass [KIND NAME]",
    *("pass.create", "pass.list", "pass.revoke"),
    words=[*KINDS, "revoke"],
)
async def passes(room: Context, words: str) -> None:
    """List passes, make an agent or import one, or revoke one."""
    try:
        verb, *rest = shlex.split(words) or ["list"]
    except ValueError:
        raise Invalid(_USAGE) from None
    match verb.lower(), rest:
        case "list", []:
            listed = (await room.call("pass.list")).passes
            for line in [*map(_described, listed)] or ["There are no passes."]:
                room.print(line)
        case "revoke", [which]:
            await room.call("pass.revoke", pass_id=await _pass_id(room, which))
        case kind, [name, *options] if kind in KINDS:
            fields = dict(map(_option, options))
            _show(room, await room.call("pass.create", fields, name=name, kind=KINDS[kind]))
        case _:
            raise Invalid(_USAGE)


def _option(word: str) -> tuple[str, Any]:
    """A slip is refused, since it would make a looser pass than was meant."""
    if word.lower() in ("hold", "signed", "thread"):
        return word.lower(), True
    if found := re.fullmatch(r"hours=([1-9][0-9]{0,7})|signer=(\w+)", word.lower()):
        return ("hours", int(found[1])) if found[1] else ("signer", found[2])
    raise Invalid(f"{word[:40]} is not an option. {_USAGE}")


async def _pass_id(room: Context, which: str) -> str:
    passes = (await room.call("pass.list")).passes
    ids: dict[str, str] = {each.name.lower(): each.pass_id for each in passes}
    ids |= {each.pass_id: each.pass_id for each in passes}
    if which.lower() not in ids:
        raise NotFound(f"There is no pass {which[:40]}. /pass lists those that hold.")
    return ids[which.lower()]


def _show(room: Context, made: CreatePassResponse) -> None:
    is_local = is_loopback_url(made.url)
    warnings = [made.warning, _LOCAL] if is_local else [made.warning]
    room.print(_described(made.created))
    if made.created.kind == KIND_IMPORT:
        about = "Add this link to the chat service as an MCP server. It is shown only this once."
        room.output.add(Link(about, made.url, warnings))
    else:
        room.print(f"Its A2A address is {made.url}")
        about = "This is its bearer token. It is shown only this once."
        room.output.add(Link(about, made.token, warnings))


def _described(held: Pass) -> str:
    until = held.expires_at.ToDatetime(UTC).astimezone()
    facts = ["an agent's pass" if held.kind == KIND_AGENT else "an import link"]
    facts.append(f"until {until:%Y-%m-%d %H:%M}")
    if held.terms.thread:
        facts.append("works in threads")
    if held.terms.hold:
        facts.append("always held")
    if held.terms.signed:
        facts.append(f"signed by {held.terms.signer or 'any key'}")
    return f"[{held.pass_id}] {held.name}: {', '.join(facts)}."
