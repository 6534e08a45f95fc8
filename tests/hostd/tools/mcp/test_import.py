"""The settings of other tools, in the shapes that those tools document."""

import json

import pytest

from moothall.errors import Invalid
from moothall_hostd.tools.mcp.entry import ServerEntry
from moothall_hostd.tools.mcp.store import ServerStore
from support.clients.hosts import finished
from support.clients.terminal import Terminal

NOTES = {"command": "npx", "args": ["notes"], "env": {"KEY": "${KEY}"}}
OPENCODES = {"type": "local", "command": ["npx", "notes"], "environment": {"KEY": "{env:KEY}"}}
ZEDS = {"command": {"path": "npx", "args": ["notes"], "env": NOTES["env"]}}
ASKING = {
    "inputs": [
        {"type": "promptString", "id": "key", "description": "Your key", "password": True},
        {"type": "promptString", "id": "port", "default": "8080"},
    ],
    "servers": {
        "far": {"url": "https://a.example:${input:port}", "headers": {"X-Key": "${input:key}"}},
        "notes": NOTES,
    },
}
KEY = "plum-orchard-41"


@pytest.fixture
def import_servers(home, workspace):
    def run(settings, source="theirs", **answers):
        return ServerStore(home, workspace).import_servers(
            json.dumps(settings), str(source), answers
        )

    return run


@pytest.mark.parametrize(
    "settings",
    [
        {"$schema": "https://a.example", "notes": NOTES},
        {"model": "a/b", "mcp": {"notes": OPENCODES, "theirs": {"enabled": False}}},
        {"mcp": {"servers": {"notes": OPENCODES}}},
        {"editor.tabSize": 2, "mcp": {"inputs": [], "servers": {"notes": NOTES}}},
        {"context_servers": {"notes": ZEDS, "extension": {"settings": {"a": 1}}}},
        {"mcpServers": {"_comment": "Mine.", "notes": NOTES | {"headers": {"A": "b"}}}},
    ],
    ids=["plugin", "opencode", "opencode 2", "VS Code settings", "Zed", "comment and stray key"],
)
def test_each_tools_shape_gives_the_same_server(import_servers, settings):
    assert import_servers(settings).entries == {"notes": ServerEntry(**NOTES)}


def test_of_claudes_projects_only_this_one_counts(import_servers, workspace):
    projects = {str(workspace): {"mcpServers": {"a": NOTES}}, "/b": {"mcpServers": {"b": NOTES}}}
    assert list(import_servers({"mcpServers": {"c": NOTES}, "projects": projects}).entries) == [
        "c",
        "a",
    ]


def test_a_file_of_another_kind_is_refused(import_servers):
    with pytest.raises(Invalid, match="lists no servers"):
        import_servers(
            {"name": "a", "repository": {"type": "git", "url": "https://a.example/a.git"}}
        )


def test_editor_variables_are_filled_once_from_the_files_place(
    import_servers, workspace, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(user := tmp_path / "user"))
    line = "node ${workspaceFolder}${/}a.js ${workspaceFolderBasename} ${userHome} ${env:A} ${B:-b}"

    def imported(name, source):
        entry = import_servers({"servers": {name: {"command": line, "cwd": "."}}}, source).entries[
            name
        ]
        return entry.cwd, *entry.args

    project, rest = tmp_path / "my project", (str(user), "${env:A}", "${B:-b}")
    in_project = imported("a", project / ".vscode/mcp.json")
    assert in_project == (str(project), f"{project}/a.js", "my project", *rest)
    assert imported("b", user / ".cursor/mcp.json")[0] == str(workspace)
    plugin = import_servers({"c": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}}, project / ".mcp.json")
    assert plugin.entries["c"].command == f"{project}/run"


@pytest.mark.threat("T16")
def test_a_file_that_an_entry_names_is_asked_for_and_never_read(import_servers, tmp_path):
    (tmp_path / "key").write_text(KEY)
    far = {"url": "https://a.example", "headers": {"A": f"{{file:{tmp_path}/key}}"}}
    found = import_servers({"mcp": {"far": far}})
    assert (found.entries, list(found.missing)) == ({}, [f"file:{tmp_path}/key"])


async def test_a_room_says_which_inputs_are_missing_and_takes_them(open_room, home):
    room = await open_room()
    first = await room.host.call("mcp.import", text=json.dumps(ASKING))
    assert [each.name for each in first.servers] == ["notes"]
    assert [(x.id, x.secret) for x in first.missing] == [("port", False), ("key", True)]
    inputs = {"key": KEY, "port": "1"}
    second = await room.host.call("mcp.import", text=json.dumps(ASKING), inputs=inputs)
    assert [each.target for each in second.servers] == ["https://a.example:1"]
    assert ServerStore(home).read()["far"].headers == {"X-Key": KEY}
    assert KEY not in f"{second} {room.host.events} {room.audit()}"


async def test_the_command_asks_for_inputs_on_a_terminal(moothall, stack, home, tmp_path):
    (file := tmp_path / "mcp.json").write_text(json.dumps(ASKING))
    piped = await finished(moothall, "mcp", "import", file, "--input", "port=1", status=1)
    assert "far is skipped: it needs a value for 'key'." in piped.out

    terminal = await Terminal().start(moothall, stack, "mcp", "import", file)
    await terminal.expect("'port'.*'8080':")
    terminal.type("\n")
    await terminal.expect(r"'key' \(Your key\).*:")
    terminal.type(f"{KEY}\n")
    assert await terminal.program.exit_status() == 0
    far = ServerStore(home).read()["far"]
    assert (far.url, far.headers) == ("https://a.example:8080", {"X-Key": KEY})
    assert KEY not in terminal.text
