"""The official MCP client, through a gateway and a relay, to a real room."""

import asyncio
import json
import logging
import os
import sys
from types import SimpleNamespace

import httpx
import pytest

from moothall.checkpoint.rate_limits import Rates
from moothall.passes import Pass
from moothall.v1.offer_pb2 import OFFER_STATE_REFUSED
from moothall.v1.task_pb2 import KIND_IMPORT
from support import ROOT
from support.clock import ManualClock
from support.rooms import PATIENCE, running

EXAMPLE = ROOT / "examples/mcp/offer.py"
ACCEPT = {"accept": "application/json, text/event-stream"}
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


@pytest.fixture
def import_link(open_room, start_relay, start_gateway):
    async def start(model=(), **settings):
        relay = await start_relay()
        gateway = await start_gateway(relay, **settings)
        room = await open_room(relay=relay.url, gateway=gateway.url, model=model)
        made = await room.host.call("pass.create", name="chat", kind="KIND_IMPORT")
        return SimpleNamespace(room=room, gateway=gateway, relay=relay, made=made, url=made.url)

    return start


def client(url, **options):
    # Imported here, as it takes seconds to load.
    from mcp import Client

    return Client(url, **options)


async def offer(url, mode="auto", **arguments):
    """The tool's result, or the protocol's error."""
    try:
        async with asyncio.timeout(PATIENCE), client(url, mode=mode) as chat:
            return await chat.call_tool("offer_context", arguments)
    except ExceptionGroup as group:
        while isinstance(group, ExceptionGroup):
            (group,) = group.exceptions
        return group.error


async def answer(room, allow):
    card = await room.host.next("import.offered")
    await room.host.call("import.decide", offer_id=card.offer_id, allow=allow)
    return card


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_is_told_the_hosts_answer(import_link, mode):
    link = await import_link(model=["fine"])
    async with client(link.url, mode=mode) as chat:
        assert [tool.name for tool in (await chat.list_tools()).tools] == ["offer_context"]
    for text, allow, status in (("No.", False, "refused"), ("😀" * 20_000, True, "accepted")):
        async with running(offer(link.url, mode, text=text)) as offering:
            assert (await answer(link.room, allow)).text == text
            assert (await offering).structured_content["status"] == status
    await link.room.host.run()
    assert f"> {text}" in json.dumps(link.room.model.requests[-1], ensure_ascii=False)


@pytest.mark.parametrize("asked", [{}, {"wait_seconds": 100}])
async def test_still_waiting_within_45_s_and_any_replica_has_the_answer(
    import_link, start_gateway, asked
):
    clock = ManualClock()
    link = await import_link(clock=clock)
    async with running(offer(link.url, text="notes", **asked)) as offering:
        await asyncio.wait_for(clock.pass_wait(40), PATIENCE)
        waiting = await offering
    assert waiting.structured_content["status"] == "waiting"
    assert 'offer_id "o1"' in waiting.content[0].text
    await link.gateway.stop()
    other = await start_gateway(link.relay)
    url = f"{other.url}/mcp/{link.made.token}"
    assert (await offer(url, text="notes", wait_seconds=0)).structured_content["offer_id"] == "o1"
    await answer(link.room, allow=False)
    assert (await offer(url, offer_id="o1")).structured_content["status"] == "refused"
    by_io = await other.call("import.offer", link.made.token, offer_id="o1")
    assert by_io.state == OFFER_STATE_REFUSED
    assert len(link.room.host.seen("import.offered")) == 1


async def test_a_wait_goes_on_past_the_rooms_own_and_survives_its_closing(import_link, clock):
    link = await import_link()
    async with running(offer(link.url, text="notes", wait_seconds=14)) as offering:
        await asyncio.wait_for(clock.pass_wait(14), PATIENCE)
        await answer(link.room, allow=True)
        assert (await offering).structured_content["status"] == "accepted"
    async with running(offer(link.url, text="more", wait_seconds=14)) as offering:
        await asyncio.wait_for(clock.pass_wait(14), PATIENCE)
        await link.room.host.call("room.close")
        assert (await offering).structured_content["status"] == "waiting"
    offline = await offer(link.url, text="more")
    assert offline.is_error
    assert "host is offline" in offline.content[0].text


@pytest.mark.threat("T47")
async def test_bad_passes_and_big_texts_are_refused_and_no_record_holds_a_pass(
    import_link, caplog, capsys
):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.WARNING, "httpx2")  # The client's own, which names its URL.
    caplog.handler.setLevel(logging.INFO)
    link = await import_link()
    room, gateway, token = link.room, link.gateway, link.made.token
    for arguments, problem in (({"text": "x" * 20_001}, "20000"), ({"offer_id": "o9"}, "no such")):
        result = await offer(link.url, **arguments)
        assert result.is_error
        assert problem in result.content[0].text
    assert (await offer(link.url, text="x" * 300_000)).data["reason"] == "too_large"
    agents = await room.host.call("pass.create", name="bot", kind="KIND_AGENT")
    assert "import link" in (await offer(f"{gateway.url}/mcp/{agents.token}", text="x")).message
    assert room.host.seen("import.offered") == []

    async with running(offer(link.url, text="notes")) as offering:
        await room.host.next("import.offered")
        await room.host.call("pass.revoke", pass_id=link.made.created.pass_id)
        errors = [await offering]
    expired = Pass.issue(room.folder.identity, "m1", KIND_IMPORT, 1).token
    for bad in (token, expired, token[:60] + token[60:][::-1], "guess"):
        errors.append(await offer(f"{gateway.url}/mcp/{bad}", text="x"))
    assert [(x.data["reason"], x.message) for x in errors] == [("bad_pass", errors[0].message)] * 5

    assert Pass.read(token, 0).handle in str(gateway.audit)
    records = gateway.audit, link.relay.audit, room.audit(), room.host.events
    written = str([records, await gateway.metrics(), caplog.text, capsys.readouterr()])
    assert token[-40:] not in written
    assert "mhp1." not in written


@pytest.mark.threat("T47")
async def test_plain_http_under_any_host_name_within_a_budget(import_link):
    link = await import_link(clock=ManualClock(), rates=Rates(address=5))
    headers = ACCEPT | {"host": "gateway.example.org", "content-type": "application/json"}

    async def chunks():
        for _ in range(5):
            yield b"[" * 60_000

    async with httpx.AsyncClient(timeout=PATIENCE, headers=headers) as http:
        assert "offer_context" in (await http.post(link.url, json=LIST)).text
        assert (await http.get(link.url)).status_code == 405
        assert (await http.post(link.url, content=chunks())).status_code == 413
        assert (await http.post(link.url, content="{")).json()["error"]["code"] == -32700
        statuses = [(await http.post(link.url, json=LIST)).status_code for _ in range(2)]
    assert statuses == [200, 429]


async def test_every_request_is_an_operation_and_asks_no_room(import_link):
    link = await import_link(clock=ManualClock(), rates=Rates(identity=2))
    described = await link.gateway.call("import.describe", link.made.token)
    assert described.expires_at.seconds == Pass.read(link.made.token, 0).expires_at
    async with httpx.AsyncClient(timeout=PATIENCE, headers=ACCEPT) as http:
        assert [(await http.post(link.url, json=LIST)).status_code for _ in range(2)] == [200, 429]
    assert [(x["op"], x["transport"]) for x in link.gateway.audit] == [("import.describe", "mcp")]
    assert link.gateway.metric("moothall_gateway_dials_total") == 0


async def test_the_example(import_link):
    link, pipe = await import_link(), asyncio.subprocess.PIPE
    environment = os.environ | {"MOOTHALL_IMPORT_LINK": link.url}
    example = await asyncio.create_subprocess_exec(
        sys.executable, EXAMPLE, stdin=pipe, stdout=pipe, env=environment
    )
    try:
        async with running(example.communicate(b"Totals round twice.\n")) as ended:
            assert (await answer(link.room, allow=True)).text == "Totals round twice."
            assert (await ended)[0].startswith(b"Accepted.")
        assert example.returncode == 0
    finally:
        if example.returncode is None:
            example.kill()
            await example.wait()
