"""The built-in deny rule, against every way to start Moothall that is installed."""

import tomllib

import pytest

from moothall_hostd.policy.shell.judge import judge_command
from moothall_terminal.cli.main import app
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / x for x in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]
# A new command or main fails these tests until it is either denied or listed here.
SPARED_COMMANDS = {
    *("account", "audit", "demo", "directory", "doctor", "gateway", "join"),
    *("logout", "mcp", "policy", "relay", "rooms", "skill", "team"),
}
SPARED_MAINS = {"moothall_directory", "moothall_gateway", "moothall_relay"}


def is_denied(command):
    return judge_command(command, [], []).built_in


@pytest.mark.parametrize("program", [*PROJECT["project"]["scripts"], "python -m moothall_terminal"])
def test_each_command_that_gives_the_hosts_seat_or_credentials_is_denied(program):
    commands = [name for name in app if not name.startswith("-")]
    assert {name for name in commands if not is_denied(f"{program} {name}")} == SPARED_COMMANDS


def test_each_main_that_can_run_or_attach_to_a_room_is_denied():
    mains = [package.name for package in PACKAGES if (package / "__main__.py").exists()]
    assert {main for main in mains if not is_denied(f"python -m {main} attach")} == SPARED_MAINS
    assert is_denied("python -m moothall_hostd")
