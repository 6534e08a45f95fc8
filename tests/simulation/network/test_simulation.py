"""The seeds that CI plays. Each run is a process, since it replaces sockets, time and logging."""

import os
import subprocess
import sys

import pytest

from simulation.network.quotas import SEEDS, shortfalls
from support import ROOT


def simulate(*arguments, hashing="random"):
    return subprocess.run(
        [sys.executable, "-m", "simulation.network", *arguments],
        cwd=ROOT / "tests",
        env=os.environ | {"PYTHONHASHSEED": hashing},
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.timeout(600)
def test_every_promise_holds_through_faults_of_every_kind():
    run = simulate(f"0-{SEEDS}")

    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.endswith(f"\n0 of {SEEDS} seeds failed\n")


def test_a_failure_names_a_command_that_replays_it_exactly():
    run = simulate("0-4", "--without", "retry-ids")
    failure, replay = run.stdout.splitlines()[:2]
    arguments = replay.partition(" -m simulation.network ")[2].split()

    first, second = (simulate(*arguments, hashing=hashing) for hashing in "12")

    assert run.returncode == first.returncode == 1
    assert "broke a call happens once" in failure
    assert "the calm begins" in first.stdout
    assert f"{failure}\n{replay}" in first.stdout
    assert first.stdout == second.stdout


@pytest.mark.parametrize(
    ("guard", "promise"),
    [("history-filter", "only what it may see"), ("asking", "no tool unapproved")],
)
def test_the_checks_notice_a_guard_that_is_taken_out(guard, promise):
    run = simulate("0-4", "--without", guard)

    assert run.returncode == 1
    assert f"broke {promise}" in run.stdout


def test_seeds_that_met_no_fault_do_not_pass():
    assert any("hostd crashed" in line for line in shortfalls({"a guest got in": 999}, SEEDS))
