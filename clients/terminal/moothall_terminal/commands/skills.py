"""What /skill takes."""

import re

from moothall.client import Room
from moothall.errors import Invalid
from moothall.v1.skill_pb2 import Skill
from moothall_terminal.view.output import Output
from moothall_terminal.view.screen import YELLOW

_USAGE = "Use /skill, /skill add SOURCE [--only NAME] [--replace], or /skill remove NAME."
_ONLY = re.compile(r"\s--only[=\s]\s*(\S+)")
_REPLACE = re.compile(r"\s--replace(?!\S)")


def heading(skill: Skill) -> str:
    source = f", from {skill.source}" if skill.source else ""
    return f"{skill.name} ({skill.files:,} file{'s' * (skill.files != 1)}{source})"


async def show(room: Room, output: Output) -> None:
    skills = (await room.call("skill.list")).skills
    for skill in skills:
        output.note(f"{heading(skill)}: {skill.description}", "")
    if not skills:
        output.note("There are no skills. The host adds one with /skill add SOURCE.", "")


async def handle_input(room: Room, output: Output, words: str) -> None:
    verb, *rest = words.split(maxsplit=1) or ["list"]
    match verb.lower(), rest:
        case "list", []:
            await show(room, output)
        case "add", [more]:
            await _add(room, output, f" {more}")
        case "remove", [name]:
            await room.call("skill.remove", name=name)
        case _:
            raise Invalid(_USAGE)


async def _add(room: Room, output: Output, words: str) -> None:
    # A path that is dragged into a terminal arrives quoted, or with its spaces escaped.
    source = _REPLACE.sub("", _ONLY.sub("", words)).strip().strip("'\"").replace("\\ ", " ")
    if not source or " --" in f" {source}":
        raise Invalid(_USAGE)
    only = [name for names in _ONLY.findall(words) for name in names.split(",") if name]
    replace = bool(_REPLACE.search(words))
    added = await room.call("skill.add", source=source, only=only, replace=replace)
    for warning in added.warnings:
        output.note(warning, YELLOW)
