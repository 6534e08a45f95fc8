import json
import shlex

from support.models.scripted import call
from support.servers.mcp import ODD


async def test_the_host_keeps_servers_and_answers_their_cards(open_room, host_app, tmp_path):
    (tmp_path / "theirs.json").write_text(json.dumps({"mcpServers": {"other": ODD}}))
    await open_room(model=[call("mcp__odd__a_b", text="[red]hi"), "done"])
    host = await host_app(size=(120, 60))
    command = shlex.join([ODD["command"], *ODD["args"]])
    for line, *shown in (
        (f"/mcp add odd -e A=plum-orchard-41 {command}", "odd is up, with 12 tools"),
        (f"/mcp import {tmp_path}/theirs.json", "other (off)", "All are switched off"),
        ("/mcp", "12 tools: touch, where", "environment: A"),
        ("go", "MCP server odd", '"text": "[red]hi"', "tool 'a_b'", "outside the sandbox"),
        ("/always a1", "allow mcp:odd/a_b", "a_b ran", "● done"),
        ("/mcp disable odd", "odd is switched off"),
        ("/mcp remove other", "other is removed"),
    ):
        await host.type(f"{line}\n")
        await host.sees(*shown)
        assert "plum" not in host.screen
