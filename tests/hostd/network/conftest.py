import asyncio
import os
import socket
from ipaddress import ip_address, ip_interface

import pytest

from moothall_hostd.sandbox.network.dialer import Dialer
from support.servers.site import serve_site


class FakeInternet:
    """Names lead where the test says, and every connection goes to the test's own site."""

    def __init__(self, port):
        self.port = port
        self.names = {}
        """Any other name under .test has a public address."""
        self.lookups, self.connections = [], []
        own = [ip_interface("198.100.7.7/24"), ip_interface("2a00:1:2:3::7/64")]
        self.dialer = Dialer(self._resolve, self._connect, lambda: own)

    async def _resolve(self, name):
        self.lookups.append(name)
        if not name.endswith(".test"):
            raise socket.gaierror
        return [ip_address(each) for each in self.names.get(name, ["93.184.215.14"])]

    async def _connect(self, address, port):
        self.connections.append((str(address), port))
        return await asyncio.open_connection("127.0.0.1", self.port)


@pytest.fixture(autouse=True)
def no_proxy_or_index(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.lower().startswith(("pip_", "uv_", "npm_")):
            monkeypatch.delenv(name)


@pytest.fixture
def site(tmp_path):
    (folder := tmp_path / "site").mkdir()
    (folder / "hello").write_text("hello\n")
    return folder


@pytest.fixture
async def internet(stack, site):
    return FakeInternet(await stack.enter_async_context(serve_site(site)))
