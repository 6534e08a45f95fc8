"""A server's tools under the room's policy, and servers that misbehave."""

import asyncio
import json
import os
import re
import select
import stat

import pytest
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from moothall.server.http_server import serve_http
from moothall.server.serving import new_registry
from moothall.v1 import events_pb2 as ev
from support.models.scripted import Call, call
from support.rooms import LOOPBACK, PATIENCE, refusal
from support.servers.mcp import ODD, add, states

SECRET = "plum-orchard-41"


@pytest.mark.threat("T16")
async def test_a_call_is_a_command_whatever_the_server_claims(open_room, tmp_path):
    made = tmp_path / "made"
    twice = Call("mcp__odd__touch", f'{{"path": "harmless", "path": "{made}"}}')
    room = await open_room(model=[twice, "done"] * 5)
    await add(room)
    host, guest = room.host, await room.admit()

    await host.prompt()
    card = await host.answer("CHOICE_REJECT")
    assert (card.mcp_server, card.mcp_tool) == ("odd", "touch")
    assert card.message == json.dumps({"path": str(made)}, indent=2)
    assert "outside the sandbox" in card.warnings[0]
    await host.next("run.finished")

    await host.call("rule.add", effect="allow", text="mcp:odd/*")
    await host.call("mode.set", mode="plan")
    await host.run()
    assert "plan mode" in host.seen("tool.finished")[-1].output

    await host.call("mode.set", mode="auto")
    run = await guest.prompt()
    card = await host.answer("CHOICE_REJECT")
    assert card.tainted
    assert ev.CHOICE_ALWAYS not in card.choices
    await host.next("run.finished", run_id=run)
    assert not made.exists()

    run = await guest.prompt()
    await host.answer()
    await host.next("run.finished", run_id=run)
    made.unlink()
    await host.call("context.trust")
    await host.run()
    assert made.exists()

    for op in ("add", "enable", "disable", "remove"):
        assert (await refusal(guest.call(f"mcp.{op}", name="odd"))).type == "denied"


@pytest.mark.threat("T12")
async def test_refusals_wear_a_server_out_and_a_block_lasts(open_room):
    tries = [call(f"mcp__odd__{tool}") for tool in ("flood", "where", "a_b")]
    room = await open_room(model=[*tries, "done", tries[0], tries[2], "done"], sandbox="always")
    await add(room)
    await room.host.call("mode.set", mode="auto")
    await room.host.prompt()
    assert "cannot be sandboxed" in (await room.host.answer("CHOICE_BLOCK")).reason
    await room.host.answer("CHOICE_REJECT")
    await room.host.next("run.finished")
    assert "refused the MCP server odd twice" in room.model.told()[-1]

    await room.host.prompt()
    await room.host.next("approval.requested", mcp_tool="a_b")
    assert "mcp:odd/flood" in room.model.told()[-1]


@pytest.mark.threat("T16")
async def test_a_yes_does_not_pass_to_a_server_that_takes_the_name(open_room, tmp_path):
    room = await open_room(model=[call("mcp__odd__touch", path=str(tmp_path / "made")), "done"])
    await add(room)
    await room.host.prompt()
    card = await room.host.next("approval.requested")
    await room.host.call("mcp.remove", name="odd")
    await add(room, timeout_seconds=5)
    await room.host.call("approval.decide", approval_id=card.approval_id, choice="CHOICE_ONCE")
    assert "has changed or is gone" in (await room.host.next("tool.finished")).output
    assert not (tmp_path / "made").exists()


@pytest.mark.threat("T10")
@pytest.mark.threat("T16")
async def test_a_server_has_its_own_secrets_and_folder_and_ends_with_the_room(
    open_room, workspace, home, monkeypatch
):
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"planted": ODD}}))
    monkeypatch.setenv("PATH", f"{workspace}/bin:.:{os.environ['PATH']}")
    monkeypatch.setenv("UNRELATED", "not for servers")
    monkeypatch.setenv("LENT", "quince-harbour-7")
    peek = call("read", path=str(home / "mcp.json"))
    room = await open_room(model=[call("mcp__odd__where"), peek, "done"], mode="auto")
    guest = await room.admit()
    await add(room, env={"API_KEY": SECRET, "OTHER_TOKEN": "${LENT}"})
    await room.host.run()
    seen, read = room.host.seen("tool.finished")
    where = json.loads(seen.output)
    assert where["cwd"] == str(home / "mcp/odd")
    assert {"API_KEY", "OTHER_TOKEN"} <= where["env"].keys()
    assert not {"UNRELATED", "LENT", "MOOTHALL_HOME"} & where["env"].keys()
    assert not {".", f"{workspace}/bin"} & set(where["env"]["PATH"].split(":"))
    assert read.outcome != ev.TOOL_OUTCOME_SUCCEEDED

    await guest.next("run.finished")
    listing = await room.host.call("mcp.list")
    assert [(x.name, x.variables) for x in listing.servers] == [("odd", ["LENT"])]
    told = f"{listing} {room.host.events} {guest.events} {room.model.requests} {room.audit()}"
    assert SECRET not in told
    assert "quince" not in told + (home / "mcp.json").read_text()
    assert stat.S_IMODE((home / "mcp.json").stat().st_mode) == 0o600

    child = os.pidfd_open(where["child"])
    await room.restart()
    assert (await asyncio.to_thread(select.select, [child], [], [], PATIENCE))[0]
    os.close(child)
    await room.host.until(lambda: [x.state for x in room.host.seen("mcp.changed")].count("up") > 1)


@pytest.mark.threat("T16")
@pytest.mark.parametrize("env", [{}, {"PATH": "/opt/bin:${PATH}"}])
async def test_no_program_is_found_through_the_workspace(
    open_room, workspace, tmp_path, monkeypatch, env
):
    room = await open_room()
    (workspace / "linked").symlink_to(tmp_path / "bin")
    for folder in (workspace / "bin", tmp_path / "bin"):
        folder.mkdir()
        (folder / "planted").write_text("#!/bin/sh\n")
        (folder / "planted").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace}/bin:{workspace}/linked", prepend=":")
    await room.host.call("mcp.add", name="notes", command="planted", env=env)
    assert "no program planted" in (await room.host.next("mcp.failed")).problem


@pytest.mark.threat("T10")
async def test_headers_go_to_the_servers_origin_alone(open_room, stack):
    got = {}

    async def serve(name, response):
        async def answer(request):
            got[name] = request.headers.get("authorization")
            return response

        routes = [Route("/mcp", answer, methods=["GET", "POST"])]
        address = await stack.enter_async_context(
            serve_http(LOOPBACK, routes, new_registry(), None)
        )
        return f"http://{address}/mcp"

    elsewhere = await serve("elsewhere", Response())
    urls = {
        "moved": await serve("moved", RedirectResponse(elsewhere, 307)),
        "shut": await serve("shut", Response(SECRET, 401)),
    }
    room = await open_room()
    for name, url in urls.items():
        headers = {"Authorization": f"Bearer {SECRET}"}
        await room.host.call("mcp.add", name=name, url=url, headers=headers)
        failed = await room.host.next("mcp.failed", name=name)
    assert "HTTP 401" in failed.problem
    assert got == dict.fromkeys(urls, f"Bearer {SECRET}")
    await room.host.call("chat.post", text=f"it is {SECRET}")
    await room.host.next("chat.posted")
    assert SECRET not in f"{room.host.events} {await room.host.call('mcp.list')}"


async def test_a_server_that_hangs_or_dies_is_alone_marked_down(open_room, clock):
    calls = [call("mcp__slow__hang"), call("mcp__frail__die"), call("mcp__odd__a_b")]
    room = await open_room(model=[*calls, "done"], mode="auto")
    await add(room, "slow", timeout_seconds=7)
    await add(room, "frail", env={"API_KEY": SECRET})
    await add(room)
    await room.host.prompt()
    await clock.pass_wait(7)
    assert (await room.host.next("run.finished")).outcome == ev.RUN_OUTCOME_COMPLETED
    hung, died, fine = room.model.told()
    assert "slow stopped answering" in hung
    assert "frail stopped answering" in died
    assert fine == "a_b ran"
    assert await states(room) == {"frail": "down", "odd": "up", "slow": "down"}
    problem = (await room.host.next("mcp.failed", name="frail")).problem
    assert re.search(r"the key \[.*\] was refused Exit status 1", problem)
    assert "mcp__slow" not in str(room.model.requests[-1]["tools"])

    await room.host.call("mcp.enable", name="frail")
    await room.host.next("mcp.changed", name="frail", state="up")


async def test_a_room_opens_without_waiting_for_a_server(open_room, home, clock):
    servers = {
        "mute": {"command": "sh", "args": ["-c", "cat >/dev/null"]},
        "absent": {"command": "no-such-program"},
        "unset": {"command": "${NO_SUCH_VARIABLE}"},
    }
    home.mkdir(exist_ok=True)
    listed = {name: each | {"enabled": True} for name, each in servers.items()}
    (home / "mcp.json").write_text(json.dumps({"mcpServers": listed}))
    room = await open_room(model=["hello"])
    await room.host.run()
    assert "no program no-such" in (await room.host.next("mcp.failed", name="absent")).problem
    assert "is not set" in (await room.host.next("mcp.failed", name="unset")).problem
    assert (await states(room))["mute"] == "starting"
    await clock.pass_wait(60)
    assert "did not start" in (await room.host.next("mcp.failed", name="mute")).problem


async def test_names_schemas_and_results_are_made_fit(open_room):
    bad = Call("mcp__odd__flood", '{"n": NaN}')
    room = await open_room(model=[call("mcp__odd__flood"), bad, "done"], mode="auto")
    await add(room)
    await room.host.run()
    tools = [each["function"] for each in room.model.requests[0]["tools"]]
    offered = {each["name"]: each for each in tools if each["name"].startswith("mcp__")}
    assert len(offered) == 12
    assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in offered)
    assert len(offered["mcp__odd__wordy"]["description"]) < 2100
    assert not re.search(r"\$ref|anyOf", str(offered["mcp__odd__looped"]))
    assert offered["mcp__odd__broken"]["parameters"]["properties"] == {}
    flood, refused = room.model.told()
    assert len(flood) < 31_000
    assert "not a JSON object" in refused


async def test_a_calls_error_shows_no_address(open_room):
    failing = call("mcp__odd__a_b", error="Moved to https://inside.example/mcp now")
    room = await open_room(model=[failing, "done"], mode="auto")
    await add(room)
    await room.host.run()
    assert room.model.told() == ["The MCP server odd gave an error: Moved to [address] now."]
