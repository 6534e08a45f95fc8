"""`moothall doctor`."""

import asyncio
import json
import os
import shutil

import pytest

from moothall.link import Link
from support.clients.hosts import finished, hosting, json_lines, using
from support.clients.programs import MOOTHALL
from support.clients.wire import metric

KEY = "sk-test-0123456789abcdefghij"


@pytest.fixture
def doctor(moothall):
    """Each check's lines, as "STATUS: message"."""

    async def run(*flags, **options):
        found = {}
        for line in await json_lines(moothall, "doctor", "--json", *flags, **options):
            said = f"{line['status']}: {line['message']}\n"
            found[line["check"]] = found.get(line["check"], "") + said
        return found

    return run


def failed(found):
    return [check for check, said in found.items() if "fail: " in said]


async def test_a_fresh_machine_passes_and_is_left_as_it_was(moothall, home, workspace):
    lines = [x.split(maxsplit=2) for x in (await finished(moothall, "doctor")).out.splitlines()]

    statuses = {check: status for status, check, _ in lines if check != "sandbox"}
    well = dict.fromkeys(("home", "space", "workspace", "config", "bash", "git"), "ok")
    assert statuses == well | {"keys": "warn"}
    assert (home.exists(), list(workspace.iterdir())) == (False, [])


@pytest.mark.parametrize(
    ("mode", "rooms_mode", "status"),
    [(0o700, 0o755, "ok"), (0o755, 0o700, "warn"), (0o755, 0o755, "fail"), (0o777, 0o700, "fail")],
)
async def test_a_home_that_others_can_open(doctor, home, mode, rooms_mode, status):
    (home / "rooms").mkdir(parents=True)
    (home / "rooms").chmod(rooms_mode)
    home.chmod(mode)
    said = (await doctor(status=int(status == "fail")))["home"]
    assert (said.startswith(status), f"chmod 700 {home}" in said) == (True, status != "ok")


async def test_a_home_that_is_a_file(doctor, home):
    home.touch()
    assert "is not a folder. Set MOOTHALL_HOME" in (await doctor(status=1))["home"]


@pytest.mark.needs("bwrap")
@pytest.mark.parametrize(("mebibytes", "status"), [(1, "fail"), (100, "warn")])
async def test_a_disk_that_is_nearly_full(home, workspace, mebibytes, status):
    home.mkdir()
    disk = ("--perms", "700", "--size", str(mebibytes << 20), "--tmpfs", home)
    command = ("bwrap", "--dev-bind", "/", "/", *disk, MOOTHALL, "doctor", "--json")
    program = await asyncio.create_subprocess_exec(*command, cwd=workspace, stdout=-1)
    out, _ = await program.communicate()
    (line,) = (x for x in map(json.loads, out.splitlines()) if x["check"] == "space")
    assert (line["status"], program.returncode) == (status, status == "fail")
    assert f"Only {mebibytes} MiB free" in line["message"]


async def test_each_fault_is_reported_once_and_hides_no_other(doctor, home, tmp_path):
    home.mkdir(mode=0o700)
    (home / "config.toml").write_text('deny = ["git push *"]\n')
    found = await doctor("--workspace", tmp_path, status=1)
    assert (failed(found), "overlaps" in found["workspace"]) == (["workspace"], True)
    assert "1 deny" in found["config"]
    assert (await doctor(cwd=tmp_path))["workspace"].startswith("warn: ")

    (home / "config.toml").write_text('dney = ["git push *"]\n')
    (home / "credentials.json").touch(mode=0o600)
    found = await doctor("--workspace", "no\x1bwhere", status=1)
    assert failed(found) == ["workspace", "config", "keys"]
    assert ("'dney'" in found["config"], "moothall login" in found["keys"]) == (True, True)


async def test_keys_are_named_and_neither_shown_nor_used(doctor, moothall, start_model):
    model = await start_model()
    login = await moothall("login", "openai", "--base-url", model.base_url("openai"))
    await login.type(KEY)
    assert await login.quit() == 0

    found = await doctor(*using(model), env={"GEMINI_API_KEY": KEY})

    assert f"google from GEMINI_API_KEY; openai stored for {model.url}/v1" in found["keys"]
    assert found["model"].startswith("ok: openai:m, with a key")
    assert (KEY[-8:] in str(found), model.requests) == (False, [])
    found = await doctor("--model", "anthropic:m", env={"OPENAI_API_KEY": f"{KEY}\u200b"}, status=1)
    assert (failed(found), KEY[-8:] in str(found)) == (["keys", "model"], False)
    assert "Set ANTHROPIC_API_KEY" in found["model"]


@pytest.mark.needs("bwrap")
async def test_the_sandbox_in_use_is_named_and_the_gaps_are_those_of_the_workspace(
    doctor, home, workspace
):
    (workspace / ".env").touch()
    first, second = (await doctor())["sandbox"].splitlines()
    assert first.startswith("ok: bubblewrap works, and will be used.")
    assert ("Threads get overlays" in first, "no overlays" in second) == (True, True)
    assert ("runs in a copy" in first, "runs in a copy" in second) == (False, True)

    home.mkdir(mode=0o700)
    (home / "config.toml").write_text('sandbox_with = "none"')
    assert "warn: A guest's approved command can reach all" in (await doctor())["sandbox"]


async def test_it_warns_of_what_fails_only_in_the_sandbox(doctor, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    (tmp_path / "unreadable").touch()
    (programs / "make").write_text(f"#!/bin/sh\ncat {tmp_path}/unreadable")
    (programs / "make").chmod(0o755)
    found = await doctor(env={"PATH": f"{programs}:/usr/bin:/bin"})
    assert found["sandbox"].count("warn: These fail in the") == 1


async def test_missing_programs_are_faults_only_where_a_room_needs_them(doctor, home, tmp_path):
    (programs := tmp_path / "bin").mkdir()
    assert failed(await doctor(env={"PATH": str(programs)}, status=1)) == ["bash"]

    (programs / "bash").symlink_to(shutil.which("bash"))
    found = await doctor(env={"PATH": str(programs)})
    assert found["git"].startswith("warn: git is not on PATH")

    home.mkdir(mode=0o700)
    (home / "config.toml").write_text('sandbox_with = "bubblewrap"')
    found = await doctor(env={"PATH": str(programs)}, status=1)
    assert (failed(found), "sandbox_with" in found["sandbox"]) == (["sandbox"], True)


async def test_no_program_in_the_workspace_is_run(doctor, workspace, tmp_path):
    for name in ("bash", "git", "bwrap"):
        (workspace / name).write_text(f"#!/bin/sh\n: > {tmp_path}/ran\n")
        (workspace / name).chmod(0o755)
    found = await doctor(env={"PATH": f"{workspace}:{os.environ['PATH']}"})
    assert "is in the workspace" in found["bash"]
    assert not (tmp_path / "ran").exists()


async def test_a_relay_is_tried_with_the_host_token(doctor, moothall, start_relay, home):
    token = (await finished(moothall, "keys", "issue", "ada")).out.strip()
    relay = await start_relay(keys=home / "keys", require_host_token=True)

    found = await doctor(env={"MOOTHALL_RELAY": relay.url, "MOOTHALL_RELAY_TOKEN": token})

    assert found["relay"] == f"ok: {relay.url} answers by gRPC, and accepts the host token.\n"
    assert await metric(relay.url, "moothall_relay_rooms") == 0
    for given, advice in (("", "needs a host"), (token[:-4], "refuses"), ("é", "Paste it again")):
        found = await doctor("--relay", relay.url, f"--relay-token={given}", status=1)
        assert (failed(found), advice in found["relay"]) == (["relay"], True)
        assert token[-20:-4] not in str(found)


async def test_an_address_that_would_take_no_room(doctor, moothall, start_model, dead_port):
    private = Link.parse((await hosting(moothall, "--model", "script:demo")).link).relay
    for address, advice in (
        (f"http://127.0.0.1:{dead_port}", "does not answer"),
        ((await start_model()).url, "not as a Moothall relay"),
        (private, "one room only"),
        ("relay", "not a relay's address"),
    ):
        assert advice in (await doctor("--relay", address, status=1))["relay"]
