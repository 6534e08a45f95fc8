"""The commands of `moothall policy`."""

from dataclasses import dataclass
from pathlib import Path

from cyclopts import App, Parameter

from moothall.cli.flags import Lines
from moothall_terminal.cli.flags import Mode

policy = App(name="policy", help="Try rules and modes out.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class CheckFlags:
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


_NO_FLAGS = CheckFlags()


@policy.command
def check(command: str | None = None, /, *, flags: CheckFlags = _NO_FLAGS) -> None:
    """Say whether a command would run, ask or be denied, and why. It is not run.

    Parameters
    ----------
    command
        A shell command, quoted as one argument.
    """
    from moothall_terminal.cli.handlers import policy_check

    policy_check.check(command, flags)
