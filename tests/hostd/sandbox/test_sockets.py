import shlex
import socket
import uuid

import pytest

pytestmark = pytest.mark.older_kernels


def python(code):
    return f"python -c {shlex.quote('from socket import *; ' + code)}"


def test_the_network_is_closed_until_it_is_granted(shell):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = python(f"create_connection({server.getsockname()})")
        shell.stops(connect)
        shell.allows(connect, network=True)


def test_no_datagram_leaves_without_the_network(shell):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))

        def send(text):
            return python(f"socket(type=SOCK_DGRAM).sendto({text}, {server.getsockname()})")

        shell.run(send(b"confined"))
        shell.unconfined(send(b"free"))
        assert server.recv(100) == b"free"


@pytest.mark.parametrize("network", [False, True])
def test_the_hosts_unix_sockets_are_out_of_reach(shell, short_folder, network):
    for name in ("app", "read"):
        (short_folder / name).mkdir()
    shell.workspace, shell.readable = short_folder / "app", [short_folder / "read"]
    paths = [f"{short_folder}/{name}" for name in ("sock", "app/sock", "read/sock")]
    for address in (*paths, f"\0moothall-test-{uuid.uuid4()}"):
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(address)
            server.listen()
            shell.stops(python(f"socket(AF_UNIX).connect({address!r})"), network=network)


@pytest.mark.parametrize("kind", ["SOCK_DGRAM", "SOCK_RAW"])
def test_a_socket_pair_cannot_be_turned_on_the_hosts_socket(shell, short_folder, kind):
    shell.workspace = short_folder
    for address in (f"{short_folder}/sock", f"\0moothall-test-{uuid.uuid4()}"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
            server.bind(address)
            send = python(f"socketpair(AF_UNIX, {kind})[0].sendto(b'x', {address!r})")
            shell.stops(send, network=True)


def test_a_commands_own_unix_sockets_work(shell):
    command = 'cd "$TMPDIR"; ' + python(
        "import os; s = socket(AF_UNIX); name = f'moothall-test-{os.getpid()}'; s.bind(name);"
        "s.listen(); socket(AF_UNIX).connect(name)"
    )
    shell.allows(command)


def test_io_uring_is_refused_as_it_makes_sockets_unfiltered(shell):
    # With no arguments the kernel would answer EFAULT, and the filter answers EPERM.
    call = "import ctypes as c; c.CDLL(None, use_errno=True).syscall(425, 0, None)"
    assert shell.allows(python(f"{call}; print(c.get_errno())")) == "1\n"


@pytest.mark.needs("bwrap")
def test_bubblewrap_gives_a_command_a_loopback_of_its_own(shell_under):
    serve = python("s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())")
    shell_under("bubblewrap").allows(serve)
