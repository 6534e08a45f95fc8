"""Host, relay and guests as separate processes, driven by their JSON lines."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from support.models.scripted import call

SCRIPT = ("--model", "script:demo")


def git(workspace, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    command = ["git", *identity, *arguments]
    return subprocess.run(command, cwd=workspace, check=True, capture_output=True, text=True).stdout


async def admit(moothall, host, link, name):
    guest = await moothall("join", link, "--name", name, "--json")
    knock = await host.event("join.requested")
    assert knock["name"] == name
    assert "output" in await host.call("join.decide", request_id=knock["request_id"], allow=True)
    guest.seat = await guest.event("room.joined")
    return guest


def history(program):
    return [line for line in program.lines if "seq" in line]


async def test_a_guests_prompt_edits_a_repository_only_with_the_hosts_yes(
    moothall, start_model, workspace, tmp_path
):
    (workspace / "greeting.txt").write_text("hello\n")
    for step in (["init"], ["add", "."], ["commit", "-m", "start"]):
        git(workspace, *step)
    edit = call("edit", path="greeting.txt", old="hello", new="good day")
    model = await start_model(edit, "I was refused.", edit, "It is changed.")

    relay = await moothall("relay", "--http", "127.0.0.1:0")
    relay_url = f"http://{json.loads(await relay.process.stderr.readline())['http']}"
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai"), "--relay", relay_url)
    host = await moothall("host", "--json", "--workspace", workspace, *flags, cwd=tmp_path)
    ready = await host.event("room.ready")
    first = await admit(moothall, host, ready["link"], "first")
    assert first.seat["role"] == "participant"

    for choice, status in (("CHOICE_REJECT", ""), ("CHOICE_ONCE", " M greeting.txt\n")):
        run = (await first.call("prompt.submit", text="be formal"))["output"]
        card = await host.event("approval.requested")
        assert (card["tool"], git(workspace, "status", "--porcelain")) == ("edit", "")
        await host.call("approval.decide", approval_id=card["approval_id"], choice=choice)
        assert (await first.event("run.finished"))["run_id"] == run["run_id"]
        assert git(workspace, "status", "--porcelain") == status
    assert (workspace / "greeting.txt").read_text() == "good day\n"
    assert (await first.event("text.delta"))["text"] == "I was refused."

    late = await admit(moothall, host, ready["link"], "late")
    await host.call("chat.post", text="welcome")
    for guest in (first, late):
        await guest.event("chat.posted")
    assert history(late) == history(first)
    assert len(history(late)) > 20

    await host.call("member.kick", member_id=first.seat["member_id"])
    assert (await first.error())["error"]["reason"] == "kicked"
    assert await first.exit_status() == 1

    assert await host.quit() == 0
    await late.event("room.closed")
    assert await late.exit_status() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(ready["pid"], 0)
    assert await (await moothall("audit", "verify", ready["room"])).exit_status() == 0
    assert json.loads(await relay.expect("relay.join"))["outcome"] == "opened"


async def test_bad_lines_get_typed_errors_and_the_room_goes_on(moothall):
    host = await moothall("host", "--json", *SCRIPT)
    guest = await admit(moothall, host, (await host.event("room.ready"))["link"], "gus")

    def prompt(text):
        return json.dumps({"id": "p", "op": "prompt.submit", "input": {"text": text}})

    for program in (host, guest):
        for line, call_id, kind in (
            ("not json", None, "malformed"),
            (b"\xff\xfe\x00", None, "malformed"),
            ('{"id":"x"}', "x", "malformed"),
            ('{"id":"x","op":"no.such"}', "x", "not_found"),
            ('{"id":"x","op":"room.watch"}', "x", "invalid"),
            (prompt("x" * 32_001), "p", "invalid"),
            (prompt("x" * 200_000), "p", "restricted"),
            (prompt("x" * 3_000_000), None, "restricted"),
        ):
            await program.type(line)
            reply = await program.error()
            assert (reply["id"], reply["error"]["type"]) == (call_id, kind)
        await program.type(b'\r\n\xef\xbb\xbf{"id":"bom","op":"room.describe"}\r')
        assert "output" in await program.json_line(lambda line: line.get("id") == "bom")
    assert (await guest.call("room.close"))["error"]["type"] == "denied"
    assert await guest.call("member.leave") == {"id": "2", "output": {}}
    assert await guest.exit_status() == 0


async def test_hostd_outlives_its_clients_and_resumes_with_its_link_and_seats(moothall, tmp_path):
    hostd = await moothall("hostd", "--json", *SCRIPT, stdin=subprocess.DEVNULL)
    ready = await hostd.event("room.ready")
    host = await moothall("attach", "--json")
    guest = await admit(moothall, host, ready["link"], "gus")
    assert await host.quit() == 0
    await guest.call("chat.post", text="before")
    second = await moothall("hostd", "--resume", ready["room"])
    assert (await second.exit_status(), "already open" in second.err) == (1, True)

    await hostd.stop()
    await guest.event("connection.lost")
    (tmp_path / "elsewhere").mkdir()
    host = await moothall("host", "--json", "--resume", ready["room"], cwd=tmp_path / "elsewhere")
    assert (await host.event("room.ready"))["link"] == ready["link"]
    await guest.event("connection.restored")
    await guest.call("chat.post", text="after")
    assert [(await host.event("chat.posted"))["text"] for _ in range(2)] == ["before", "after"]
    assert [(await host.event("room.opened"))["workspace"] for _ in range(2)] == ["app", "app"]

    assert await guest.quit() == 0
    returned = await moothall("join", ready["link"], "--name", "gus", "--json")
    assert await returned.event("room.joined") == guest.seat


async def test_the_room_closes_even_if_the_hosts_client_is_killed(moothall):
    host = await moothall("host", "--json", *SCRIPT)
    guest = await admit(moothall, host, (await host.event("room.ready"))["link"], "gus")
    host.process.send_signal(signal.SIGKILL)
    await guest.event("room.closed")


async def test_a_workspace_cannot_shadow_the_modules_that_hostd_imports(moothall, workspace):
    (workspace / "cyclopts.py").write_text("open('ran', 'w')")
    await (await moothall("host", "--json", *SCRIPT)).event("room.ready")
    assert not (workspace / "ran").exists()


async def test_proxy_variables_do_not_break_a_room_on_loopback(moothall, dead_port):
    proxies = {"http_proxy": f"http://127.0.0.1:{dead_port}"}
    proxies["ALL_PROXY"] = f"socks5://127.0.0.1:{dead_port}"
    assert await (await moothall("host", "--json", *SCRIPT, env=proxies)).event("room.ready")


async def test_flags_can_come_from_variables(moothall):
    variables = {
        "MOOTHALL_MODEL": "script:demo",
        "MOOTHALL_JSON": "1",
        "MOOTHALL_ADMISSION": "open",
    }
    host = await moothall("host", env=variables)
    assert (await host.event("room.ready"))["open_admission"]


@pytest.mark.parametrize(
    ("arguments", "kind", "advice"),
    [
        ("host", "invalid", "Set one of ANTHROPIC_API_KEY"),
        ("host --model anthropic:m", "invalid", "Set ANTHROPIC_API_KEY"),
        ("hostd --model llama", "invalid", "PROVIDER:NAME"),
        ("hostd --model openai:m --base-url localhost:1", "invalid", "--base-url must be"),
        ("hostd --model script:demo --workspace nowhere", "invalid", "not a folder"),
        ("hostd --model script:demo --http 8080", "invalid", "--http must be HOST:PORT"),
        ("hostd --model script:demo --grpc 127.0.0.1:{port}", "conflict", "that it is free"),
        ("host --model script:demo --relay http://127.0.0.1:{port}", "not_found", "is running"),
        ("host --resume nothing", "not_found", "Check the id"),
        ("attach", "not_found", "No room is running"),
        ("join http://127.0.0.1:{port}/r/{name}", "invalid", "lost its invite code"),
        ("join http://127.0.0.1:{port}/r/{name}#{name}", "not_found", "is running"),
    ],
)
async def test_a_start_that_fails_says_what_to_do(
    moothall, home, dead_port, arguments, kind, advice
):
    words = arguments.format(port=dead_port, name="a" * 26).split()
    as_json, as_text = await moothall(*words, "--json"), await moothall(*words)
    assert await asyncio.gather(as_json.exit_status(), as_text.exit_status()) == [1, 1]
    error = json.loads(as_json.out)["error"]
    assert (error["type"], as_text.err) == (kind, f"moothall: {kind}: {error['message']}\n")
    assert advice in error["message"]
    assert not list(home.glob("rooms/*"))


def test_help_loads_no_model_or_grpc_library():
    command = [sys.executable, "-X", "importtime", "-m", "moothall_terminal", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().split(".")[0] for line in shown.stderr.splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {"anthropic", "google", "grpc", "openai", "protovalidate", "pydantic_ai"}
    assert "textual" not in loaded
    assert all(command in shown.stdout for command in ("host", "join", "relay", "audit", "demo"))
