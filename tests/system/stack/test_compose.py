"""docker-compose.yml, brought up and used as docs/operate/compose.md says."""

import base64
import io
import json
import os
import re
import zipfile
from functools import partial

import pytest
import yaml

from moothall.client import enter
from moothall.state.home import moothall_home
from moothall.team.device import Device
from moothall.team.membership import Membership
from support import ROOT
from support.clients.wire import metric, post_io
from support.manual import steps
from system.stack import engine
from system.stack.compose import PORTS, Compose
from system.stack.engine import eventually, query

pytestmark = pytest.mark.usefixtures("images")

FORGET_EVERYTHING = "REDISCLI_AUTH=$(cat /run/moothall/password) redis-cli flushall | grep OK"
METRIC = r"\b(?:moothall|process)_[a-z_]+\b"

# These two serve the scripted model inside hostd's container, which has none of the tests' code.
WITH_SUPPORT = """
import base64, sys, tempfile
archive = tempfile.NamedTemporaryFile()
archive.write(base64.b64decode({support!r}))
archive.flush()
sys.path.insert(0, archive.name)
"""
SERVE_MODEL = """
import socket, uvicorn
from starlette.applications import Starlette
from support.models.scripted import ScriptedModel, call
from support.models.openai import ChatCompletions

model = ScriptedModel([call("write", path="made.txt", content="by the agent")])
app = Starlette(routes=[model.route("/v1/chat/completions", ChatCompletions())])

async def telling_the_key(scope, receive, send):
    print(dict(scope["headers"])[b"authorization"].decode(), flush=True)
    await app(scope, receive, send)

listener = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
uvicorn.run(telling_the_key, fd=listener.fileno(), lifespan="off", log_level="error")
"""


async def admit(moothall, host):
    guest = await moothall("join", host.link, "--name", "ada", "--json")
    knock = await host.event("join.requested")
    await host.call("join.decide", request_id=knock["request_id"], allow=True)
    await guest.event("room.joined")
    return guest


async def approve(host, tool):
    card = await host.event("approval.requested")
    assert card["tool"] == tool
    await host.call("approval.decide", approval_id=card["approval_id"], choice="CHOICE_ONCE")


async def same_history(host, guest, text):
    await guest.call("chat.post", text=text)
    for member in (host, guest):
        await member.json_line(lambda line: line.get("data", {}).get("text") == text)
    public = [line for line in host.lines if "seq" in line and not line["event"].startswith("join")]
    assert [line for line in guest.lines if "seq" in line] == public


async def test_the_stack_runs_a_room_with_no_key_and_keeps_it_through_restarts(stack, moothall):
    compose = await Compose(stack).up("hostd")
    assert "docker compose exec hostd moothall attach" in await compose("logs", "setup")
    host = await compose.attach()
    guest = await admit(moothall, host)

    thread = (await guest.call("thread.start", text="A cent goes missing."))["output"]
    await approve(host, "bash")
    await guest.event("run.finished")
    assert "The test passes." in guest.out
    assert "divmod" not in await compose("exec", "hostd", "cat", "bill.py")
    proposal = (await guest.call("thread.propose", thread_id=thread["thread_id"]))["output"]
    applied = (await host.call("proposal.decide", **proposal, verdict="VERDICT_APPLY"))["output"]
    assert "divmod" in await compose("exec", "hostd", "cat", "bill.py")
    await host.call("run.undo", run_id=applied["run_id"])

    await guest.call("prompt.submit", text="A cent goes missing.")
    await approve(host, "edit")
    await approve(host, "bash")
    await guest.event("run.finished")
    replies = [line["data"] for line in guest.lines if line.get("event") == "message.finished"]
    assert replies[-1]["text"].endswith("no cent is lost. The test passes.")
    assert "divmod" in await compose("exec", "hostd", "cat", "bill.py")
    await same_history(host, guest, "mended")

    token = await compose("exec", "hostd", "cat", "/run/moothall/host-token")
    await compose("restart", "hostd")
    await guest.event("connection.restored")
    await same_history(await compose.attach(), guest, "after hostd's restart")

    # New containers, on the volumes that the first ones left.
    await compose("down")
    await compose("up", "--detach", "--wait", "hostd")
    await same_history(await compose.attach(), guest, "after a new start")
    assert "divmod" in await compose("exec", "hostd", "cat", "bill.py")
    assert await compose("exec", "hostd", "cat", "/run/moothall/host-token") == token


async def test_either_node_serves_the_link_and_hostd_moves_when_its_node_is_killed(stack, moothall):
    compose = await Compose(stack).up("hostd")
    host = await compose.attach()
    nodes = {compose.url(f"RELAY_{number}_PORT"): f"relay-{number}" for number in (1, 2)}
    [url] = [each for each in nodes if await metric(each, "moothall_relay_rooms")]
    [other] = nodes.keys() - {url}
    host.link = f"{other}/r/{host.link.partition('/r/')[2]}"
    guest = await admit(moothall, host)

    await compose("kill", nodes[url])
    await guest.event("connection.restored")
    await same_history(host, guest, "on the other node")
    assert (await compose.attach()).link == host.link


def model_as_zip():
    support, packed = ROOT / "tests/support", io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in (support / "__init__.py", *support.glob("models/*.py")):
            archive.write(file, file.relative_to(support.parent))
    return base64.b64encode(packed.getvalue())


async def test_variables_give_the_room_a_model_and_a_project(stack, moothall, workspace):
    compose = await Compose(stack).up(
        "hostd",
        PROJECT_DIR=str(workspace),
        HOSTD_USER=f"{os.getuid()}:{os.getgid()}",
        MOOTHALL_MODEL="openai:scripted",
        MOOTHALL_BASE_URL="http://127.0.0.1:8000/v1",
        OPENAI_API_KEY="not-a-real-key",
    )
    source = WITH_SUPPORT.format(support=model_as_zip()) + SERVE_MODEL
    model = await compose.in_hostd("/opt/moothall/bin/python", "-c", source)
    await model.expect("listening")
    host = await compose.attach()
    guest = await admit(moothall, host)

    await guest.call("prompt.submit", text="make a file")
    await approve(host, "write")
    await guest.event("run.finished")
    await model.expect("Bearer not-a-real-key")
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {
        "made.txt": "by the agent"
    }

    await host.call("room.close")
    await guest.event("room.closed")
    await eventually(partial(compose, "ps", "--quiet", "--status=exited", "hostd"), "hostd stopped")


async def test_the_stack_keeps_its_secrets_and_can_replace_them(stack, moothall):
    compose = await Compose(stack).up()
    services = [json.loads(line) for line in (await compose("ps", "--format=json")).splitlines()]
    published = [port for each in services for port in each["Publishers"] if port["PublishedPort"]]
    assert [port["URL"] for port in published] == ["127.0.0.1"] * len(PORTS)
    assert await compose("exec", "hostd", "ls", "-A", "/run/moothall") == "host-token\n"
    assert "NOAUTH" in await compose("exec", "redis", "redis-cli", "ping")
    secrets = [
        await compose("exec", "redis", "cat", "/run/moothall/password"),
        await compose("exec", "hostd", "cat", "/run/moothall/host-token"),
        await compose("exec", "relay-1", "cat", "/run/moothall/keys"),
        await compose("exec", "postgres", "cat", "/run/moothall/password"),
    ]
    for name in ("keys", "team-key-secret", "bootstrap-secret"):
        secrets.append(await compose("exec", "directory", "cat", f"/run/moothall/{name}"))
    assert len(set(secrets)) == len(secrets)
    networks = {each["Service"]: set(each["Networks"].split(",")) for each in services}
    beside = {name for name, joined in networks.items() if joined & networks["postgres"]}
    assert beside == {"postgres", "directory"}
    assert networks["gateway"].isdisjoint(networks["redis"])
    shown = await compose("logs") + engine.docker("inspect", *(each["ID"] for each in services))
    assert [secret for secret in secrets if secret.split()[-1] in shown] == []

    relay = compose.url("RELAY_2_PORT")
    stranger = await moothall("hostd", "--json", "--model", "script:demo", "--relay", relay)
    assert (await stranger.error())["error"]["type"] == "unauthenticated"

    old = secrets[1].strip()
    await compose("run", "--rm", "setup", "keys", "rotate")
    await compose("run", "--rm", "setup", "new-token")
    await compose("run", "--rm", "setup", "keys", "retire", old.split(".")[1])
    await compose("restart", "hostd")
    await compose("up", "--detach", "--wait")
    await admit(moothall, await compose.attach())
    flags = ("--model", "script:demo", "--relay", relay, "--relay-token", old)
    thief = await moothall("hostd", "--json", *flags)
    assert (await thief.error())["error"]["type"] == "unauthenticated"


async def test_the_room_joins_a_team_which_survives_a_backup_and_restore(stack, moothall, tmp_path):
    compose = await Compose(stack).up("hostd", "directory")
    invite = await compose("exec", "directory", "cat", "/run/moothall/bootstrap-secret")
    team = ("exec", "-T", "hostd", "moothall", "team")
    flags = ("--directory", "http://directory:8480", "--name", "hana", "--invite", invite.strip())
    await compose(*team, "create", "acme", *flags, given="correct horse\n")
    await compose("restart", "hostd")
    link = (await compose(*team, "invite")).strip()
    assert link.startswith(f"{compose.url('DIRECTORY_PORT')}/t/")
    password = {"MOOTHALL_PASSWORD": "battery staple"}
    joining = await moothall("team", "join", link, "--name", "ada", env=password)
    assert await joining.exit_status() == 0, joining.err
    ada = Device(Membership.load(moothall_home()))
    [before] = await eventually(ada.listings, "the room's listing")

    back_up, restore = steps("operate/backup.md", "Compose")
    await compose.follow(back_up, tmp_path)
    await compose("rm", "--stop", "--force", "setup", "directory", "postgres")
    lost = ("directory-secrets", "postgres-secrets", "postgres-data")
    engine.docker("volume", "rm", *(f"{compose.project}_{name}" for name in lost))
    await compose("exec", "redis", "sh", "-c", FORGET_EVERYTHING)
    await compose.follow(restore, tmp_path)

    # The roster is checked against the key that this device pinned.
    assert sorted(each.name for each in (await ada.roster()).members) == ["ada", "hana"]
    [listing] = await eventually(ada.listings, "the room's listing again")
    assert (listing.owner, listing.room) == ("hana", before.room)
    async with enter(listing, ada) as guest:
        assert (guest.seat.name, guest.seat.role) == ("ada", "viewer")


def expressions():
    groups = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    panels = json.loads((ROOT / "deploy/dashboard.json").read_text())["panels"]
    charted = [target["expr"] for panel in panels for target in panel.get("targets", ())]
    return [rule["expr"] for group in groups for rule in group["rules"]], charted


async def test_the_stack_exports_what_the_alerts_the_dashboard_and_the_docs_name(stack, moothall):
    compose = await Compose(stack).up()
    prometheus = compose.url("PROMETHEUS_PORT")
    # A card, a dropped guest and a refusal, since a counter has no series until it has counted.
    host = await compose.attach()
    guest = await admit(moothall, host)
    assert await guest.quit() == 0
    made = (await host.call("pass.create", name="bot", kind="KIND_AGENT"))["output"]
    gateway = compose.url("GATEWAY_PORT")
    assert made["url"].startswith(f"{gateway}/a2a/")
    assert (await post_io(gateway, {"op": "task.list"}, token=made["token"]))[0] == 200
    await post_io(compose.url("RELAY_1_PORT"), {"op": "relay.describe"}, token="wrong")

    alerts, charted = expressions()
    documented = set(re.findall(METRIC, (ROOT / "docs/operate/metrics.md").read_text()))
    for name in set(re.findall(METRIC, " ".join(alerts + charted))):
        await eventually(partial(query, prometheus, name), name)
    metadata = (await engine.get(f"{prometheus}/api/v1/metadata")).json()["data"]
    exported = {name for name in metadata if re.fullmatch(r"moothall_\w+(?<!_created)", name)}
    assert {name.removesuffix("_total") for name in documented if "moothall" in name} == {
        name.removesuffix("_total") for name in exported
    }

    for panel in charted:
        filled = panel.replace("$job", "moothall-.*").replace("$__rate_interval", "1m")
        await eventually(partial(query, prometheus, filled), f"data for {panel}")
    assert [each["value"][1] for each in await query(prometheus, "up")] == ["1"] * 5
    loaded = (await engine.get(f"{prometheus}/api/v1/rules")).json()["data"]["groups"]
    assert len([rule for group in loaded for rule in group["rules"]]) == len(alerts)
