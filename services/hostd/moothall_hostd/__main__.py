from moothall.cli.app import new_app, run_app
from moothall_hostd.cli import hostd

run_app(new_app(hostd), "hostd")
