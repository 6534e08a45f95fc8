"""The commands of `moothall skill`."""

import sys
from pathlib import Path

from cyclopts import App
from google.protobuf.json_format import MessageToJson

from moothall.cli.flags import Lines
from moothall.cli.text import visible
from moothall.clock import SYSTEM_CLOCK
from moothall.errors import storable
from moothall.state.home import moothall_home
from moothall.v1.skill_pb2 import AddSkillRequest
from moothall_hostd.tools.skills.store import SkillStore
from moothall_terminal.cli.rooms import JsonEach
from moothall_terminal.commands.skills import heading

skill = App(name="skill")


@skill.command
async def add(source: str, /, *, only: Lines = None, replace: bool = False) -> None:
    """Install the skills that a source holds.

    Parameters
    ----------
    source
        A folder, a zip or tar archive, a SKILL.md, or a git URL with an optional #BRANCH.
    only
        The name of a skill to install. It can be repeated. The default is all.
    replace
        Take the place of installed skills that have the same names.
    """
    names = [name for each in only or () for name in storable(each).split(",") if name]
    request = AddSkillRequest(source=storable(source), only=names, replace=replace)
    home = moothall_home()
    added, warnings = await SkillStore(home).add(
        request, Path.cwd(), lambda path: path.is_relative_to(home), SYSTEM_CLOCK
    )
    for each in added:
        done = "Replaced" if each.replaced else "Installed"
        print(visible(f"{done} {each.name}: {each.description}"))
    for warning in warnings:
        print(visible(warning), file=sys.stderr)


@skill.command(name="list")
def list_skills(*, json: JsonEach = False) -> None:
    """List the installed skills."""
    skills = SkillStore(moothall_home()).listed()
    for each in skills:
        plain = f"{visible(heading(each))}\n  {visible(each.description)}"
        print(MessageToJson(each, indent=None) if json else plain)
    if not (skills or json):
        print("There are no skills. `moothall skill add SOURCE` adds one.")


@skill.command
def remove(name: str, /) -> None:
    """Remove a skill from all of your rooms.

    Parameters
    ----------
    name
        As `moothall skill list` shows it.
    """
    print(f"Removed {SkillStore(moothall_home()).remove(name)}.")
