"""`python -m moothall_SERVICE` is `moothall SERVICE`."""

import os
import runpy
import sys

import pytest

from moothall_terminal.cli.main import main


@pytest.mark.parametrize("service", ["directory", "gateway", "hostd", "relay"])
def test_a_services_own_main_has_the_flags_and_errors_of_its_subcommand(
    service, monkeypatch, capsys
):
    def outcome(start, *arguments):
        monkeypatch.setattr(sys, "argv", ["moothall", *arguments])
        try:
            start()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    def own_main():
        runpy.run_module(f"moothall_{service}", run_name="__main__")

    monkeypatch.setattr(os, "environ", {**os.environ})
    status, said, _ = shown = outcome(own_main, "--help")
    assert (status, said.splitlines()[0]) == (0, f"Usage: moothall {service} [OPTIONS]")
    assert shown == outcome(main, service, "--help")
    refused = outcome(own_main, "--no-such-flag")
    assert refused[0] == 2
    assert refused == outcome(main, service, "--no-such-flag")
