"""The command `moothall policy check`."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from cyclopts import App, Parameter

from moothall.cli import stdin
from moothall.cli.flags import Lines
from moothall.cli.text import visible, write_line
from moothall.errors import Invalid, Malformed, MoothallError, Restricted
from moothall.state.home import moothall_home
from moothall.transport.envelope import Envelope, error_json
from moothall_hostd.config_file import ConfigFile, read_config
from moothall_hostd.errors import ToolError
from moothall_hostd.flags import Mode
from moothall_hostd.policy import decide
from moothall_hostd.policy.actions import Action, Write
from moothall_hostd.policy.decide import Situation
from moothall_hostd.policy.rules import spelling
from moothall_hostd.policy.shell.judge import Decision, Judgement
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.tools.shell.bash import command_action
from moothall_hostd.workspace.paths import Outside, Workspace
from moothall_hostd.workspace.secret_scan import SecretScan

policy = App(name="policy")

_ADVICE = 'Send one object a line, such as {"allow":["ls *"],"deny":[],"command":"ls -l"}'


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CheckFlags:
    """The flags of `moothall policy check`."""

    allow: Lines = None
    """A rule such as 'git status *'. It can be repeated."""
    deny: Lines = None
    """A rule such as 'git push *'. It can be repeated."""
    protect: Lines = None
    """A glob for more files that hold secrets. It can be repeated."""
    mode: Mode | None = None
    """The permission mode. The default is the config file's, or ask."""
    tainted: bool = False
    """Judge it as in a guest's run."""
    write: bool = False
    """The argument is a path that the agent would write."""
    workspace: Path | None = None
    """The project's folder. The default is the current one."""
    config: Path | None = None
    """Your config file. The default is config.toml in MOOTHALL_HOME, and none with --batch."""
    batch: bool = False
    """Read JSON lines of allow, deny and command, and write lines of decision and reason."""


@policy.command
def check(command: str | None = None, /, *, flags: CheckFlags = CheckFlags()) -> None:
    """Say whether a command would run, ask or be denied, and why. It is not run.

    Parameters
    ----------
    command
        A shell command, quoted as one argument.
    """
    if flags.batch == (command is not None) or (flags.batch and flags.write):
        raise Invalid("Give either one command, in quotes, or --batch.")
    # A script's lines mean the same on every machine, unless it names a config file.
    plain = flags.batch and not flags.config
    config = ConfigFile() if plain else read_config(moothall_home(), flags.config, None)
    # Nothing runs here, so any folder will do, even one that holds Moothall's state.
    protect = [*config.protect, *(flags.protect or ())]
    own = [moothall_home()]
    workspace = Workspace(flags.workspace or Path(), Path(os.devnull), protect, own)
    situation = Situation(
        mode=flags.mode or config.mode,
        allow=[*map(spelling, [*config.allow, *(flags.allow or ())])],
        deny=[*map(spelling, [*config.deny, *(flags.deny or ())])],
        taint="The run is tainted." if flags.tainted else "",
    )
    # Only a command that reads whole folders needs the scan.
    describe = partial(command_action, workspace, scan=cache(SecretScan(workspace, Redactor()).run))
    if command is None:
        asyncio.run(_batch(describe, situation))
        return
    judgement = (
        _judge_write(command, workspace, situation)
        if flags.write
        else decide.decide(describe(command), situation)
    )
    print(f"{judgement.decision}: {visible(judgement.reason)}")


def _judge_write(path: str, workspace: Workspace, situation: Situation) -> Judgement:
    try:
        real = workspace.resolve(path, writing=True)
        action = Write(workspace.show(real), root=str(workspace.root))
    except Outside as outside:
        action = Write(str(outside.real), folder=str(outside.folder))
    except ToolError as error:
        return Judgement(Decision.DENY, str(error), built_in=True)
    return decide.decide(action, situation)


async def _batch(describe: Callable[[str], Action], situation: Situation) -> None:
    async for line in stdin.lines():
        if not line.decode("utf-8-sig", errors="replace").strip():
            continue
        try:
            write_line(asdict(_judge_line(line, describe, situation)))
        except MoothallError as error:
            write_line({"error": error_json(None, error)["error"]})


def _judge_line(line: bytes, describe: Callable[[str], Action], situation: Situation) -> Judgement:
    try:
        fields = Envelope.parse(line).fields
    except Malformed as error:
        if error.reason == "repeated":
            raise
        raise Malformed(f"This is not a JSON object. {_ADVICE}") from None
    except Restricted:
        raise Restricted("This line is over 1 MiB. Send less.", reason="too_large") from None

    def rules(name: str) -> list[str]:
        texts = fields.get(name, [])
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise Invalid(f'"{name}" must be a list of strings. {_ADVICE}')
        return texts

    if not isinstance(command := fields.get("command"), str):
        raise Invalid(f'"command" must be a string. {_ADVICE}')
    allow, deny = [*situation.allow, *rules("allow")], [*situation.deny, *rules("deny")]
    return decide.decide(describe(command), replace(situation, allow=allow, deny=deny))
