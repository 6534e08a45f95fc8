from moothall.cli.app import new_app, run_app
from moothall_hostd.cli import add_commands

run_app(new_app(add_commands), "hostd")
