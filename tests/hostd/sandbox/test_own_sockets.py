"""A command's own servers work, and are no way to the host's."""

import os
import shlex
import socket
import subprocess
import tempfile
import uuid
from contextlib import suppress

import pytest

pytestmark = [pytest.mark.older_kernels, pytest.mark.threat("B13")]

PRELUDE = """
import ctypes, errno, os, signal, struct, sys, threading
from socket import *

def fails(action, *arguments):
    try:
        action(*arguments)
    except OSError:
        return True
"""

ORDINARY = """
import asyncio, multiprocessing

def echoes(server, family, address):
    with socket(family) as client:
        client.connect(address)
        with server.accept()[0] as accepted:
            client.close()
            assert accepted.recv(1) == b""

async def serves_without_blocking():
    server = await asyncio.start_server(lambda _, writer: writer.write(b"hi"), "localhost", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname()[:2])
    assert await reader.read(2) == b"hi"

if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
    asyncio.run(serves_without_blocking())

    with socket() as finder:
        finder.bind(("", 0))
        free = ("127.0.0.1", finder.getsockname()[1])
    with create_server(("", free[1])) as server:
        echoes(server, AF_INET, free)
    assert fails(create_connection, free)
    with socket() as unbound:
        unbound.listen()
        echoes(unbound, AF_INET, unbound.getsockname())
    with create_server(("::", 0), family=AF_INET6, dualstack_ipv6=True) as both:
        echoes(both, AF_INET, ("127.0.0.1", both.getsockname()[1]))

    os.umask(0o077)
    for address in ("relative", f"\\0moothall-test-{os.getpid()}"):
        with create_server(address, family=AF_UNIX) as server:
            moved = server.dup()
        echoes(moved, AF_UNIX, moved.getsockname())
    assert os.stat("relative").st_mode & 0o777 == 0o700
"""

TOWARDS_A_PORT = """
host = ("127.0.0.1", int(sys.argv[1]))
fails(socket().connect, host)
fails(socket(AF_INET6).connect, ("::ffff:127.0.0.1", host[1]))
fails(socket().connect, ("0.0.0.0", host[1]))
fails(socket().sendto, b"x", MSG_FASTOPEN, host)
fails(socket().sendmsg, [b"x"], [], MSG_FASTOPEN, host)

# Its own server on the same port: at another address, and at the same one.
for address in ("127.0.0.2", "127.0.0.1", ""):
    with socket() as own:
        own.setsockopt(SOL_SOCKET, SO_REUSEPORT, 1)
        fails(own.bind, (address, host[1])) or fails(own.listen)
        for _ in range(10):
            fails(socket().connect, host)

# One thread changes the address while another connects to it.
own = create_server(("127.0.0.1", 0), backlog=512)
address = ctypes.create_string_buffer(struct.pack("=H2x4s8x", AF_INET, inet_aton(host[0])), 16)

def change():
    while True:
        for port in (own.getsockname()[1], host[1]):
            address[2:4] = port.to_bytes(2, "big")

sys.setswitchinterval(1e-5)
threading.Thread(target=change, daemon=True).start()
for _ in range(100):
    with socket() as client:
        ctypes.CDLL(None).connect(client.fileno(), address, 16)

# With the supervisor gone, if there is one, it tries to be its own.
if "landlock" in sys.argv[2]:
    seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    allow = ctypes.create_string_buffer(struct.pack("=HBBI", 6, 0, 0, 0x7FFF0000))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow)))
    assert ctypes.get_errno() == errno.EPERM
    assert fails(open, f"/proc/{os.getppid()}/mem")
    assert fails(socket().setsockopt, IPPROTO_TCP, 30, 1)
    assert own.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) == b"lo\\0"
    assert fails(own.setsockopt, SOL_SOCKET, SO_BINDTODEVICE, b"")
"""

TOWARDS_A_UNIX_SOCKET = """
abstract = "\\0" + sys.argv[1]
own = create_server("own", family=AF_UNIX)
os.unlink("own")
os.symlink("hosts", "own")
fails(socket(AF_UNIX).connect, "own")
os.unlink("own")
os.link("hosts", "own")
fails(socket(AF_UNIX).connect, "own")

same_name = socket(AF_UNIX, SOCK_SEQPACKET)
same_name.bind(abstract)
same_name.listen()
fails(socket(AF_UNIX).connect, abstract)
"""

SWAPPING_AS_IT_BINDS = """
libc = ctypes.CDLL(None)
os.mkdir("watched")
libc.inotify_add_watch(created := libc.inotify_init(), b"watched", 0x100)
os.chdir("watched")
if not os.fork():
    while True:
        fails(os.link, "../hosts", "../spare")
        os.read(created, 4096)
        fails(os.rename, "../spare", "own")

for _ in range(250):
    with socket(AF_UNIX) as own, socket(AF_UNIX) as client:
        fails(os.unlink, "own")
        fails(own.bind, "own") or fails(client.connect, "own") or client.send(b"x")
"""


def run(shell, code, *arguments, **options):
    (shell.workspace / "program.py").write_text(PRELUDE + code)
    words = shlex.join(map(str, arguments))
    return shell.allows(f"exec python program.py {words}", **options)


def received_by(server):
    """The first byte of each connection that waits, once the command has ended."""
    server.setblocking(False)
    received = []
    with suppress(BlockingIOError):
        while True:
            with server.accept()[0] as accepted:
                received.append(accepted.recv(1))
    return received


def test_its_own_servers_and_a_forkserver_pool_work(shell, tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 80)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    run(shell, ORDINARY)


def test_no_trick_reaches_a_port_of_the_hosts(shell):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True, backlog=512) as server:
        run(shell, TOWARDS_A_PORT, server.getsockname()[1], shell.mechanism)
        assert received_by(server) == []


def test_its_own_unix_socket_is_no_way_to_the_hosts(shell, short_folder):
    shell.workspace, name = short_folder, f"moothall-test-{uuid.uuid4()}"
    with (
        socket.create_server(f"{short_folder}/hosts", family=socket.AF_UNIX) as by_path,
        socket.create_server(f"\0{name}", family=socket.AF_UNIX) as abstract,
    ):
        run(shell, TOWARDS_A_UNIX_SOCKET, name, network=True)
        assert received_by(by_path) == received_by(abstract) == []


def test_the_hosts_socket_cannot_be_passed_off_as_one_that_it_binds(shell_under, short_folder):
    shell = shell_under("landlock-5")
    shell.workspace = short_folder
    with socket.create_server(f"{short_folder}/hosts", family=socket.AF_UNIX, backlog=512) as host:
        run(shell, SWAPPING_AS_IT_BINDS)
        # The supervisor finds out by connecting, and sends nothing.
        assert not any(received_by(host))


def test_a_port_that_it_stops_serving_cannot_become_the_hosts_meanwhile(shell_under):
    shell = shell_under("landlock")
    serve = (
        "from socket import *; s = create_server(('127.0.0.1', 0)); port = s.getsockname()[1];"
        "s.shutdown(SHUT_RDWR); print(port, flush=True); import signal; signal.pause()"
    )
    with shell.start(f"python -c {shlex.quote(serve)}") as process:
        port = int(process.stdout.readline())
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", port))


def test_where_no_supervisor_can_listen_a_command_has_no_tcp(shell_under):
    """As in a sandbox inside another, since a process can be under only one."""
    shell = shell_under("landlock")
    with shell.sandbox.confine(network=False, masked=(), environment=os.environ) as inside:
        supervisor = inside.prefix[inside.prefix.index("--") + 1 :]
        command = [*inside.prefix, *supervisor, "python", "-c", "import socket; socket.socket()"]
        done = subprocess.run(
            command, env=inside.environment, cwd=shell.workspace, capture_output=True, text=True
        )
    assert "PermissionError" in done.stderr
