"""No secret reaches the log, a guest or the model."""

import base64
import random
import subprocess

import pytest

from moothall.errors import Denied, Invalid
from moothall.v1 import events_pb2 as ev
from support.models.scripted import Pause, call
from support.rooms import refusal

pytestmark = pytest.mark.threat("T11")

SECRET = "plum-Tr4ctor-orbit-9917"
MARK = "[redacted:DB_PASSWORD]"


@pytest.fixture(autouse=True)
def dotenv(workspace):
    (workspace / ".env").write_text(f"DEBUG=true\nPORT=3000\nDB_PASSWORD={SECRET}\n")


def assert_kept(room, guest, secret=SECRET):
    """Nor even its first half."""
    stored = b"".join(x.read_bytes() for x in room.folder.path.iterdir() if x.is_file())
    half = secret[: len(secret) // 2]
    assert half.encode() not in stored
    assert half not in str(guest.events) + guest.text() + str(room.model.requests)
    assert half not in "".join(each.text for each in guest.seen("tool.output"))


async def watched_run(room, text="go on"):
    guest = await room.admit()
    await guest.next("run.finished", run_id=await room.host.prompt(text))
    return guest


async def test_commands_that_print_a_protected_files_values_are_masked(open_room, workspace):
    subprocess.run(
        "git init -q && git add -f .env && git -c user.name=a -c user.email=a@b commit -qm a && "
        "git remote add origin https://ada:hunter2hunter2@example.test/a.git",
        shell=True,
        check=True,
        cwd=workspace,
    )
    commands = [
        "grep -r = .env",
        "git show HEAD:.env",
        "tail -1 .env | head -c 26; sleep 0.3; tail -c 10 .env",
        "head -c 14975 /dev/zero | tr '\\0' .; tail -1 .env; seq 20000",
        "git remote -v",
    ]
    room = await open_room(mode="auto", model=[[call("bash", command=x) for x in commands]])
    guest = await watched_run(room)

    assert room.model.told()[1] == f"DEBUG=true\nPORT=3000\nDB_PASSWORD={MARK}\n"
    assert room.model.told()[2] == f"DB_PASSWORD={MARK}\n"
    assert_kept(room, guest)
    assert_kept(room, guest, "hunter2hunter2")


async def test_a_secret_is_masked_in_prompts_chat_and_a_reply_split_across_deltas(open_room):
    room = await open_room(model=[["It is ", *SECRET, " or ", SECRET[:4]]])
    guest = await watched_run(room, f"is it {SECRET}?")
    await room.host.call("chat.post", text=SECRET)

    assert (await guest.next("chat.posted")).text == MARK
    assert guest.text() == guest.seen("message.finished")[0].text == f"It is {MARK} or plum"
    assert_kept(room, guest)


async def test_someone_who_joins_mid_secret_gets_none_of_it(open_room):
    pause = Pause()
    room = await open_room(model=[["It is ", SECRET[:-3], pause, SECRET[-3:]]])
    await room.host.prompt()
    await room.host.next("text.delta")
    guest = await room.admit()
    pause.go_on.set()
    await guest.next("run.finished")
    assert_kept(room, guest)


async def test_variables_are_absent_and_their_values_masked(open_room, monkeypatch, workspace):
    token = "walnut-Harb0ur-5521-lamp"
    monkeypatch.setenv("DEPLOY_TOKEN", token)
    (workspace / "copy").write_text(token)
    room = await open_room(
        mode="auto", model=[[call("bash", command="env"), call("read", path="copy")]]
    )
    guest = await watched_run(room)
    assert "DEPLOY_TOKEN" not in room.model.told()[0]
    assert room.model.told()[1] == "[redacted:DEPLOY_TOKEN]"
    assert_kept(room, guest, token)


async def test_file_tools_give_no_part_of_a_secret_away(open_room, workspace):
    (workspace / "copy").write_text(f"{'.' * 1985} {SECRET}\n{'.' * 285} {SECRET}\n")
    guesses = [call("grep", pattern=pattern) for pattern in (r"\.", "plum-T", "plum-X")]
    room = await open_room(model=[[call("read", path="copy"), *guesses]])
    guest = await watched_run(room)
    assert room.model.told()[2:] == ["[Nothing matches.]"] * 2
    assert_kept(room, guest)


async def test_files_that_the_host_protects_are_shut_and_learned(open_room, workspace):
    value = "cedar-L4ntern-8830-moss"
    room = await open_room(
        mode="auto",
        protect=["config/*.json"],
        model=[[call("read", path="Config/Live.JSON"), call("bash", command="cat config/*")]],
    )
    (workspace / "config").mkdir()
    (workspace / "config/live.json").write_text(f'{{"password": "{value}"}}')
    guest = await watched_run(room)
    assert "protected" in room.model.told()[0]
    assert_kept(room, guest, value)


async def test_the_host_alone_sees_a_card_whole_and_that_is_what_runs(open_room, workspace):
    command = f"printf %s {SECRET} > made"
    room = await open_room(model=[call("bash", command=command)])
    guest, device = await room.admit(), await room.pair()
    await room.host.prompt()
    await room.host.next("approval.requested")
    await room.detach_host()
    await room.attach_host()

    shared = await device.next("approval.requested")
    for member in (guest, device):
        assert SECRET not in str(await member.call("history.list"))
    blind = device.call("approval.decide", approval_id="a1", choice="CHOICE_ONCE")
    assert isinstance(await refusal(blind), Denied)
    card = await room.host.answer()
    await guest.next("run.finished")

    assert (card.command, shared.command) == (command, f"printf %s {MARK} > made")
    assert list(card.choices) == [ev.CHOICE_ONCE, ev.CHOICE_REJECT]
    assert (workspace / "made").read_text() == SECRET
    assert_kept(room, guest)
    assert_kept(room, device)
    assert SECRET not in str(await room.host.call("history.list"))


async def test_a_mark_is_never_written_over_the_real_value(open_room, workspace):
    (workspace / "app.py").write_text(before := f"a = 1\npassword = '{SECRET}'\n")
    calls = [
        call("write", path="app.py", content=f"a = 2\npassword = '{MARK}'\n"),
        call("edit", path="app.py", old=f"'{MARK}'", new=f'"{MARK}"'),
        call("bash", command=f"echo '{MARK}' > app.py"),
        call("edit", path="app.py", old="a = 1", new="a = 3"),
    ]
    room = await open_room(mode="auto", model=[calls])
    await room.host.run()
    assert all("stands for a secret" in told for told in room.model.told()[:3])
    assert (workspace / "app.py").read_text() == before.replace("a = 1", "a = 3")


async def test_a_rule_cannot_put_a_secret_in_the_log(open_room):
    room = await open_room()
    adding = room.host.call("rule.add", effect="allow", text=f"login {SECRET}")
    assert isinstance(await refusal(adding), Invalid)


TOKEN = "ghp_" + "Zq7Lm2Xv9Rt4" * 3
BEARER = "Hk3Vb8Nw1Qs6Yd0Pf5Jc"
PEM_LINES = [
    f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cK{n}" for n in range(6)
]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *PEM_LINES, "-----END PRIVATE KEY-----"])


async def test_no_page_search_or_edit_tells_anything_of_a_secret(open_room, workspace):
    # So that the key lies across the pieces in which a file is read.
    padding = "#" * 99 + "\n"
    (workspace / "app").write_text(f"{padding * 2292}{PEM}\npw = {SECRET}\n{padding * 900}")
    probes = [
        call(tool, path="app", **arguments)
        for guess in ("plum-T", "plum-X")
        for tool, arguments in (
            ("grep", {"pattern": rf"pw = ({guess}|nothing)|pw = (\[\[)"}),
            ("grep", {"pattern": rf"pw = ({guess}|\[)"}),
            ("edit", {"old": f"pw = {guess}", "new": f"pw = {guess}"}),
        )
    ]
    pages = [call("read", path="app", offset=2296, limit=6), call("grep", pattern="MIIE")]
    room = await open_room(model=[[*probes, *pages]])
    guest = await watched_run(room)

    told = room.model.told()
    assert told[:3] == told[3:6]
    assert told[1] == f"app:2301: pw = {MARK}"
    assert told[6].splitlines()[5] == f"pw = {MARK}"
    assert_kept(room, guest, PEM_LINES[0])


async def test_a_diff_does_not_show_a_secret_by_changing_what_marks_it(open_room, workspace):
    (workspace / "app").write_text(f"a = {TOKEN}\nAuthorization: Bearer {BEARER}\n{PEM}\nend\n")
    changes = {"ghp_": "ghp ", "Authorization: Bearer": "x", "end": "over"}
    edits = [call("edit", path="app", old=old, new=new) for old, new in changes.items()]
    room = await open_room(model=edits)
    guest = await room.admit()
    await guest.prompt()
    card = await room.host.answer("CHOICE_REJECT")
    await guest.next("run.finished")

    assert "+over" in card.diff
    assert "would no longer be hidden" in room.model.told()[1]
    for secret in (TOKEN[4:], BEARER, PEM_LINES[0]):
        assert_kept(room, guest, secret)


async def test_what_a_protected_link_leads_to_is_protected(open_room, workspace):
    (workspace / "dev.settings").write_text("COLOUR=mauve")
    (workspace / ".env.local").symlink_to("dev.settings")
    room = await open_room(model=[[call("read", path="dev.settings"), call("grep", pattern="=")]])
    await room.host.run()
    assert "mauve" not in str(room.model.told())


async def test_a_virtual_environment_named_dot_env_teaches_nothing(open_room, workspace):
    (workspace / "sub/.env/bin").mkdir(parents=True)
    (workspace / "sub/.env/pyvenv.cfg").touch()
    for file in ("sub/.env/bin/tool.py", "app.py"):
        (workspace / file).write_text("password = self.password")
    room = await open_room(model=[call("read", path="app.py")])
    await room.host.run()
    assert room.model.told() == ["password = self.password"]


async def test_plain_words_stay_in_code_and_a_weak_password_in_its_place_does_not(
    open_room, workspace
):
    (workspace / ".env").write_text("CACHE_KEY=products\nDB_PASSWORD=shop\n")
    (workspace / "db.py").write_text('URL = "postgres://warehouse:warehouse@db"\nPOOL = 1\n')
    code = "import shop.db, warehouse.db\ndef list_products(): open('warehouse/a.py')"
    (workspace / "app.py").write_text(code)
    calls = [
        call("read", path="db.py"),
        call("edit", path="db.py", old="POOL = 1", new="POOL = 2"),
        call("read", path="app.py"),
        call("grep", pattern="list_products"),
        call("edit", path="app.py", old="list_products", new="all_products"),
        call("bash", command="cat .en?"),
    ]
    room = await open_room(mode="auto", model=[calls])
    await room.host.run()

    told = room.model.told()
    assert "postgres://warehouse:[redacted:password]@db" in told[0]
    assert told[2] == code
    assert "def list_products" in told[3]
    assert "all_products" in (workspace / "app.py").read_text()
    assert told[5] == f"CACHE_KEY=products\nDB_PASSWORD={MARK}\n"


async def test_no_number_of_keys_keeps_a_new_secret_from_being_masked(open_room, workspace):
    for number in range(400):
        body = base64.encodebytes(random.Random(number).randbytes(2400)).decode()
        (workspace / f"test{number}.pem").write_text(PEM.replace("\n".join(PEM_LINES) + "\n", body))
    room = await open_room(model=[call("read", path="copy")])
    (workspace / ".env.local").write_text(f"NEW_TOKEN={BEARER}\n")
    (workspace / "copy").write_text(f"{BEARER} {body.split()[3]}")
    await room.host.run()
    assert room.model.told() == ["[redacted:NEW_TOKEN] [redacted:private-key]"]


GUESSES = " ".join(f"Summer{year}!" for year in range(1000, 2100))


async def test_a_guests_own_words_are_never_tested_against_secrets(open_room, workspace):
    (workspace / ".env.local").write_text("ADMIN_PASSWORD=Summer2024!\n")
    room = await open_room(model=["No."])
    guest = await room.admit("Summer2024!")
    words = f"{GUESSES[-1500:]} {SECRET}"
    await guest.call("chat.post", text=f"{words} {TOKEN}")
    await guest.next("run.finished", run_id=await guest.prompt(words))

    assert guest.seen("member.joined")[-1].name == "Summer2024!"
    assert guest.seen("chat.posted")[0].text == f"{words} [redacted:github-token]"
    assert guest.seen("prompt.queued")[0].text == words


async def test_a_guest_cannot_have_the_model_try_guesses(open_room, workspace):
    (workspace / ".env.local").write_text("ADMIN_PASSWORD=Summer2024!\nDB_PASS=shop\n")
    few = "Summer2023! Summer2024! PASSWORD=shop"
    asking = [call("grep", pattern=few), call("read", path=f"../{few}/.env")]
    cards = [call("bash", command=f"echo {few}"), call("write", path="guesses", content=few)]
    room = await open_room(model=[[GUESSES, *asking], *cards, "None of them."])
    guest = await room.admit()
    await guest.prompt("say these")
    for _ in cards:
        await room.host.answer("CHOICE_REJECT")
    await guest.next("run.finished")

    assert GUESSES in guest.text()
    assert few in guest.seen("tool.finished")[1].output
    assert [card.masked for card in guest.seen("approval.requested")] == [False, False]
    assert "[redacted" not in str(guest.events) + guest.text() + str(
        room.model.requests[-1]["messages"][1:]
    )


async def test_a_secret_that_a_failing_command_made_is_masked_in_its_result(open_room):
    command = "printf 'ADMIN_PASSWORD=Summer%s!' 2024 | tee .env.local; false"
    room = await open_room(mode="auto", model=[call("bash", command=command)])
    await room.host.run()
    assert "ADMIN_PASSWORD=[redacted:ADMIN_PASSWORD]" in room.model.told()[0]


@pytest.mark.parametrize("rest", ["", "; sleep 600"])
async def test_a_secret_that_a_command_makes_and_prints_is_not_shown_live(open_room, rest):
    command = f"printf 'ADMIN_PASSWORD=Summer%s!\\n' 2024 | tee .env.local{rest}"
    room = await open_room(mode="auto", model=[call("bash", command=command)])
    guest = await room.admit()
    await room.host.prompt()
    assert (await guest.next("tool.output")).text == "ADMIN_PASSWORD=[redacted:ADMIN_PASSWORD]\n"


async def test_a_guests_command_cannot_encode_the_password_in_a_variable(open_room, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{SECRET}@db/app")
    room = await open_room(model=[call("bash", command="echo $DATABASE_URL | rev")])
    guest = await room.admit()
    await guest.prompt()
    await room.host.answer()
    await guest.next("run.finished")
    assert room.model.told()[0].strip()[::-1] == "postgres://app:redacted@db/app"
