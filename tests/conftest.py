import os

os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import shutil
import socket
import tempfile
from contextlib import AsyncExitStack

import pytest
import trustme
from hypothesis import settings

from moothall.errors import storable
from moothall.server.serving import Tls
from moothall_hostd.redaction.environment import is_secret_name
from support.clients.programs import Program
from support.clients.terminal import Terminal
from support.clock import ManualClock
from support.models.scripted import serve_model
from support.rooms import OpenRoom, Relay
from support.servers.directory import Directory
from support.servers.redis import Redis
from support.teams import Team

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's own rooms, keys or proxies."""
    for name in list(os.environ):
        if is_secret_name(name) or name.upper().endswith(("_BASE_URL", "_PROXY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MOOTHALL_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "app").mkdir()
    return tmp_path / "app"


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def open_room(stack, home, workspace, clock):
    """hostd is on the manual clock. The relay and the clients are on the real one."""
    return lambda **options: OpenRoom(stack, home, workspace, clock).open(**options)


@pytest.fixture
def start_relay(stack):
    async def start(**settings):
        relay = await Relay(**settings).start()
        stack.push_async_callback(relay.stop)
        return relay

    return start


@pytest.fixture
def start_gateway(stack):
    async def start(relay, **settings):
        # Imported here, as its SDKs take seconds to load.
        from support.servers.gateway import Gateway

        gateway = await Gateway(relay, **settings).start()
        stack.push_async_callback(gateway.stop)
        return gateway

    return start


@pytest.fixture
def start_directory(stack, tmp_path, clock):
    """With its admin, Hana."""

    async def start(**settings):
        directory = await Directory(tmp_path / "directory", clock, **settings).start()
        stack.push_async_callback(directory.stop)
        return await directory.with_admin()

    return start


@pytest.fixture
async def team(stack, tmp_path, clock, start_directory):
    return await Team(stack, tmp_path, clock).start(await start_directory())


@pytest.fixture
def dead_port():
    """Ours, so that nothing else answers there, and not listening."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused.getsockname()[1]


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A certificate for loopback, from an authority that our clients then trust."""
    authority, tls = trustme.CA(), Tls(tmp_path / "cert.pem", tmp_path / "key.pem")
    issued = authority.issue_cert("127.0.0.1", "localhost")
    issued.cert_chain_pems[0].write_to_path(tls.certificate)
    issued.private_key_pem.write_to_path(tls.key)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return tls


@pytest.fixture
def start_redis(stack):
    async def start():
        redis = await Redis(stack.enter_context(tempfile.TemporaryDirectory())).start()
        stack.push_async_callback(redis.stop)
        return redis

    return start


@pytest.fixture
def start_nodes(start_relay, start_redis, home):
    """Relays that share their keys and a Redis, which each has as `redis`."""

    async def start(count, **settings):
        redis = await start_redis()
        shared = {"redis": redis.url, "keys": home / "keys"}
        nodes = [await start_relay(**shared, **settings) for _ in range(count)]
        for node in nodes:
            node.redis = redis
        return nodes

    return start


@pytest.fixture
def start_model(stack):
    return lambda *replies: stack.enter_async_context(serve_model(replies))


@pytest.fixture
def moothall(stack, workspace):
    async def start(*arguments, **options):
        program = await Program.start(*arguments, **{"cwd": workspace} | options)
        stack.push_async_callback(program.stop)
        return program

    return start


@pytest.fixture
def on_terminal(moothall, stack):
    return lambda *arguments, **env: Terminal().start(moothall, stack, *arguments, **env)


def pytest_collection_modifyitems(items):
    """A test is skipped where its program is missing. In CI it runs, and fails."""
    for item in items:
        for program in (name for mark in item.iter_markers("needs") for name in mark.args):
            if not shutil.which(program) and not os.environ.get("CI"):
                item.add_marker(pytest.mark.skip(reason=f"{program} is not installed"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A library may log a test's lone surrogate, and xdist's worker dies on passing one on."""
    report = yield
    report.sections = [(title, storable(text)) for title, text in report.sections]
    return report
