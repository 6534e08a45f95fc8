"""The `moothall` command, to which each installed part adds its subcommands.

A subcommand imports what it needs only when it is chosen, so that `--help` is quick.
"""

import inspect
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from cyclopts import App, ArgumentCollection, CycloptsError, Parameter, Token

from moothall.state.environment import read_variable

Command = Callable[..., None] | tuple[str, str]
"""A function; or "MODULE:NAME" and a line of help, for one that is imported when it is chosen."""


def _from_variables(_app: App, _commands: tuple[str, ...], arguments: ArgumentCollection) -> None:
    for argument in arguments:
        name = "MOOTHALL_" + argument.name.lstrip("-").upper().replace("-", "_")
        if argument.tokens or argument.children:
            continue
        if Path in (argument.hint, *get_args(argument.hint)):
            # For a setting that names a file, NAME_FILE is only another spelling. That file may
            # hold a secret, which must not be taken for the path.
            value = os.environ.get(name, "").strip() or os.environ.get(f"{name}_FILE", "").strip()
        else:
            value = read_variable(name)
        if value:
            for index, each in enumerate(argument.env_var_split(value)):
                argument.append(Token(keyword=name, value=each, source="env", index=index))


def _version() -> str:
    from importlib.metadata import version

    return version("moothall")


def new_app(*commands: Command) -> App:
    app = App(
        name="moothall",
        help="A room where a team works with one coding agent, and the host always decides.",
        help_epilogue="A flag such as --base-url can also come from MOOTHALL_BASE_URL, or from the "
        "file that MOOTHALL_BASE_URL_FILE names.",
        # Markdown would take a third of the time of --help.
        help_format="plaintext",
        version=_version,
        config=_from_variables,
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
    )
    for command in commands:
        if isinstance(command, tuple):
            app.command(command[0], name=command[0].partition(":")[2], help=command[1])
        else:
            app.command(command)
    return app


def run_app(app: App, *subcommand: str) -> None:
    """Run the command line, as if `subcommand` came first in it. A command may be a coroutine."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # In an ASCII locale, printing a name with an accent would otherwise end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    # gRPC reads these as it loads. Its fork handlers can hang a process that starts commands, and
    # its own log lines would repeat, less clearly, what we report.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        command, bound, _ = app.parse_args([*subcommand, *sys.argv[1:]], exit_on_error=False)
        if inspect.iscoroutine(running := command(*bound.args, **bound.kwargs)):
            from moothall.cli import process

            # Ctrl-C at a prompt must not look like success to a script.
            process.run(running, json=bound.arguments.get("json", False), signals=False)
    except CycloptsError:
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        from moothall.cli import process

        with process.reporting(json="--json" in sys.argv):
            raise
