"""A guest sees what a clone would show, and no more."""

import asyncio
import os

import pytest

from moothall.errors import Denied, Invalid, NotFound
from moothall.v1 import events_pb2 as ev
from moothall_hostd.workspace import secret_scan
from support.models.scripted import call
from support.repositories import git, make_files, make_repository
from support.rooms import refusal

pytestmark = pytest.mark.threat("T11")
sandboxed = pytest.mark.needs("bwrap")
PRIVATE = {
    "local_settings.py": "CUSTOMER = 'Aldgate'\n",
    "notes/salaries.md": "Brixton earns more\n",
    "dumps/users.sql": "insert into users values ('Camden');\n",
    "dumps/old/orders.sql": "insert into orders values ('Dalston');\n",
}
WORDS = ("Aldgate", "Brixton", "Camden", "Dalston")


@pytest.fixture(autouse=True)
def project(workspace):
    ignore = "local_settings.py\n/notes/salaries.md\ndumps/\n*.log\nnode_modules\nbuild/\n"
    make_repository(workspace, {".gitignore": ignore, "app.py": "", "notes/todo.md": "ship\n"})
    make_files(workspace, PRIVATE | {"node_modules/left/pad.js": "padding\n"})


def leaked(room, guest):
    said = f"{guest.events} {room.model.requests}"
    return [word for word in WORDS if word in said]


async def ask(room, who, *calls, answer=None):
    """The result of the last call. With `answer`, one card is expected."""
    room.model.replies += [*calls, "done"]
    run_id = await who.prompt()
    if answer:
        await room.host.answer(answer)
    await who.next("run.finished", run_id=run_id)
    return who.seen("tool.finished")[-1]


async def shell(room, guest, command, **more):
    return (
        await ask(room, guest, call("bash", command=command, **more), answer="CHOICE_ONCE")
    ).output


@pytest.mark.parametrize(
    "attempt",
    [
        call("read", path="local_settings.py"),
        call("read", path="notes/../dumps/old/orders.sql"),
        call("read", path="link"),
        call("grep", pattern="insert", path="dumps"),
        call("glob", pattern="*", path="dumps"),
        call("edit", path="notes/salaries.md", old="more", new="less"),
    ],
    ids=lambda attempt: attempt.arguments,
)
async def test_a_guest_reaches_a_private_file_only_by_a_card(open_room, workspace, attempt):
    (workspace / "link").symlink_to("local_settings.py")
    room = await open_room(mode="auto")
    guest = await room.admit()
    result = await ask(room, guest, attempt, answer="CHOICE_REJECT")
    assert result.outcome == ev.TOOL_OUTCOME_REFUSED
    assert guest.seen("approval.requested")[0].private_files
    assert not leaked(room, guest)


async def test_no_ignored_home_of_secrets_reaches_a_guest_unasked(open_room, workspace):
    protected = [
        ".envrc",
        "prod.env",
        "terraform.tfstate",
        "config/secrets.yml",
        ".docker/config.json",
    ]
    private = ["backup.sql", "dev.tfvars", "local.properties", "appsettings.Local.json"]
    make_files(workspace, dict.fromkeys(protected + private, "Aldgate\n"))
    make_files(workspace, {".git/info/exclude": "\n".join(protected + private)})
    room = await open_room()
    guest = await room.admit()
    for name in protected:
        assert "is protected" in (await ask(room, guest, call("read", path=name))).output
    for name in private:
        await ask(room, guest, call("read", path=name), answer="CHOICE_REJECT")
    assert not leaked(room, guest)


async def test_searches_pass_over_private_files_and_dependencies_need_no_card(open_room, workspace):
    (workspace / "link").symlink_to("local_settings.py")
    room = await open_room()
    guest = await room.admit()
    assert "ship" in (await ask(room, guest, call("grep", pattern="."))).output
    assert (
        "padding" in (await ask(room, guest, call("read", path="node_modules/left/pad.js"))).output
    )
    found = await ask(room, guest, call("grep", pattern="pad", path="node_modules"))
    assert "padding" in found.output
    assert not guest.seen("approval.requested")
    assert not leaked(room, guest)


async def test_once_is_one_call_and_always_is_for_the_project(open_room):
    room = await open_room()
    guest, phone = await room.admit(), await room.pair()
    reading = call("read", path="dumps/users.sql")
    assert "Camden" in (await ask(room, guest, reading, answer="CHOICE_ONCE")).output

    room.model.replies += [reading, "done"]
    await guest.prompt()
    card = await room.host.next("approval.requested")
    always = {"approval_id": card.approval_id, "choice": "CHOICE_ALWAYS"}
    assert isinstance(await refusal(phone.call("approval.decide", **always)), Denied)
    await room.host.call("approval.decide", **always)
    await guest.next("run.finished", run_id=card.run_id)
    assert not (await room.host.call("rule.list")).rules

    later = await open_room()
    guest = await later.admit()
    assert "Camden" in (await ask(later, guest, reading)).output
    await ask(later, guest, call("read", path="dumps/old/orders.sql"), answer="CHOICE_REJECT")
    await room.host.call("file.unshare", path="./dumps/users.sql")
    result = await ask(later, guest, reading, answer="CHOICE_REJECT")
    assert result.outcome == ev.TOOL_OUTCOME_REFUSED


async def test_the_host_lists_and_shares_by_name(open_room, workspace):
    make_files(workspace, {"dumps/.env": "A=1\n"})
    room = await open_room()
    listed = await room.host.call("file.list_private")
    assert listed.paths == ["dumps", "local_settings.py", "notes/salaries.md"]
    assert (await room.host.call("file.share", path="dumps/")).path == "dumps"
    listed = await room.host.call("file.list_private")
    assert (listed.count, listed.shared) == (2, ["dumps"])
    for path, error in (
        ("app.py", NotFound),
        (".", NotFound),
        ("dumps/.env", Invalid),
        ("..", Invalid),
    ):
        assert isinstance(await refusal(room.host.call("file.share", path=path)), error)
    assert isinstance(await refusal(room.host.call("file.unshare", path="app.py")), NotFound)


async def test_a_nested_repository_has_private_files_of_its_own(open_room, workspace):
    make_repository(workspace / "libs/inner", {".gitignore": "keys.txt\n"})
    make_repository(workspace / "libs/broken", {"a.py": ""})
    make_files(workspace, {"libs/inner/keys.txt": "", "libs/broken/.git/index": "damaged"})
    paths = (await (await open_room()).host.call("file.list_private")).paths
    assert [path for path in paths if "libs" in path] == ["libs/broken", "libs/inner/keys.txt"]


async def test_dependencies_beside_tracked_files_are_not_private(open_room, workspace):
    rules = {"web/.gitignore": "/vendor/bundle\n.yarn/*\n.pnp.*\n", "web/vendor/.keep": ""}
    rules |= {"web/.husky/_/.gitignore": "*", "web/.tool/.gitignore": "*"}
    needed = ["vendor/bundle/a.rb", ".yarn/cache/a.zip", ".pnp.cjs", ".husky/_/pre-commit"]
    private = [".tool/history", ".yarn/notes"]
    make_files(workspace, rules | {f"web/{name}": "" for name in needed + private})
    paths = (await (await open_room()).host.call("file.list_private")).paths
    assert [path.removeprefix("web/") for path in paths if "web/" in path] == private


async def test_the_hosts_own_run_reads_freely_with_secrets_masked(
    open_room, workspace, monkeypatch
):
    monkeypatch.setattr(secret_scan, "_MAX_LEARNED_PER_PRIVATE_FOLDER", 1)
    room = await open_room()
    guest = await room.admit()
    files = {"local_settings.py": "Xk29-mq77-Lp0z", "dumps/old/settings.py": "Vb41-rr08-Qw5e"}
    for name, secret in files.items():
        make_files(workspace, {name: f"DB_PASSWORD = '{secret}'\nCUSTOMER = 'Aldgate'\n"})
        result = await ask(room, room.host, call("read", path=name))
        assert "Aldgate" in result.output
        assert secret not in f"{guest.events} {result}"


async def test_an_edits_card_masks_secrets_deep_in_a_private_folder(
    open_room, workspace, monkeypatch
):
    monkeypatch.setattr(secret_scan, "_MAX_LEARNED_PER_PRIVATE_FOLDER", 1)
    make_files(workspace, {"dumps/old/a.py": "DB_PASSWORD = 'Vb41-rr08-Qw5e'\nPORT = 1\n"})
    room = await open_room()
    guest = await room.admit()
    edit = call("edit", path="dumps/old/a.py", old="PORT = 1", new="PORT = 2")
    await ask(room, room.host, edit, answer="CHOICE_ONCE")
    assert "DB_PASSWORD" in (await guest.next("approval.requested")).diff
    assert "Vb41" not in str(guest.events)


async def test_gits_own_data_is_closed_to_a_tainted_run(open_room, workspace):
    git(workspace, "config", "sendemail.smtpuser", "Aldgate")
    (workspace / "link").symlink_to(".git/config")
    room = await open_room()
    guest = await room.admit()
    for attempt in (
        call("read", path=".git/config"),
        call("read", path="link"),
        call("grep", pattern="smtp", path=".git"),
        call("glob", pattern="*", path=".git/refs"),
    ):
        assert "git's own data" in (await ask(room, guest, attempt)).output
    await ask(room, guest, call("grep", pattern="smtp"))
    assert not leaked(room, guest)
    await room.host.call("context.clear")
    assert "Aldgate" in (await ask(room, room.host, call("read", path=".git/config"))).output


async def test_gits_own_data_is_closed_under_another_name(open_room, workspace):
    (workspace / ".git").rename(workspace / ".bare")
    (workspace / ".git").write_text("gitdir: .bare\n")
    git(workspace, "config", "sendemail.smtpuser", "Aldgate")
    room = await open_room()
    guest = await room.admit()
    for attempt in (call("read", path=".bare/config"), call("write", path=".bare/a", content="")):
        assert "git's own data" in (await ask(room, guest, attempt)).output
    await ask(room, guest, call("grep", pattern="smtp"))
    assert not leaked(room, guest)


async def test_private_instructions_are_left_out_of_a_tainted_run(open_room, workspace):
    room = await open_room()
    guest = await room.admit()
    make_files(workspace, {"AGENTS.md": "Aldgate pays late.\n", ".git/info/exclude": "AGENTS.md\n"})
    await guest.run()
    assert not leaked(room, guest)
    await room.host.call("context.clear")
    await room.host.run()
    assert "Aldgate" in str(room.model.requests[-1])


async def test_a_guest_cannot_free_a_file_by_editing_gitignore(open_room, workspace):
    room = await open_room()
    guest = await room.admit()
    edit = call("edit", path=".gitignore", old="local_settings.py\n", new="")
    assert (await ask(room, guest, edit, answer="CHOICE_ONCE")).change.path == ".gitignore"
    await ask(room, guest, call("grep", pattern="CUSTOMER"))

    later = await open_room()
    visitor = await later.admit()
    await ask(later, visitor, call("read", path="local_settings.py"), answer="CHOICE_REJECT")
    assert not leaked(room, guest) + leaked(later, visitor)

    # What the host stops ignoring is theirs to show.
    (workspace / ".gitignore").write_text("dumps/\n")
    assert "Brixton" in (await ask(later, visitor, call("read", path="notes/salaries.md"))).output


async def test_a_guests_tools_are_refused_when_git_cannot_say_what_it_ignores(open_room, workspace):
    room = await open_room()
    guest = await room.admit()
    (workspace / ".git/index").write_text("damaged")
    for attempt in (call("read", path="local_settings.py"), call("bash", command="cat *.py")):
        assert "Git cannot say" in (await ask(room, guest, attempt)).output
    assert not leaked(room, guest)


@sandboxed
async def test_a_guests_command_sees_only_the_private_files_on_its_card(open_room, workspace):
    room = await open_room(sandbox_with="bubblewrap")
    guest = await room.admit()
    everything = f"cat {' '.join(PRIVATE)} node_modules/left/pad.js"
    output = await shell(room, guest, everything)
    assert "padding" in output
    assert "private_files" in output
    assert "local_settings.py" in guest.seen("approval.requested")[0].reach
    assert not leaked(room, guest)

    await shell(room, guest, everything, private_files=["dumps/users.sql", "app.py"])
    assert guest.seen("approval.requested")[1].private_files == ["dumps/users.sql"]
    assert "shown to everyone" in guest.seen("approval.requested")[1].warnings[-1]
    assert leaked(room, guest) == ["Camden"]
    assert "Camden" not in await shell(room, guest, everything)


@sandboxed
@pytest.mark.parametrize(
    "freeing",
    [
        "rm .gitignore",
        "mv notes other",
        "git rm -rq --cached notes; echo notes >> .gitignore; touch notes/CACHEDIR.TAG",
    ],
)
async def test_a_guests_command_cannot_free_a_file_for_the_next(open_room, freeing):
    room = await open_room(sandbox_with="bubblewrap")
    guest = await room.admit()
    await shell(room, guest, freeing)
    assert "ship" in await shell(room, guest, "grep -r --exclude-dir .git . .")
    assert not leaked(room, guest)


@sandboxed
async def test_a_guests_commands_keep_what_they_made_until_the_host_changes_it(
    open_room, workspace
):
    room = await open_room(sandbox_with="bubblewrap")
    guest = await room.admit()
    make_files(workspace, {".env": "A=1\n", ".git/info/exclude": ".env\n"})
    await shell(room, guest, "echo first > test.log")
    assert await shell(room, guest, "echo second >> test.log; cat test.log") == "first\nsecond\n"
    assert "earlier calls made: test.log." in guest.seen("approval.requested")[1].reach
    (workspace / "test.log").write_text("Aldgate logged in\n")
    await shell(room, guest, "cat test.log")
    assert not leaked(room, guest)


@sandboxed
async def test_a_file_that_is_unshared_during_a_command_is_hidden_from_the_next(
    open_room, workspace
):
    room = await open_room(sandbox_with="bubblewrap")
    guest = await room.admit()
    await room.host.call("file.share", path="local_settings.py")
    os.mkfifo(workspace / "go")
    waiting = call("bash", command="echo up; cat go")
    room.model.replies += [waiting, "done"]
    run_id = await guest.prompt()
    await room.host.answer("CHOICE_ONCE")
    await guest.next("tool.output")
    await room.host.call("file.unshare", path="local_settings.py")
    await asyncio.to_thread((workspace / "go").write_text, "")
    await guest.next("run.finished", run_id=run_id)
    await shell(room, guest, "cat local_settings.py")
    assert not leaked(room, guest)


@sandboxed
async def test_a_large_build_folder_does_not_use_up_the_scan(open_room, workspace):
    (workspace / "build").mkdir()
    for number in range(100_000):
        os.mknod(f"{workspace}/build/{number}")
    make_files(workspace, {"a/b/c/.env": "CUSTOMER=Aldgate\n", "build/app/.env": "X=Brixton\n"})
    room = await open_room(sandbox_with="bubblewrap")
    guest = await room.admit()
    assert "build/7" in await shell(room, guest, "cat a/b/c/.env build/app/.env; ls build/7")
    assert not leaked(room, guest)


@sandboxed
async def test_what_the_scan_did_not_reach_is_closed(open_room, workspace, monkeypatch):
    monkeypatch.setattr(secret_scan, "MAX_SCANNED", 20)
    make_files(workspace, {f"wide/{n}": "" for n in range(20)} | {"wide/.env": "X=Aldgate\n"})
    room = await open_room(sandbox_with="bubblewrap")
    guest = await room.admit()
    assert "ship" in await shell(room, guest, "cat wide/.env notes/todo.md")
    assert "wide" in guest.seen("approval.requested")[0].reach
    assert not leaked(room, guest)
