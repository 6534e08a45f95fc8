"""A room's own relay over HTTPS: behind a real Caddy, and with a certificate of its own."""

import json
import socket
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
import trustme

from moothall.client import enter, join
from moothall.errors import Invalid, NotFound
from moothall.link import Link
from moothall.transport.client_pipes import trust
from moothall.transport.dial import dial
from moothall_hostd import own_relay
from moothall_hostd.flags import RoomFlags
from moothall_hostd.own_relay import OwnRelay, check_relay_flags
from support.clients.browser import LAN_NAME, PHONE, chromium
from support.clients.hosts import about, finished, hosting, prompt, using
from support.models.scripted import call
from support.rooms import refusal
from support.servers.caddy import caddy
from support.servers.ports import free_ports

SCRIPTED = ("--model", "script:demo")


class Tunnel:
    """The flags that put a room behind Caddy, and a way to start that Caddy."""

    def __init__(self, folder, tls):
        port, upstream = free_ports(2)
        self.url = f"https://127.0.0.1:{port}"
        self.flags = ("--public-url", self.url, "--port", upstream)
        self.up = lambda: caddy(folder, port, upstream, tls)


@pytest.fixture
def tunnel(tmp_path, tls):
    return Tunnel(tmp_path, tls)


def client_at(address):
    return httpx.AsyncClient(
        transport=httpx.AsyncHTTPTransport(verify=trust(), local_address=address)
    )


@pytest.mark.needs("caddy", "chromium", "npm")
async def test_through_caddy_a_terminal_guest_prompts_and_a_paired_browser_approves(
    moothall, start_model, tunnel, workspace
):
    model = await start_model(call("write", path="made", content="x"), "Done")
    # The room opens while the tunnel is still down.
    host = await hosting(moothall, *using(model), *tunnel.flags)
    assert host.link.startswith(f"{tunnel.url}/r/")
    pairing = (await host.call("device.pair"))["output"]["link"]

    async with tunnel.up(), chromium() as browser:
        on_a_network = pairing.replace("127.0.0.1", LAN_NAME)
        phone = await browser.open(on_a_network, PHONE, ignore_https_errors=True)
        await phone.knock("phone")
        await phone.inside()
        guest = await moothall("join", host.link, "--name", "ada", "--json")
        await phone.answer("Let in")
        await guest.event("room.joined")
        run_id = await prompt(guest, "make it")
        await phone.answer("Allow once")
        await about(guest, "run.finished", run_id=run_id)
        assert browser.faults == []
    assert (workspace / "made").exists()

    await guest.event("connection.lost")
    await host.call("chat.post", text="said while it was down")
    async with tunnel.up():
        await about(guest, "chat.posted", text="said while it was down")
    assert "connection.lost" not in host.out


@pytest.mark.needs("caddy")
async def test_a_tunnel_exposes_only_what_guests_need_and_limits_each_address_apart(
    moothall, tunnel
):
    await hosting(moothall, *SCRIPTED, *tunnel.flags, command="hostd")
    describe = {"url": f"{tunnel.url}/io", "json": {"op": "relay.describe", "input": {}}}
    async with tunnel.up(), client_at("127.0.0.2") as eager, client_at("127.0.0.3") as other:
        assert (await other.get(f"{tunnel.url}/metrics")).status_code == 404
        with pytest.raises(NotFound):
            async with dial(tunnel.url, "relay.host"):
                pass

        for number in range(3000):
            claimed = {"x-forwarded-for": f"127.1.0.{number % 250}"}
            if (status := (await eager.post(**describe, headers=claimed)).status_code) != 200:
                break
        assert status == 429
        answers = [await other.post(**describe) for _ in range(20)]
        assert {each.status_code for each in answers} == {200}
        assert not answers[0].json()["output"].get("grpc_port")


@pytest.mark.needs("caddy")
async def test_a_teammates_proof_holds_through_a_tunnel_after_a_resume(moothall, tunnel, team):
    hers = {"MOOTHALL_HOME": str(team.owner.membership.home)}
    first = await moothall("hostd", "--json", *SCRIPTED, *tunnel.flags, env=hers)
    ready = await first.event("room.ready")
    await first.stop()
    again = await moothall("host", "--json", "--resume", ready["room"], env=hers)
    assert (await again.event("room.ready"))["link"] == ready["link"]
    await about(again, "listing.changed", listed=True)

    (listing,) = await team.owner.listings()
    assert listing.relay == tunnel.url
    async with tunnel.up(), enter(listing, await team.device("ada")) as ada:
        assert ada.seat.name == "ada"


async def test_lan_serves_its_own_certificate_and_keeps_it_over_a_resume(
    moothall, tls, home, monkeypatch
):
    url = f"https://127.0.0.1:{free_ports(1)[0]}"
    secured = ("--lan", "--public-url", url, "--tls-cert", tls.certificate, "--tls-key", tls.key)
    first = await hosting(moothall, *SCRIPTED, "--admission", "open", *secured, command="hostd")
    await first.stop()
    again = await hosting(moothall, "--resume", first.room, command="hostd")
    assert again.link == first.link
    async with join(again.link, "ada") as guest:
        assert guest.seat.role == "participant"

    monkeypatch.delenv("SSL_CERT_FILE")
    assert "SSL_CERT_FILE" in (await refusal(join(again.link, "bo").__aenter__())).message
    said = (await (await moothall("join", again.link, "--json")).error())["error"]["message"]
    assert said.endswith("that authority's PEM file.")
    await again.stop()

    local = await hosting(moothall, "--resume", first.room, "--lan=false", command="hostd")
    assert local.link.startswith("http://127.0.0.1:")
    saved = json.loads((home / "rooms" / first.room / "room.json").read_text())["settings"]
    assert (saved["public_url"], saved["tls_cert"]) == (None, None)


async def test_moothall_join_opens_a_pairing_link_that_is_for_terminals_only(moothall, open_room):
    room = await open_room()
    link = Link.parse((await room.host.call("device.pair")).link).for_terminal()
    laptop = await moothall("join", link, "--json")
    assert (await laptop.event("room.joined"))["role"] == "device"


async def test_a_busy_port_is_named_and_leaves_no_room_behind(moothall, home):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        flags = ("--public-url", "https://room.test", "--port", port)
        refused = await finished(moothall, "hostd", *SCRIPTED, *flags, status=1)
    assert f"127.0.0.1:{port}" in refused.err
    assert "--port" in refused.err
    assert not list(home.glob("rooms/*"))


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"relay": "https://relay.test", "public_url": "https://room.test"}, "--public-url is for"),
        ({"relay": "https://relay.test", "port": 8470}, "--port is for"),
        ({"relay": "https://relay.test", "lan": True}, "--lan is for"),
        ({"trusted_proxy": ["127.0.0.1"]}, "--public-url. Give that too"),
        ({"public_url": "https://room.test", "tls_cert": Path("c")}, "proxy that holds"),
    ],
)
def test_flags_that_clash_are_refused(given, complaint):
    with pytest.raises(Invalid, match=complaint):
        check_relay_flags(RoomFlags(**given))


@pytest.fixture
def on_lan(tmp_path, monkeypatch):
    """The relay that --lan would start with a certificate for these names. Nothing is served."""
    monkeypatch.setattr(own_relay, "_lan_addresses", lambda: ["192.0.2.7", "192.0.2.8"])

    def plan(*names, url=None, **dates):
        both = tmp_path / "both.pem"
        trustme.CA().issue_cert(*names, **dates).private_key_and_cert_chain_pem.write_to_path(both)
        return OwnRelay.from_flags(RoomFlags(lan=True, public_url=url, tls_cert=both, tls_key=both))

    return plan


def test_a_lan_link_names_what_the_certificate_is_for(on_lan):
    assert on_lan("localhost", "192.0.2.8").public_url == "https://192.0.2.8:0"
    assert on_lan("localhost", "Desk.test").public_url == "https://desk.test:0"
    assert on_lan("*.desk.test", url="https://a.desk.test:8443").address.port == 8443
    assert OwnRelay.from_flags(RoomFlags(public_url="https://a.test:8443")).address.port == 8470


def test_a_certificate_that_guests_would_refuse_is_refused(on_lan):
    with pytest.raises(Invalid, match=r"is for localhost, and the link would name 192\.0\.2\.7"):
        on_lan("localhost")
    with pytest.raises(Invalid, match=r"would name a\.b\.desk\.test"):
        on_lan("*.desk.test", url="https://a.b.desk.test")
    with pytest.raises(Invalid, match="must start with https"):
        on_lan("desk.test", url="http://desk.test")
    with pytest.raises(Invalid, match="to 2020-01-01"):
        on_lan("desk.test", not_after=datetime(2020, 1, 1, tzinfo=UTC))
