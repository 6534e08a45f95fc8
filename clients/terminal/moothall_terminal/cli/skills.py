"""The commands of `moothall skill`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from cyclopts import App

from moothall.cli.flags import Lines

if TYPE_CHECKING:
    from moothall_hostd.tools.skills.store import SkillStore

skill = App(name="skill", help="Add, list and remove the skills that your rooms share.")


@skill.command
def add(source: str, /, *, only: Lines = None, replace: bool = False) -> None:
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
    from moothall.cli import process
    from moothall.cli.text import visible
    from moothall.clock import SYSTEM_CLOCK
    from moothall.errors import storable
    from moothall.state.home import moothall_home
    from moothall.v1.skill_pb2 import AddSkillRequest

    async def install() -> None:
        names = [name for each in only or () for name in storable(each).split(",") if name]
        request = AddSkillRequest(source=storable(source), only=names, replace=replace)
        home = moothall_home()
        added, warnings = await _shelf().add(
            request, Path.cwd(), lambda path: path.is_relative_to(home), SYSTEM_CLOCK
        )
        for each in added:
            done = "Replaced" if each.replaced else "Installed"
            _say(visible(f"{done} {each.name}: {each.description}"))
        for warning in warnings:
            print(visible(warning), file=sys.stderr)

    process.run(install(), json=False, signals=False)


@skill.command(name="list")
def list_skills(*, json: bool = False) -> None:
    """List the installed skills.

    Parameters
    ----------
    json
        Print a line of JSON for each.
    """
    from google.protobuf.json_format import MessageToJson

    from moothall.cli.text import visible
    from moothall_terminal.commands.skills import heading

    skills = _shelf().listed()
    for each in skills:
        plain = f"{visible(heading(each))}\n  {visible(each.description)}"
        _say(MessageToJson(each, indent=None) if json else plain)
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
    _say(f"Removed {_shelf().remove(name)}.")


def _say(text: str) -> None:
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _shelf() -> "SkillStore":
    from moothall.state.home import moothall_home
    from moothall_hostd.tools.skills.store import SkillStore

    return SkillStore(moothall_home())
