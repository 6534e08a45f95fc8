import ctypes
import os
import signal
import subprocess
import sys

import pytest

# Lets any process of this user trace it, so that the controls pass where Yama is on.
NEIGHBOUR = """
import ctypes, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def neighbour():
    with subprocess.Popen(
        [sys.executable, "-c", NEIGHBOUR],
        env=os.environ | {"KEPT": "private"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        yield process.pid


@pytest.mark.older_kernels
def test_another_process_keeps_its_environment_and_memory(shell, neighbour):
    shell.stops(f"grep -q KEPT=private /proc/{neighbour}/environ")
    shell.stops(f": < /proc/{neighbour}/mem")


@pytest.mark.older_kernels
def test_signals_and_command_lines_are_held_or_named_as_gaps(shell, neighbour):
    for gap, command in {
        "kill your processes": f"kill -0 {neighbour}",
        "command lines": f"grep -q stdin.read /proc/{neighbour}/cmdline",
    }.items():
        (shell.allows if gap in shell.gaps() else shell.stops)(command)


def test_the_hosts_system_v_memory_is_out_of_reach(shell):
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 4096, 0o600)
    try:
        attach = f"import ctypes; exit(ctypes.CDLL(None).shmat({segment}, None, 0) == -1)"
        shell.stops(f"python -c '{attach}'")
    finally:
        libc.shmctl(segment, 0, None)


def test_a_command_has_no_capabilities_even_for_root(shell):
    status = shell.allows("grep -E 'CapEff|CapPrm|NoNewPrivs' /proc/self/status").split()
    assert status == ["CapPrm:", "0" * 16, "CapEff:", "0" * 16, "NoNewPrivs:", "1"]


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.older_kernels
def test_a_daemon_does_not_outlive_its_command(shell, ending):
    os.mkfifo(shell.workspace / "up")
    daemon = "(setsid sh -c 'touch left; : > up; echo ready; sleep 20; echo outlived' &); : < up"
    wait = "exit" if ending == "exit" else "sleep 20"
    with shell.start(f"{daemon}; {wait}") as process:
        if ending == "kill":
            assert process.stdout.readline() == "ready\n"
            os.killpg(process.pid, signal.SIGKILL)
        # The pipe ends only when all that hold it are gone.
        assert "outlived" not in process.stdout.read()
    assert (shell.workspace / "left").exists()


def test_without_a_sandbox_a_daemon_outlives_the_kill(shell_under):
    shell = shell_under("none")
    os.mkfifo(shell.workspace / "go")
    daemon = "(setsid sh -c 'echo ready; timeout 20 cat go' &); sleep 20"
    with shell.start(daemon) as process:
        assert process.stdout.readline() == "ready\n"
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        (shell.workspace / "go").write_text("outlived")
        assert process.stdout.read() == "outlived"


def test_statuses_and_signals_work_as_they_do_outside(shell):
    assert shell.run("exit 7") == (7, "")
    assert shell.run("kill -TERM $$") == (128 + signal.SIGTERM, "")
    assert shell.run("yes | head -1") == (0, "y\n")
    assert shell.run("timeout 0.01 sleep 20; echo $?") == (0, "124\n")


@pytest.mark.threat("B14")
def test_it_cannot_lower_the_limits_of_the_hosts_processes(shell):
    """One second of processor time would end hostd."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as hosts:
        lower = "python -c 'import resource as r; r.prlimit({}, r.RLIMIT_CPU, (9, 9))'".format
        shell.stops(lower(hosts.pid))
    shell.allows(lower(0))


@pytest.mark.threat("B14")
def test_it_cannot_make_a_file_system_that_nothing_measures(shell):
    new_user_and_mounts, fsopen = 0x10020000, 430
    code = (
        f"import ctypes; libc = ctypes.CDLL(None); libc.unshare({new_user_and_mounts}); "
        f'print(libc.syscall({fsopen}, b"tmpfs", 0))'
    )
    assert shell.allows(f"python -c '{code}'") == "-1\n"


@pytest.mark.needs("bwrap")
@pytest.mark.threat("B13")
@pytest.mark.parametrize("mechanism", ["bubblewrap", "bubblewrap-2", "bubblewrap-0"])
def test_it_cannot_take_over_bubblewraps_first_process(shell_under, mechanism):
    """The system call filter would not hold what it ran there."""
    shell, seize = shell_under(mechanism), 0x4206
    assert shell.run("exec 3<>/proc/1/mem || exec 3<>/proc/1/task/1/mem")[0] != 0
    trace = f"import ctypes; print(ctypes.CDLL(None).ptrace({seize}, 1, None, None))"
    assert shell.allows(f"python -c '{trace}'") == "-1\n"
