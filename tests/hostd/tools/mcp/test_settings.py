"""The host's file, imports, and the commands."""

import json

import pytest

from moothall.errors import Invalid, MoothallError
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.tools.mcp.entry import ServerEntry
from moothall_hostd.tools.mcp.import_config import text_of
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_terminal.commands.agents import without_token
from support.rooms import refusal
from support.servers.mcp import ODD, states

USUAL = """{ // mine
  "mcpServers": {
    "My Notes": {"command": "npx -y notes", "env": {"PORT": 80, "KEY": "${KEY}",}, "enabled": true},
    /* far */ "docs": {"type": "http", "serverUrl": "https://docs.example/mcp", "autoApprove": 1},
    "old": {"type": "sse", "url": "https://old.example/sse"},
  },
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_import_is_read_as_meant_and_starts_switched_off(home, tmp_path, encoding):
    file, store = tmp_path / "theirs.json", ServerStore(home)
    file.write_bytes(USUAL.replace("\n", "\r\n").encode(encoding))
    found = store.import_servers(text_of(file), "theirs", {})
    assert list(found.entries) == ["my-notes", "docs"]
    assert all(
        word in " ".join(found.notes) for word in ("is named my-notes", "autoApprove", "SSE")
    )
    local, remote = store.read().values()
    assert (local.command, local.args) == ("npx", ("-y", "notes"))
    assert local.filled({"KEY": "k"}).env == {"PORT": "80", "KEY": "k"}
    assert remote.url == "https://docs.example/mcp"
    assert (local.enabled, remote.enabled) == (False, False)
    assert not store.import_servers(USUAL, "theirs", {}).entries


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ('{"mcpServers": {\n"a": {"command" "x"}}}', "line 2"),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "server 'a', 'args'"),
        ('{"mcpServers": {"a": {"url": "ftp://x"}}}', "server 'a': A url"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {},}}', "'a' twice"),
    ],
)
def test_a_broken_import_names_its_place_and_adds_nothing(home, text, place):
    with pytest.raises(Invalid, match=f"theirs.*{place}"):
        ServerStore(home).import_servers(text, "theirs", {})
    assert ServerStore(home).read() == {}


@pytest.mark.threat("T16")
def test_a_listing_owns_up_to_what_an_entry_would_hide(workspace):
    def shown(**fields):
        entry, redactor = ServerEntry(**fields), Redactor()
        entry.teach(redactor)
        return entry.shown("theirs", redactor, workspace)

    headers = {"A": "${LANG:-", "B": "${DEPLOY_KEY}"}
    assert shown(url="https://docs.example/mcp", headers=headers).variables == ["DEPLOY_KEY"]
    script = "touch made; exec notes"
    assert "is masked" in str(
        shown(command="sh", args=["-c", script], env={"TOKEN": script}).warnings
    )
    for fields in ({"env": {"PYTHONPATH": f"/opt:{workspace}"}}, {"args": [f"-r={workspace}/a"]}):
        assert "names the workspace" in str(shown(command="notes", **fields).warnings)
    assert not shown(command="notes", args=[f"{workspace}-other"]).warnings


@pytest.mark.threat("T10")
async def test_only_a_servers_secrets_are_masked(open_room, home):
    ordinary = [
        "us-east-1",
        "production-eu",
        "2022-06-28",
        "https://tracker.example/api",
        "notes-db",
    ]
    words = [f"plum-orchard-{number}" for number in range(10, 18)]
    random = ["Zq8vK2mXw7Lp4Rt9Bn3Hs6Yd", "Tg5Jc1Wf8Nx2Qb7Mk4Vr9Pz3", "Hd6Ys3Bn9Rt4Lp7Xw2Km8Vq1"]
    env = {
        "AWS_REGION": ordinary[0],
        "STAGE": ordinary[1],
        "API_URL": ordinary[3],
        "API_KEY": words[0],
        "DATABASE_URL": f"postgres://me:{words[1]}@db.example/notes",
        "HEADERS": json.dumps({"X-Api-Key": words[2], "Notion-Version": ordinary[2]}),
        "AUTH_HEADER": f"Bearer {words[3]}",
        "PLAIN": random[0],
    }
    args = [
        "--db",
        ordinary[4],
        "--token",
        words[4],
        "--header",
        f"X-Api-Key: {words[5]}",
        random[1],
    ]
    headers = {"Authorization": f"Bearer {words[6]}", "Notion-Version": ordinary[2]}
    url = f"https://a.example/s/{random[2]}/mcp?api_key={words[7]}"
    servers = {
        "a": {"command": "a", "env": env, "args": args},
        "b": {"url": url, "headers": headers},
    }
    home.mkdir(exist_ok=True)
    (home / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    room = await open_room()
    await room.host.call("chat.post", text=" ".join(ordinary + words + random))
    said = (await room.host.next("chat.posted")).text.split()
    assert [word for word in said if "redacted" not in word] == ordinary


async def test_a_broken_file_stops_the_start_and_is_not_overwritten(open_room, home, workspace):
    home.mkdir(exist_ok=True)
    file, text = home / "mcp.json", '{"mcpServers": {"a": {"command": "x", "enabld": true}}}'
    file.write_text(text)
    assert f"{file}, server 'a', 'enabld'" in (await refusal(open_room())).message
    with pytest.raises(MoothallError):
        ServerStore(home).import_servers(USUAL, "theirs", {})
    assert file.read_text() == text

    file.write_text('{"version": 2, "mcpServers": {}}')
    assert "Upgrade" in (await refusal(open_room())).message
    file.unlink()
    (workspace / "mcp.json").write_text('{"mcpServers": {}}')
    file.symlink_to(workspace / "mcp.json")
    assert "leads into the workspace" in (await refusal(open_room())).message


async def test_a_room_follows_the_commands_outside_it(open_room, moothall):
    async def run(*words):
        program = await moothall("mcp", *words)
        assert await program.exit_status() == 0, program.err
        return program.out

    room = await open_room(model=["hello"])
    added = await run(
        "add", "odd", "--env", "A=plum-orchard-41", "--", ODD["command"], *ODD["args"]
    )
    assert "odd (on)" in added
    assert "plum" not in added
    assert await states(room) == {"odd": "starting"}
    await room.host.next("mcp.changed", state="up")
    await run("disable", "odd")
    await room.host.run()
    assert "mcp__" not in str(room.model.requests)
    await room.host.next("mcp.changed", state="off")


def test_what_is_typed_for_a_server_is_not_echoed():
    assert without_token("/mcp add a https://a.example -H 'X: secret'") == "/mcp add a "
    assert "secret" not in without_token("/mcp add -e KEY=secret a b")
