"""Each stored format: its version in today's code, and all that today's code reads from it."""

import asyncio
import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

from alembic.script import ScriptDirectory
from google.protobuf.json_format import MessageToDict
from sqlalchemy import select

from moothall import passes
from moothall.checkpoint import audit_log, tokens
from moothall.sealed.identity import RoomIdentity
from moothall.state import keyfile
from moothall.team import membership
from moothall.v1.events_pb2 import AgentAdded
from moothall_directory import migrations
from moothall_directory.storage import tables, team_keys, team_store
from moothall_directory.storage.database import Database
from moothall_hostd import config_file
from moothall_hostd.copies import state as copy_state
from moothall_hostd.copies.store import ObjectStore
from moothall_hostd.redaction import credentials
from moothall_hostd.redaction.redactor import Redactor
from moothall_hostd.sandbox.network import project_names
from moothall_hostd.sandbox.staging import withheld
from moothall_hostd.storage import export, log, room_folder
from moothall_hostd.storage.verify import verify
from moothall_hostd.tools.a2a import tokens as agent_tokens
from moothall_hostd.tools.mcp import store as mcp
from moothall_hostd.tools.skills import store as skills
from moothall_hostd.tools.skills.fetched_files import Package
from moothall_hostd.workspace.paths import Workspace
from moothall_hostd.workspace.private import project
from moothall_hostd.workspace.undo import store
from moothall_hostd.workspace.undo.journal import Journal
from moothall_terminal.cli import audit
from moothall_terminal.session import guest_key
from support import ROOT
from support.clock import ManualClock

STORED = Path(__file__).with_name("stored")
IDENTITY = RoomIdentity(bytes(32))
ROOM = f"rooms/{IDENTITY.room}"
WORKSPACE = "/srv/app"
THEN = 1_798_000_000
"""When the fixtures' clock stood."""
WEB_SEATS = ROOT / "clients/web/src/client/seats.ts"


def _number(label):
    return int(re.search(r"\d+", label)[0])


def versions():
    return {
        "agent-tokens": agent_tokens.FORMAT,
        "audit": audit_log.AUDIT_FORMAT,
        "config": config_file.ConfigFile().version,
        "copy": copy_state.FORMAT,
        "credentials": credentials.FORMAT,
        "directory": int(ScriptDirectory(migrations.__path__[0]).get_current_head()),
        "export": export.VERSION,
        "keys": _number(keyfile._KEYS),
        "log": log.FORMAT,
        "mcp": mcp.VERSION,
        "network": project_names.FORMAT,
        "pass": _number(passes._PREFIX),
        "record": audit.VERSION,
        "revoked": _number(keyfile._REVOKED),
        "room": room_folder.FORMAT,
        "project": project.FORMAT,
        "seat": _number(guest_key.KEY_FORMAT),
        "skills": max(skills._Index.model_fields["format"].annotation.__args__),
        "snapshots": store.FORMAT,
        "team": membership.FORMAT,
        "team-key": team_keys._FORMAT[0],
        "token": _number(tokens._FORMAT),
        "web-seat": _number(re.search(r'const FORMAT = "(.*)"', WEB_SEATS.read_text())[1]),
        "withheld": withheld.FORMAT,
    }


def without_fixture():
    wanted = (f"{name}-{version}" for name, version in versions().items())
    return [name for name in wanted if not (STORED / name).is_dir()]


def clock_of_then():
    clock = ManualClock()
    clock.advance(THEN - clock.now())
    return clock


def install(home, *fixtures):
    """A fixture is a part of a home. Git keeps no modes and no empty folders."""
    for name in fixtures:
        shutil.copytree(STORED / name, home, dirs_exist_ok=True)
    for script in list(home.rglob("*.sql")):
        with closing(sqlite3.connect(script.with_suffix(".sqlite"))) as db:
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(script.read_text())
        script.unlink()
    for objects in [*home.glob("rooms/*/snapshots/git"), *home.glob("rooms/*/copies/store")]:
        (objects / "refs").mkdir(exist_ok=True)
    for path in (home, *home.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)


def _fields(message):
    """Without empty fields, so that a field added since changes nothing."""
    return MessageToDict(message, preserving_proto_field_name=True)


def _log(home):
    events = []
    head = verify(home / ROOM / room_folder.LOG_NAME, IDENTITY.room, each=events.append)
    with closing(log.Log(home / ROOM / room_folder.LOG_NAME, IDENTITY)) as opened:
        assert list(opened.after(0)) == events
    return {"head": str(head), "events": list(map(_fields, events))}


def _export(home):
    events = []
    proved = export.verify_export(home / "export.json", each=events.append)
    return vars(proved) | {"head": str(proved.head), "events": list(map(_fields, events))}


def _room(home):
    room = room_folder.RoomFolder.open(home, IDENTITY.room)
    keys, code = _fields(room.identity.keys), room.identity.invite_code(0)
    settings = {name: value for name, value in room.stored_settings().items() if value is not None}
    return {"keys": keys, "invite_code": code, "settings": settings}


def _snapshots(home):
    (workspace := home.with_name("empty")).mkdir()
    kept = store.Store(home / ROOM / "snapshots", Workspace(workspace, home))
    kept.check_format()
    journal = Journal.read(kept.folder / "r1.json")
    contents = {each.path: list(kept.contents(each[1:])) for each in journal.changes}
    return asdict(journal) | {"contents": contents}


def _copy(home):
    state = copy_state.CopyState.read(home / ROOM / "copies/threads/t1")
    kept = ObjectStore(home / ROOM / "copies/store", shutil.which("git"))
    trees = {tree: kept.files(tree) for tree in (state.base, *state.kept)}
    contents = {
        tree: dict(zip(files, kept.contents(files.values()), strict=True))
        for tree, files in trees.items()
    }
    return asdict(state) | {"contents": contents}


def _network(home):
    with closing(project_names.ProjectNames(home, Path(WORKSPACE))) as names:
        return sorted(asyncio.run(names.read()))


def _withheld(home):
    return {name: sorted(ids) for name, ids in withheld.load(home, Path(WORKSPACE)).items()}


def _project(home):
    read = project.ProjectFile(home, Path(WORKSPACE)).read()
    return {name: sorted(paths) for name, paths in vars(read).items()}


def _skills(home):
    installed, found = skills.SkillStore(home), {}
    for name, entry in installed.entries().items():
        top = installed.folder_of(entry)
        files = {str(x.relative_to(top)): x.read_bytes() for x in top.rglob("*") if x.is_file()}
        assert Package(name, entry.description, files).digest() == entry.digest
        found[name] = entry.model_dump() | {"contents": dict(sorted(files.items()))}
    return found


def _team(home):
    mine = membership.Membership.load(home)
    names = {"directory": mine.directory, "team": mine.team, "team_name": mine.team_name}
    return names | {"device": mine.key.fingerprint, "certified": _fields(mine.certified)}


async def _rows(path):
    def everything(db):
        return {
            table.name: [row._asdict() for row in db.execute(select(table).order_by(*table.c))]
            for table in tables.metadata.sorted_tables
        }

    with closing(Database(path)) as database:
        await database.migrate()
        return await database.read(everything)


def _team_key(home):
    saved = json.loads((home / "locked.json").read_text())
    team = team_store.Team(saved["id"], "", b"", bytes.fromhex(saved["locked_key"]))
    return {"public": team_keys.TeamKeys(saved["secret"]).unlock(team).public}


def _token(home):
    opener = tokens.Tokens("relay", clock_of_then(), keyfile.read_keys(home / "keys"))
    return _fields(opener.open((home / "token").read_text()))


def _pass(home):
    held = passes.Pass.read((home / "pass").read_text(), THEN)
    return {x: getattr(held, x) for x in ("room", "role", "expires_at", "handle", "noise_secret")}


def _agent_tokens(home):
    agent = AgentAdded(name="helper", url="https://agent.example", has_token=True)
    return {"helper": agent_tokens.AgentTokens(home / ROOM, Redactor()).token_of(agent)}


READERS = {
    "agent-tokens": _agent_tokens,
    "config": lambda home: config_file.read_config(home, None, None).model_dump(mode="json"),
    "copy": _copy,
    "credentials": lambda home: list(credentials.read_credentials(home).items()),
    "directory": lambda home: asyncio.run(_rows(home / "directory/directory.sqlite")),
    "export": _export,
    "keys": lambda home: list(keyfile.read_keys(home / "keys").keys.items()),
    "log": _log,
    "mcp": lambda home: {x: y.model_dump() for x, y in mcp.ServerStore(home).read().items()},
    "network": _network,
    "pass": _pass,
    "revoked": lambda home: keyfile.read_revoked(home / "revoked"),
    "room": _room,
    "project": _project,
    "seat": lambda _: {"gus": guest_key.guest_key(IDENTITY.room, "gus")},
    "skills": _skills,
    "snapshots": _snapshots,
    "team": _team,
    "team-key": _team_key,
    "token": _token,
    "withheld": _withheld,
}
"""Moothall only writes "audit" and "record". `clients/web/test/seats.test.ts` reads "web-seat"."""


def read(fixture, home):
    """`home` is new, and is MOOTHALL_HOME."""
    install(home, fixture)
    return json.loads(json.dumps(READERS[fixture.rpartition("-")[0]](home), default=bytes.hex))


def differences(kept, now, place=""):
    """Where `now` has lost or changed something. It may have more keys, but no more items."""
    if isinstance(kept, dict) and isinstance(now, dict):
        for name, part in kept.items():
            yield from differences(part, now.get(name, ...), f"{place}/{name}")
    elif isinstance(kept, list) and isinstance(now, list) and len(kept) == len(now):
        for number, pair in enumerate(zip(kept, now, strict=True)):
            yield from differences(*pair, f"{place}/{number}")
    elif kept != now:
        yield f"{place}: {kept!r} is now {'missing' if now is ... else repr(now)}"
