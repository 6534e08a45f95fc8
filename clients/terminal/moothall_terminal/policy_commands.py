"""The commands of `moothall policy`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter


def _one_a_line(_type: object, value: str) -> list[str]:
    """A rule has spaces in it, so a variable cannot separate rules by them."""
    return [line for line in value.split("\n") if line.strip()]


policy = App(name="policy", help="Try command rules out.")
Rules = Annotated[list[str] | None, Parameter(env_var_split=_one_a_line)]


@policy.command
def check(
    command: str | None = None,
    /,
    *,
    allow: Rules = None,
    deny: Rules = None,
    workspace: Path | None = None,
    batch: bool = False,
) -> None:
    """Say whether rules allow a command, deny it or ask, and why. The command is not run.

    Parameters
    ----------
    command
        A shell command, quoted as one argument.
    allow
        A rule such as 'git status *'. It can be repeated.
    deny
        A rule such as 'git push *'. It can be repeated.
    workspace
        The project's folder. The default is the current one.
    batch
        Read JSON lines of allow, deny and command, and write lines of decision and reason.
    """
    from moothall_terminal import policy_check

    policy_check.check(command, allow or [], deny or [], workspace, batch=batch)
