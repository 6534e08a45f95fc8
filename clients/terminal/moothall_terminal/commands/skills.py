"""The commands that list, add and remove skills."""

import re

from moothall.errors import Invalid
from moothall.v1.skill_pb2 import Skill
from moothall_terminal.commands.command import Context, command
from moothall_terminal.view import changes
from moothall_terminal.view.screen import YELLOW

_USAGE = "Use /skill, /skill add SOURCE [--only NAME] [--replace], or /skill remove NAME."
_ONLY = re.compile(r"\s--only[=\s]\s*(\S+)")
_REPLACE = re.compile(r"\s--replace(?!\S)")


def heading(skill: Skill) -> str:
    source = f", from {skill.source}" if skill.source else ""
    return f"{skill.name} ({changes.counted(skill.files, 'file')}{source})"


@command("/skills", "skill.list")
async def show_skills(room: Context, _: str) -> None:
    """List the skills that the agent can read."""
    skills = (await room.call("skill.list")).skills
    for skill in skills:
        room.print(f"{heading(skill)}: {skill.description}")
    if not skills:
        room.print("There are no skills. The host adds one with /skill add SOURCE.")


@command("/skill add|remove", "skill.add", "skill.remove", words=["add", "remove"])
async def skill(room: Context, words: str) -> None:
    """Add skills from a folder, archive or git URL, or remove one."""
    verb, *rest = words.split(maxsplit=1) or ["list"]
    match verb.lower(), rest:
        case "list", []:
            await show_skills.run(room, "")
        case "add", [more]:
            await _add(room, f" {more}")
        case "remove", [name]:
            await room.call("skill.remove", name=name)
        case _:
            raise Invalid(_USAGE)


async def _add(room: Context, words: str) -> None:
    # A path that is dragged into a terminal arrives quoted, or with its spaces escaped.
    source = _REPLACE.sub("", _ONLY.sub("", words)).strip().strip("'\"").replace("\\ ", " ")
    if not source or " --" in f" {source}":
        raise Invalid(_USAGE)
    only = [name for names in _ONLY.findall(words) for name in names.split(",") if name]
    replace = bool(_REPLACE.search(words))
    added = await room.call("skill.add", source=source, only=only, replace=replace)
    for warning in added.warnings:
        room.print(warning, YELLOW)
