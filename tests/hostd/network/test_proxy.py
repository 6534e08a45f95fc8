"""The proxy by itself: where it lets a connection go, and what it makes of bad requests."""

import asyncio
import base64
import socket
from ipaddress import ip_address

import pytest

from moothall.errors import Denied, Invalid, MoothallError
from moothall.v1.events_pb2 import Event
from moothall.v1.network_pb2 import NetworkAllowed
from moothall_hostd.policy.destination import Destination
from moothall_hostd.sandbox.network.addresses import Scope, own_interfaces, scope_of
from moothall_hostd.sandbox.network.gate import Gate
from moothall_hostd.sandbox.network.project_names import ProjectNames
from moothall_hostd.sandbox.network.proxy import MAX_CONNECTIONS, MAX_HEAD_BYTES, Proxy

pytestmark = pytest.mark.threat("B13")

LOCAL = [
    *("127.0.0.1", "127.8.9.1", "0.0.0.0", "0.1.2.3", "169.254.0.9", "224.0.0.1", "240.0.0.1"),
    *("255.255.255.255", "192.0.0.192", "198.18.0.1", "168.63.129.16", "100.100.100.200"),
    *("::1", "::", "fe80::1", "fec0::1", "ff02::1", "ff0e::1", "::127.0.0.1", "::ffff:127.0.0.1"),
    *("::ffff:0:a00:1", "2002:7f00:1::", "2001:0:1::1", "64:ff9b::7f00:1", "64:ff9b::a00:1"),
    *("64:ff9b:1::1", "198.100.7.7", "::ffff:198.100.7.7", "64:ff9b::198.100.7.7", "2a00:1:2:3::7"),
]
PRIVATE = ["10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "2a00:1:2:3::8"]
PUBLIC = ["93.184.215.14", "2a00:9::1", "64:ff9b::5db8:d70e"]


class ListedNames(Gate):
    def __init__(self):
        self.allowed, self.asked = {"a.test:80", "a.test:443"}, []

    async def admit(self, destination, reason="", warning=""):
        self.asked.append((str(destination), warning))
        if str(destination) not in self.allowed:
            raise Denied("No.")


@pytest.fixture
def gate():
    return ListedNames()


@pytest.fixture
async def port(stack, gate, internet):
    link = await stack.enter_async_context(Proxy(gate, internet.dialer).serving())
    link.listen_on_host()
    return link.port


@pytest.fixture
def send(port):
    async def exchange(request):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(request.encode("latin-1"))
        try:
            return (await reader.read()).decode("latin-1")
        finally:
            writer.close()

    return exchange


def get(authority):
    return f"GET http://{authority}/hello HTTP/1.1\r\nHost: x\r\n\r\n"


def tunnel(authority):
    return f"CONNECT {authority} HTTP/1.1\r\nHost: x\r\n\r\nGET /hello HTTP/1.0\r\n\r\n"


def status(response):
    return int(response.split()[1])


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("Example.ORG.:443", "example.org:443"),
        ("xn--bcher-kva.test:0080", "xn--bcher-kva.test:80"),
        ("[2001:DB8:0::1]:80", "[2001:db8::1]:80"),
        ("[::ffff:7f00:1]:80", "127.0.0.1:80"),
    ],
)
def test_a_destination_has_one_spelling(written, name):
    assert str(Destination.parse(written)) == name


def test_what_could_mislead_the_host_is_no_destination():
    numbers = ("2130706433", "0x7f.1", "0x7f000001", "0177.0.0.1", "127.1", "1.2.3.4.5", "a.0x")
    names = ("", "a..b", "a@b", "a b", "a\n", "\u212a.test", "a" * 64, "a." * 128, "[fe80::1%lo]")
    for written in (*(f"{host}:80" for host in (*numbers, *names)), "a", "a:0", "a:65536"):
        with pytest.raises(Invalid):
            Destination.parse(written)


def test_the_machines_own_addresses_are_found():
    assert ip_address("127.0.0.1") in [each.ip for each in own_interfaces()]
    assert scope_of(ip_address(PUBLIC[0]), []) is Scope.PUBLIC


async def test_a_name_leads_only_to_a_public_address(send, gate, internet):
    for address in (*LOCAL, *PRIVATE):
        internet.names["a.test"] = [address]
        assert status(await send(get("a.test"))) == 403, address
    assert internet.connections == []
    assert len(gate.asked) == len(LOCAL) + 2 * len(PRIVATE)

    for address in PUBLIC:
        internet.names["a.test"] = [*LOCAL, *PRIVATE, address]
        assert (await send(tunnel("a.test:443"))).endswith("hello\n")
    assert internet.connections == [(address, 443) for address in PUBLIC]


async def test_a_local_address_needs_a_yes_that_names_it(send, gate, internet):
    gate.allowed |= {"10.1.2.3:80", "127.0.0.2:80"}
    internet.names["a.test"] = ["10.1.2.3"]
    assert (await send(get("a.test"))).endswith("hello\n")
    assert (await send(get("[::ffff:127.0.0.2]"))).endswith("hello\n")
    assert status(await send(get("127.0.0.3"))) == 403
    assert internet.connections == [("10.1.2.3", 80), ("127.0.0.2", 80)]
    assert "private network" in dict(gate.asked)["10.1.2.3:80"]
    assert "on this machine" in dict(gate.asked)["127.0.0.2:80"]


async def test_no_yes_opens_one_of_hostds_ports(send, gate, internet):
    with socket.create_server(("127.0.0.1", 0)) as own:
        port = own.getsockname()[1]
        internet.names["a.test"] = ["172.17.0.1"]
        for host in ("127.0.0.1", "0.0.0.0", "[::1]", "198.100.7.7", "172.17.0.1", "a.test"):
            gate.allowed.add(f"{host}:{port}")
            assert "Moothall's own" in await send(tunnel(f"{host}:{port}"))
    assert internet.connections == []


async def test_a_plain_request_goes_to_the_site_in_its_url_alone(send, internet):
    head = "POST http://a.test?q HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\n"
    response = await send(f"{head}Content-Length: 4\r\n\r\nbody{get('b.test')}")
    assert "POST /?q HTTP/1.1\nHost: a.test\nContent-Length: 4\nConnection: close\n" in response
    assert "body" in response
    assert internet.lookups == ["a.test"]


async def test_a_large_download_arrives_whole(send, site):
    (site / "hello").write_text(text := "0123456789" * 1_000_000)
    for request in (get("a.test"), tunnel("a.test:443")):
        assert (await send(request)).partition("GMT\r\n")[2].endswith(text)


async def test_a_bad_request_is_told_why(send, gate):
    gate.allowed.add("missing:80")
    long_head = "GET http://a.test/ HTTP/1.1\r\nX: ".ljust(MAX_HEAD_BYTES + 1, "x")
    for request, expected in {
        "\x16\x03\x01 not http\r\n\r\n": 400,
        "GET /hello HTTP/1.1\r\nHost: a.test\r\n\r\n": 400,
        get("a.test@b.test"): 400,
        tunnel("a.test"): 400,
        long_head: 431,
        get("missing"): 502,
    }.items():
        assert status(await send(request)) == expected, request[:40]


async def test_connections_over_the_limit_wait_for_a_place(stack, port, gate):
    async def connect(request):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        stack.callback(writer.close)
        writer.write(request.encode())
        return reader, writer

    held = [await connect("") for _ in range(MAX_CONNECTIONS)]
    late, _ = await connect(get("late.test"))
    reader, writer = held[-1]
    writer.write(get("a.test").encode())
    assert (await reader.read()).endswith(b"hello\n")
    assert status(await late.read()) == 403
    assert [name for name, _ in gate.asked] == ["a.test:80", "late.test:80"]


async def test_the_hosts_own_proxy_is_used_and_its_login_stays_outside(
    stack, send, gate, internet, monkeypatch
):
    heads = []

    async def company_proxy(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        if b"a.test" in head:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            writer.write(b"HTTP/1.0 200 OK\r\n\r\nfrom afar")
        else:
            writer.write(b"HTTP/1.1 403 No\r\n\r\nYou sent: " + head)
        writer.close()

    server = await asyncio.start_server(company_proxy, "127.0.0.1", 0)
    stack.callback(server.close)
    address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    monkeypatch.setenv("all_proxy", f"http://hana:pass%40word@{address}")
    monkeypatch.setenv("no_proxy", "near.test")
    gate.allowed |= {"unknown-here:80", "near.test:80", "b.test:80"}
    login = base64.b64encode(b"hana:pass@word")

    assert "from afar" in await send(get("a.test"))
    assert [login in head for head in heads] == [True, False]
    refused = await send(get("unknown-here"))
    assert "own proxy answered with status 403" in refused
    assert login.decode() not in refused
    assert (await send(get("near.test"))).endswith("hello\n")
    internet.names["b.test"] = [PUBLIC[0], "127.0.0.1"]
    assert status(await send(get("b.test"))) == 403
    assert len(heads) == 3

    monkeypatch.setenv("all_proxy", f"socks5://hana:password@{address}")
    assert "must be an http:// or https:// URL" in await send(get("a.test"))


async def test_a_projects_names_are_its_own_and_a_damaged_list_allows_none(home, workspace):
    names, other = ProjectNames(home, workspace), ProjectNames(home, workspace / "other")
    names.hear([Event(network_allowed=NetworkAllowed(name="a.test:80", project=True))])
    names.hear([Event(network_allowed=NetworkAllowed(name="b.test:80", thread_id="t1"))])
    assert (await names.read(), await other.read()) == ({"a.test:80"}, set())
    await Gate(names).admit(Destination("a.test", 80))
    with pytest.raises(Denied):
        await Gate(names).admit(Destination("b.test", 80))
    names.path.write_text('{"format": 1, "names": "a.test:80"}')
    with pytest.raises(MoothallError, match="is damaged"):
        await Gate(names).admit(Destination("a.test", 80))
