"""`moothall relay` and `moothall keys`, as an operator runs them."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import httpx
import pytest

from moothall.errors import Invalid
from moothall.state.keyfile import ensure_keys, read_keys
from support.clients.streams import Bench
from support.clients.wire import metric, post_io

SCRIPT = ("--model", "script:demo")


@pytest.fixture
def run_relay(moothall):
    async def start(*flags, **options):
        relay = await moothall("relay", "--http", "127.0.0.1:0", *flags, **options)
        while "http" not in (logged := json.loads(await relay.process.stderr.readline())):
            relay.err += json.dumps(logged)
        relay.url = f"http://{logged['http']}"
        return relay

    return start


@pytest.mark.threat("C3")
async def test_a_host_token_is_required_issued_and_revoked_without_redis(
    run_relay, moothall, tmp_path
):
    relay = await run_relay("--require-host-token")
    flags = ("host", "--json", *SCRIPT, "--relay", relay.url)
    assert "needs a host token" in (await (await moothall(*flags)).error())["error"]["message"]

    issuing = await moothall("keys", "issue", "ada")
    assert await issuing.exit_status() == 0
    (tmp_path / "token").write_text(f"\ufeff{issuing.out.strip()}\r\n")
    host = await moothall(*flags, env={"MOOTHALL_RELAY_TOKEN_FILE": str(tmp_path / "token")})
    await host.event("room.ready")
    assert json.loads(await relay.expect('"opened"'))["subject"] == "host:ada"

    assert await (await moothall("keys", "revoke", issuing.err.split()[-1])).exit_status() == 0
    assert (await host.event("connection.lost"))["error"]["reason"] == "token_revoked"

    renewing = await moothall("keys", "issue", "ada")
    assert await renewing.exit_status() == 0
    (tmp_path / "token").write_text(renewing.out)
    await host.event("connection.restored")
    assert await metric(relay.url, "moothall_refusals_total", step="revocation") == 0
    await relay.stop()
    assert issuing.out.strip() not in relay.out + relay.err

    restarted = await run_relay("--require-host-token")
    again = await moothall(*flags[:-1], restarted.url, "--relay-token", issuing.out)
    assert (await again.error())["error"]["reason"] == "token_revoked"


async def test_on_sigterm_a_node_fails_its_probe_first_and_then_moves_its_clients(run_relay, stack):
    relay = await run_relay("--drain-seconds", "3")
    bench = await Bench(relay, stack).open()
    guest = await bench.guest()

    relay.process.terminate()

    assert json.loads(await relay.process.stderr.readline())["event"] == "draining"
    async with httpx.AsyncClient(base_url=relay.url) as client:
        probes = await asyncio.gather(client.get("/healthz"), client.get("/readyz"))
    assert [each.status_code for each in probes] == [200, 503]
    assert await bench.still_serves(guest)
    assert [await each.reason_it_ended() for each in (guest, bench.host)] == ["draining"] * 2
    assert await relay.exit_status() == 0


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("HTTP", "8470", "--http"),
        ("REDIS", "http://:hunter2@cache", "--redis"),
        ("REDIS_FILE", "missing", "MOOTHALL_REDIS_FILE"),
        ("REDIS", "redis://:hunter2@127.0.0.1:1?colour=red", "--redis"),
        ("KEYS", "missing", "--keys"),
        ("KEYS", ".", "--keys"),
        ("PUBLIC_URL", "relay.test", "--public-url"),
        ("TRUSTED_PROXY", "10.0.0.0/8 balancer", "'balancer'"),
        ("TLS_CERT", "missing", "--tls-key"),
        ("ADDRESS_RATE", "0", "MOOTHALL_ADDRESS_RATE"),
        ("REQUIRE_HOST_TOKEN", "maybe", "MOOTHALL_REQUIRE_HOST_TOKEN"),
    ],
)
async def test_a_wrong_setting_stops_start_up_and_is_named(moothall, name, value, named):
    relay = await moothall("relay", env={"MOOTHALL_HTTP": "127.0.0.1:0", f"MOOTHALL_{name}": value})
    assert await relay.exit_status() != 0
    assert named in relay.err
    assert "hunter2" not in relay.err


@pytest.mark.needs("redis-server")
async def test_a_wrong_redis_password_stops_start_up_but_an_absent_redis_does_not(
    moothall, run_relay, start_redis
):
    redis = await start_redis()
    wrong = await moothall("relay", "--http=127.0.0.1:0", "--redis", redis.url.replace("2", "3", 1))
    assert (await wrong.exit_status(), "refuses the password" in wrong.err) == (1, True)
    wrong = await moothall("relay", "--http=127.0.0.1:0", "--redis", f"{redis.url}?db=99")
    assert (await wrong.exit_status(), "no database" in wrong.err) == (1, True)

    await redis.stop()
    relay = await run_relay("--redis", redis.url)
    assert await metric(relay.url, "moothall_redis_up") == 0
    assert "Redis is away" in relay.err
    assert "hunter2" not in relay.err


async def test_hostd_reopens_its_latest_room_unless_the_host_closed_it(moothall):
    links = []
    for stop in (signal.SIGTERM, signal.SIGINT, signal.SIGTERM):
        hostd = await moothall("hostd", "--json", "--reopen", "--hide-link", *SCRIPT)
        links.append((await hostd.event("room.ready"))["link"])
        hostd.process.send_signal(stop)
        assert await hostd.exit_status() == 0
    assert links[0] == links[1] != links[2]
    assert all(link.endswith("#[hidden]") for link in links)


async def test_a_file_variable_for_a_path_is_that_path_and_a_link_stays_one(moothall, tmp_path):
    ensure_keys(tmp_path / "real")
    (tmp_path / "link").symlink_to("real")
    rotating = await moothall("keys", "rotate", env={"MOOTHALL_KEYS_FILE": str(tmp_path / "link")})
    assert await rotating.exit_status() == 0
    assert len(read_keys(tmp_path / "real").keys) == 2


async def test_a_relay_stops_when_nothing_reads_its_audit_records(run_relay):
    reading, writing = os.pipe()
    relay = await run_relay(stdout=writing)
    os.close(reading)
    os.close(writing)
    assert (await post_io(relay.url, {"op": "no.such"}))[0] == 404
    assert await relay.process.wait() == 1
    assert b"audit records" in await relay.process.stderr.read()
    relay.process.stdout = relay.process.stderr


def test_a_key_file_is_read_as_people_save_it(home):
    keys = ensure_keys(home / "keys")
    text = (home / "keys").read_text()
    (home / "keys").write_bytes(f"\ufeff{text}\n".replace("\n", " \r\n").encode())
    assert read_keys(home / "keys") == keys
    for damaged, complaint in ((text[:-3], "Line 2"), (text[1:], "must start with")):
        (home / "keys").write_text(damaged)
        with pytest.raises(Invalid, match=complaint):
            read_keys(home / "keys")


def test_logs_are_json_and_hold_no_secret():
    script = """
import logging, structlog
from moothall.server.logs import log_to_stderr
log_to_stderr()
said = "mh1.abc.SECRET-1_x redis://me:SECRET@cache http://r/r/" + "a" * 26 + "#secretcode"
structlog.get_logger().info("ours", said=said)
try:
    raise ValueError(said)
except ValueError:
    logging.getLogger("a.library").exception("theirs")
    structlog.get_logger().exception("ours again")
"""
    logged = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    lines = [json.loads(line) for line in logged.splitlines()]
    assert [line["event"] for line in lines] == ["ours", "theirs", "ours again"]
    assert all(
        "ValueError: [hidden] redis://[hidden]@cache" in line["exception"] for line in lines[1:]
    )
    assert "secret" not in logged.lower()


async def test_a_flag_sets_how_many_connections_an_address_may_hold(run_relay, moothall):
    relay = await run_relay("--address-connections", "1")
    flags = ("host", "--json", *SCRIPT, "--relay", relay.url)
    link = (await (await moothall(*flags)).event("room.ready"))["link"]
    refused = await (await moothall("join", link, "--json")).error()
    assert refused["error"]["reason"] == "too_many"
