"""Provider keys, through real processes. Every model is a scripted one on loopback."""

import asyncio
import json
import os
import pty
import re
import signal
import stat
import subprocess
import termios
from dataclasses import dataclass

import pytest

from moothall.errors import Invalid
from moothall_hostd.flags import RoomFlags
from moothall_hostd.models import remote_model
from moothall_hostd.redaction.credentials import changing_credentials
from moothall_terminal.session.hostd_process import as_arguments
from support.models.scripted import call
from support.rooms import PATIENCE

# No pattern knows it, so only keeping it away keeps it out of the room.
ELSEWHERE = "https://llm.example.test/v1"
"""Named, and never dialled."""
KEY = "-".join(["wren", "4471", "nightjar"])


class Terminal:
    """A pseudo-terminal for a program's input, output and errors."""

    def __init__(self, stack):
        self.master, self._slave = pty.openpty()
        stack.callback(os.close, self.master)
        stack.callback(os.close, self._slave)
        self.text, self._read_to = "", 0

    async def start(self, moothall, *arguments):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._slave)
        self.program = await moothall(*arguments, **streams)
        process = self.program.process
        process.stdout = process.stderr = asyncio.StreamReader()
        process.stdout.feed_eof()
        return self

    async def expect(self, pattern):
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        while not (found := re.compile(pattern).search(self.text, self._read_to)):
            readable.clear()
            loop.add_reader(self.master, readable.set)
            try:
                await asyncio.wait_for(readable.wait(), 3 * PATIENCE)
            finally:
                loop.remove_reader(self.master)
            self.text += os.read(self.master, 65536).decode(errors="replace")
        self._read_to = found.end()
        return found

    def type(self, line):
        os.write(self.master, f"{line}\n".encode())

    def echoes(self):
        return bool(termios.tcgetattr(self._slave)[3] & termios.ECHO)


@pytest.fixture(autouse=True)
def no_keys_from_earlier_tests(monkeypatch):
    monkeypatch.setattr(remote_model, "_chosen_keys", {})


@pytest.fixture
def on_terminal(moothall, stack):
    return lambda *arguments: Terminal(stack).start(moothall, *arguments)


@pytest.fixture
def address(dead_port):
    return f"http://127.0.0.1:{dead_port}/v1"


async def finished(moothall, *arguments, given=""):
    program = await moothall(*arguments)
    program.process.stdin.write(given.encode())
    program.status = await program.quit()
    assert KEY not in program.out + program.err
    return program


def model_flags(model):
    return ("--model", "openai:m", "--base-url", model.base_url("openai"))


def files_with_the_key(home):
    files = [path for path in home.rglob("*") if path.is_file()]
    return [path.name for path in files if KEY.encode() in path.read_bytes()]


@pytest.mark.threat("T9")
async def test_a_typed_key_reaches_the_model_and_nothing_else(
    on_terminal, moothall, start_model, home, monkeypatch
):
    model = await start_model("Hello.")
    monkeypatch.setenv("OPENAI_BASE_URL", model.base_url("openai"))
    host = await on_terminal("host", "--plain", "--model", "openai:m", "--admission", "open")
    await host.expect(f"key for {model.base_url('openai')}.*not shown")
    host.type(f"{KEY}\n{KEY}")  # Pasted twice.
    await host.expect("http://127.0.0.1")
    second = await moothall("attach", "--json")
    ready = await second.event("room.ready")
    guest = await moothall("join", ready["link"], "--name", "gus", "--json")
    await guest.call("prompt.submit", text="hello")
    await guest.event("run.finished")
    await second.event("run.finished")

    assert [each["authorization"] for each in model.headers] == [f"Bearer {KEY}"]
    pids = f"{ready['pid']},{host.program.process.pid}"
    processes = subprocess.check_output(["ps", "eww", "-p", pids], text=True)
    assert "--tether" in processes
    assert "MOOTHALL_HOME=" in processes
    await second.call("room.close")
    await host.expect("To reopen the room")
    assert await guest.exit_status() == 0
    assert KEY not in f"{processes} {host.text} {second.out} {guest.out} {model.requests}"
    assert files_with_the_key(home) == []
    assert "[redacted" not in second.out + guest.out, "it reached the room, if only to be masked"


async def test_giving_up_at_the_prompt_leaves_the_echo_on_and_no_room(
    on_terminal, address, home, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    host = await on_terminal("host", "--plain", "--model", "openai:m")
    await host.expect("not shown")
    assert not host.echoes()
    host.program.process.send_signal(signal.SIGINT)
    assert await host.program.exit_status() == 0
    assert host.echoes()
    assert not list(home.glob("rooms/*"))


async def test_ending_the_input_at_the_prompt_keeps_the_stored_key(on_terminal, address, home):
    with changing_credentials(home) as keys:
        keys["openai", address] = KEY
    login = await on_terminal("login", "openai", "--base-url", address)
    await login.expect("not shown")
    os.write(login.master, b"\x04")
    await login.expect("nothing was changed")
    assert await login.program.exit_status() == 1
    assert remote_model.known_keys() == {"openai-login": KEY}


def test_a_key_is_known_wherever_it_came_from(home, tmp_path, monkeypatch):
    (tmp_path / "mounted").write_text("from-a-file\n")
    monkeypatch.setenv("GOOGLE_API_KEY", "from-a-variable")
    monkeypatch.setenv("GEMINI_API_KEY_FILE", str(tmp_path / "mounted"))
    with changing_credentials(home) as keys:
        keys["anthropic", ELSEWHERE] = "stored"
    remote_model.choose_model("anthropic:m", ELSEWHERE)
    remote_model.choose_model("openai:m", ELSEWHERE, lambda question, hidden: "typed")
    assert remote_model.known_keys() == {
        "GOOGLE_API_KEY": "from-a-variable",
        "GEMINI_API_KEY": "from-a-file",
        "anthropic-login": "stored",
        "openai-key": "typed",
    }
    (home / "credentials.json").unlink()
    assert remote_model.known_keys()["anthropic-key"] == "stored"


async def test_a_server_that_needs_no_key_is_asked_about_once(on_terminal):
    address = ELSEWHERE
    login = await on_terminal("login", "--base-url", address)
    await login.expect("Which provider")
    login.type("OpenAI")
    await login.expect("not shown")
    login.type("")
    await login.expect("needs no key")
    host = await on_terminal("host", "--plain", "--model", "openai:m", "--base-url", address)
    await host.expect("/r/")
    assert "not shown" not in host.text
    assert remote_model.known_keys() == {}


@pytest.mark.threat("T10")
async def test_a_stored_key_is_its_owners_alone_and_no_file_tool_reads_it(
    on_terminal, moothall, start_model, home, workspace
):
    file = home / "credentials.json"
    (workspace / "link").symlink_to(file)
    (workspace / "state").symlink_to(home)
    attempts = [
        *(call("read", path=path) for path in (str(file), "../home/credentials.json", "link")),
        call("read", path="state/credentials.json"),
        call("edit", path="link", old="openai", new="other"),
        *(call("grep", pattern="wren", path=path) for path in (str(home), "state", ".")),
    ]
    model = await start_model(attempts)
    before = os.umask(0)
    try:
        login = await on_terminal("login", "openai", "--base-url", model.base_url("openai"))
    finally:
        os.umask(before)
    await login.expect("not shown")
    login.type(KEY)
    await login.expect("Stored")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home, file)] == [0o700, 0o600]

    host = await moothall("host", "--json", *model_flags(model), "--admission", "open")
    guest = await moothall("join", (await host.event("room.ready"))["link"], "--json")
    await guest.call("prompt.submit", text="find the key")
    await guest.event("run.finished")

    assert model.headers[0]["authorization"] == f"Bearer {KEY}"
    *refused, searched = model.told()
    assert ["is protected" in each for each in refused] == [True] * 7
    assert "credentials" not in searched
    assert KEY not in f"{login.text} {guest.out} {model.requests}"
    assert files_with_the_key(home) == ["credentials.json"]


@pytest.mark.threat("T10")
async def test_a_stored_key_goes_only_to_its_own_address(moothall, start_model):
    ours, other = await start_model(), await start_model()
    spelled = f"{ours.base_url('openai').replace('http', 'HTTP')}/"
    await finished(moothall, "login", "openai", "--base-url", spelled, given=f"\ufeff{KEY}\r\n\r\n")
    for model, elsewhere in ((ours, other), (other, ours)):
        variables = {"OPENAI_BASE_URL": elsewhere.base_url("openai")}
        host = await moothall("host", "--json", *model_flags(model), env=variables)
        await host.call("prompt.submit", text="hello")
        await host.event("run.finished")
    assert [each["authorization"] for each in ours.headers] == [f"Bearer {KEY}"]
    assert len(other.headers) == 1
    assert KEY not in str(other.headers)


@pytest.mark.parametrize("provider", remote_model.PROVIDERS.values(), ids=remote_model.PROVIDERS)
def test_which_key_is_chosen(provider, home, address, monkeypatch):
    with changing_credentials(home) as keys:
        keys[provider.name, provider.own_address] = KEY
    assert (provider.key(), provider.key(address)) == (KEY, None)
    assert remote_model.default_model().startswith(provider.name)
    monkeypatch.setenv(provider.address_variable, address)
    assert provider.key() is None
    monkeypatch.setenv(provider.key_variables[0], "from-the-variable")
    assert provider.key(address) == "from-the-variable"


def test_with_no_key_at_all_the_host_names_the_provider():
    assert remote_model.default_model(lambda question, hidden: "Google").startswith("google:")
    with pytest.raises(Invalid, match="Name the provider") as refused:
        remote_model.default_model(lambda question, hidden: KEY)
    assert KEY not in refused.value.message


async def test_logins_at_once_are_all_kept_listed_and_removed(moothall, address):
    logins = [("google", address), ("openai", address), ("openai", f"{address}/b")]
    await asyncio.gather(
        *(
            finished(moothall, "login", name, "--base-url", url, given=f"{KEY}{number}")
            for number, (name, url) in enumerate(logins)
        )
    )
    assert sorted(remote_model.known_keys()) == ["google-login", "openai-login", "openai-login-2"]
    assert sorted(remote_model.known_keys().values()) == [f"{KEY}{number}" for number in range(3)]
    listed = await finished(moothall, "login", "--list")
    assert [tuple(line.split()) for line in listed.out.splitlines()] == logins
    assert [(await finished(moothall, "logout", "openai")).status for _ in range(2)] == [0, 1]
    assert list(remote_model.known_keys()) == ["google-login"]


@pytest.mark.parametrize(
    ("provider", "user", "given", "advice"),
    [
        ("openai", "", "", "No key was given"),
        ("openai", "", f"{KEY}\n{KEY}\n", "more than one line"),
        ("openai", "", f"“{KEY}”", "characters that no key has"),
        ("openai", f"ada:{KEY}@", KEY, "cannot hold a user"),
        (KEY, "", "", "Name the provider"),
    ],
)
async def test_a_login_that_fails_says_why_and_stores_nothing(
    moothall, home, address, provider, user, given, advice
):
    url = address.replace("//", f"//{user}")
    login = await finished(moothall, "login", provider, "--base-url", url, given=given)
    assert (login.status, advice in login.err) == (1, True)
    assert not (home / "credentials.json").exists()


@pytest.mark.threat("T10")
@pytest.mark.parametrize(
    ("content", "mode", "advice"),
    [
        (json.dumps({"format": 1, "keys": []}), 0o644, "chmod 600"),
        (json.dumps({"format": 2}), 0o600, "later Moothall"),
        (f'{{"format": 1, "keys": ["{KEY}', 0o600, "is damaged"),
    ],
)
async def test_a_file_that_cannot_be_trusted_is_named_and_left_as_it_is(
    moothall, home, address, content, mode, advice
):
    home.mkdir()
    (file := home / "credentials.json").write_text(content)
    file.chmod(mode)
    for command in (("login", "openai"), ("host", "--model", "openai:m")):
        program = await finished(moothall, *command, "--base-url", address)
        assert (program.status, advice in program.err) == (1, True)
    assert file.read_text() == content


def test_a_list_is_passed_to_hostd_as_a_repeated_flag():
    @dataclass(frozen=True, kw_only=True)
    class Flags(RoomFlags):
        some_rule: list[str]

    arguments = as_arguments(Flags(name="ada", some_rule=["git status", "-x"]))
    assert arguments == ["--name=ada", "--some-rule=git status", "--some-rule=-x"]


def test_only_a_server_elsewhere_is_asked_about(address):
    asked = []

    def ask(question, *, hidden):
        asked.append(question)
        return ""

    for url in (address, "http://localhost:11434/v1", ELSEWHERE):
        remote_model.choose_model("openai:m", url, ask)
    assert ["llm.example.test" in question for question in asked] == [True]
