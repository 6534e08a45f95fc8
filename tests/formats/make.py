"""Has today's code write each format that has no fixture yet. It never changes one that exists."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import AsyncExitStack, closing
from pathlib import Path

from formats import readers
from formats.readers import IDENTITY, ROOM, STORED, THEN, WORKSPACE
from moothall.checkpoint.tokens import Keyring, Tokens
from moothall.state import keyfile
from moothall.team.keys import Key
from moothall.v1.events_pb2 import Event
from moothall_directory.storage.team_keys import TeamKeys
from moothall_hostd.flags import RoomFlags
from moothall_hostd.redaction.credentials import changing_credentials
from moothall_hostd.sandbox.network.project_names import ProjectNames
from moothall_hostd.sandbox.staging import withheld
from moothall_hostd.storage.log import Log
from moothall_hostd.storage.room_folder import RoomFolder
from moothall_hostd.tools.mcp.entry import ServerEntry
from moothall_hostd.tools.mcp.store import ServerStore
from moothall_hostd.tools.skills.fetched_files import Package
from moothall_hostd.tools.skills.store import SkillStore
from moothall_hostd.workspace.private.project import ProjectFile
from moothall_terminal.session.guest_key import guest_key
from support.clients.programs import MOOTHALL
from support.models.scripted import Thought, call
from support.rooms import OpenRoom
from support.servers.directory import Directory

FILES = {
    "agent-tokens": [f"{ROOM}/agent-tokens.json"],
    "audit": [f"{ROOM}/audit.jsonl"],
    "config": ["config.toml"],
    # Of the thread in the log, which has an open proposal. Git cannot hold the copy's own `.git`.
    "copy": [f"{ROOM}/copies/{x}" for x in ("store/**/*", "threads/*/*.json", "threads/*/tree/*")],
    "credentials": ["credentials.json"],
    # With a device that it has certified.
    "directory": ["directory/*.sql", "directory/keys", "directory/team-key-secret", "ada/*.json"],
    "export": ["export.json"],
    "keys": ["keys"],
    # With the key of a guest who is seated in it, and a pass that it made.
    "log": [f"{ROOM}/log.sql", "seats/*/*.key", "pass"],
    "mcp": ["mcp.json"],
    "network": ["network/*.json"],
    "pass": ["pass"],
    "project": ["projects/*.json"],
    "record": ["record.json", "export.json"],
    "revoked": ["revoked"],
    "room": [f"{ROOM}/room.json"],
    "seat": ["seats/*/*.key"],
    "skills": ["skills/index.json", "skills/*/**/*"],
    "snapshots": [f"{ROOM}/snapshots/**/*"],
    "team": ["team.json"],
    "team-key": ["locked.json"],
    "token": ["keys", "token"],
    "withheld": ["withheld/*.json"],
}
CONFIG = """\
version = {config}
mode = "edits"
allow = ["make test"]
deny = ["curl *"]
protect = ["*.private"]
sandbox = "always"
sandbox_with = "landlock"
sandbox_read = ["/opt/tools"]
check = "make test"

[limits]
processes = 300
"""


async def use_a_room(stack, home, workspace):
    (workspace / "notes").write_text("old\n")
    room = OpenRoom(stack, home, workspace, readers.clock_of_then())
    shutil.rmtree(room.folder.path)
    settings = {"workspace": WORKSPACE, "model": "anthropic:scripted", "protect": ["*.private"]}
    settings |= {"threads": "open", "threads_at_once": 2, "check": "make test"}
    relay = {"port": 7420, "public_url": "https://room.example"}
    room.folder = RoomFolder(home / ROOM, IDENTITY, RoomFlags(**settings, **relay), relay_port=7420)
    room.folder.path.mkdir()
    room.folder.save()
    Log.create(room.folder.log, IDENTITY)
    edit = call("edit", path="notes", old="old", new="new")
    await room.open(
        provider="anthropic", model=[[Thought("It is old.", "signed"), edit]], deny=["curl *"]
    )
    host = room.host.call
    gus = await room.admit("gus", key=guest_key(IDENTITY.room, "gus"))
    await room.admit("vi", role="viewer")
    await host("member.kick", member_id=(await room.admit("pest")).id, ban=True)
    await gus.call("chat.post", text="good morning, Zoë")
    await gus.call("chat.post", text="between ourselves", to="host")
    await gus.prompt("renew it")
    await room.host.answer()
    await room.host.next("run.finished")
    await host("run.undo")
    await host("run.redo")
    await use_a_thread(room)
    await host("rule.add", effect="allow", text="ls *")
    await host("mode.set", mode="edits")
    await host("budget.set", scope=gus.id, cap={"tokens": 5000})
    await host("invite.create", role="viewer")
    await host("agent.add", name="helper", url="https://agent.example", token="made-up-bearer-1234")
    (home / "pass").write_text((await host("pass.create", name="bot", kind="KIND_AGENT")).token)
    room.daemon.stop(close=False)
    await room.task


async def use_a_thread(room):
    room.model.replies = [call("bash", command="echo soon > plans"), "I wrote the plans."]
    ada = await room.admit("ada")
    started = await ada.start_thread("make plans")
    await room.host.answer("CHOICE_PERSON")
    await ada.next("run.finished", run_id=started.run_id)
    made = await ada.call("thread.propose", thread_id=started.thread_id)
    await ada.call("proposal.comment", proposal_id=made.proposal_id, path="plans", text="brief")


async def use_a_directory(stack, home):
    directory = await Directory(home / "directory", readers.clock_of_then()).start()
    stack.push_async_callback(directory.stop)
    await directory.with_admin()
    ada = await directory.teammate("ada", home / "ada")
    await (await directory.teammate("ben", home)).roster()
    await directory.invite()
    await ada.roster()


def write_the_rest(home):
    keyring = Keyring()
    for _ in range(2):
        keyring.rotate(keep=1)
    keyfile.write_keys(home / "keys", keyring)
    token = Tokens("relay", readers.clock_of_then(), keyring).issue("hana", "host")
    (home / "token").write_text(token)
    keyfile.add_revoked(home / "revoked", "0123456789abcdef01234567", THEN + 60, THEN)
    with changing_credentials(home) as keys:
        keys["openai", "https://models.example/v1"] = "made-up-key"
        keys["openai", "http://127.0.0.1:8000/v1"] = ""
    local = ServerEntry(command="notes", args=["--all"], env={"KEY": "${KEY}"}, cwd=WORKSPACE)
    remote = ServerEntry(
        url="https://mcp.example/mcp", headers={"X-Key": "made-up"}, timeout_seconds=5
    )
    ServerStore(home).add("local", local)
    ServerStore(home).add("remote", remote)
    ServerStore(home).switch("remote", on=True)
    manifest = b"---\nname: forms\ndescription: Fill in forms\n---\nUse the template.\n"
    skill = Package("forms", "Fill in forms", {"SKILL.md": manifest, "assets/template": b"Name:\n"})
    SkillStore(home).install([skill], "https://git.example/acme/forms", replace=False)
    with ProjectFile(home, Path(WORKSPACE)).changing() as project:
        project.shared.add("generated")
        project.kept_private.add("dump.sql")
    with closing(ProjectNames(home, Path(WORKSPACE))) as names:
        allowed = {"name": "packages.example:443", "project": True}
        names.hear([Event(network_allowed=allowed)])
    withheld.save(home, Path(WORKSPACE), {".env": {"a" * 40, "b" * 40}})
    (home / "config.toml").write_text(CONFIG.format_map(readers.versions()))
    key, secret = Key(), "s" * 32
    locked = {
        "id": key.fingerprint,
        "secret": secret,
        "locked_key": TeamKeys(secret).lock(key).hex(),
    }
    (home / "locked.json").write_text(json.dumps(locked))
    for name, command in {"export": ["export"], "record": ["show", "--json"]}.items():
        source = IDENTITY.room if name == "export" else home / "export.json"
        printed = subprocess.check_output([MOOTHALL, "audit", *command, source])
        (home / f"{name}.json").write_bytes(printed)


def dump(database):
    """As text, which is smaller and can be reviewed."""
    with closing(sqlite3.connect(database)) as db:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        lines = [*db.iterdump(), f"PRAGMA user_version = {version};", ""]
    database.with_suffix(".sql").write_text("\n".join(lines))


async def fill(home, workspace):
    async with AsyncExitStack() as stack:
        await use_a_room(stack, home, workspace)
        await use_a_directory(stack, home)
    write_the_rest(home)
    for database in list(home.rglob("*.sqlite")):
        dump(database)


def main(scratch):
    home, workspace = scratch / "home", scratch / "app"
    workspace.mkdir()
    os.environ["MOOTHALL_HOME"] = str(home)
    asyncio.run(fill(home, workspace))
    for fixture in readers.without_fixture():
        if (name := fixture.rpartition("-")[0]) not in FILES:
            print(f"Write {STORED / fixture} yourself.")
            continue
        for file in (x for pattern in FILES[name] for x in home.glob(pattern) if x.is_file()):
            copy = STORED / fixture / file.relative_to(home)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.read_bytes().replace(bytes(workspace), WORKSPACE.encode()))
    for fixture in sorted(each.name for each in STORED.iterdir()):
        expected = STORED / fixture / "expected.json"
        if fixture.rpartition("-")[0] in readers.READERS and not expected.exists():
            os.environ["MOOTHALL_HOME"] = str(home := scratch / fixture / "home")
            expected.write_text(json.dumps(readers.read(fixture, home), indent=1) + "\n")
            print(f"Check {expected}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve())
