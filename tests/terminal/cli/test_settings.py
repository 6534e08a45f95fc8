"""The config file and the policy's flags, through the real command."""

import pytest

from support.models.scripted import call

CONFIG = (
    'mode = "edits"\nallow = ["ls *"]\ndeny = ["git push *", "write:db/"]\nprotect = ["*.db"]\n'
)


@pytest.fixture
def config(home):
    home.mkdir(mode=0o700)
    (home / "config.toml").write_text(CONFIG)
    return home / "config.toml"


@pytest.fixture
def host(moothall):
    async def start(*flags, **options):
        program = await moothall("host", "--json", *flags, **options)
        program.room = (await program.event("room.ready"))["room"]
        return program

    return start


async def policy_of(host):
    rules = (await host.call("rule.list"))["output"].get("rules", [])
    mode = (await host.call("room.describe"))["output"]["mode"]
    return mode, sorted(f"{rule['effect']} {rule['text']}" for rule in rules)


async def test_rules_come_from_flags_variables_and_the_file_and_outlast_a_resume(host, config):
    config.write_bytes(
        b"\xef\xbb\xbf" + CONFIG.replace("edits", "Edits").replace("\n", "\r\n").encode()
    )
    variables = {"MOOTHALL_ALLOW": "make test\r\npytest *\n"}
    first = await host("--model", "script:demo", "--deny", "curl *", env=variables)
    kept = ["allow make test", "allow pytest *", "deny curl *", "deny git push *"]
    assert await policy_of(first) == ("edits", ["allow ls *", *kept, "deny write:db/"])
    rules = (await first.call("rule.list"))["output"]["rules"]
    await first.call(
        "rule.remove", rule_id=next(x["rule_id"] for x in rules if x["text"] == "ls *")
    )
    await first.call("mode.set", mode="plan")
    await first.quit()

    config.write_text(CONFIG.replace("write:db/", "wget *"))
    second = await host("--resume", first.room)

    assert await policy_of(second) == ("plan", [*kept, "deny wget *"])


async def test_protection_and_the_sandbox_outlast_a_resume(host, start_model, workspace):
    (workspace / "vault.txt").write_text("words")
    model = await start_model([call("read", path="vault.txt"), call("bash", command="true")])
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai"), "--mode", "auto")
    first = await host(*flags, "--protect", "vault.*", "--sandbox", "always")
    await first.quit()
    second = await host("--resume", first.room, "--protect", "other")
    await second.call("prompt.submit", text="go")
    assert "protected" in (await second.event("tool.finished"))["output"]
    assert (await second.event("tool.started"))["sandboxed"]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (b'deny = ["rm *", "git push*"]', "'deny', entry 2"),
        (b'deny = "rm *"', "must be a list"),
        (b'Deny = ["rm *"]', "no such setting"),
        (b'mode = "auto"\ndeny = ["rm *"\nallow = []', "line 3"),
        ('deny = ["rm *"]'.encode("utf-16"), "not UTF-8"),
    ],
)
async def test_one_broken_setting_stops_the_start_and_is_named(moothall, config, content, place):
    config.write_bytes(content)
    program = await moothall("hostd", "--model", "script:demo")
    assert await program.exit_status() == 1
    assert str(config) in program.err
    assert place in program.err
    assert not list(config.parent.glob("rooms/*"))


@pytest.mark.threat("T13")
@pytest.mark.parametrize("given", ["rules.toml", "link.toml", "../out-link.toml"])
async def test_a_config_file_that_the_agent_could_change_is_refused(moothall, workspace, given):
    for folder in (workspace, workspace.parent):
        (folder / "rules.toml").write_text(CONFIG)
    (workspace / "link.toml").symlink_to("../rules.toml")
    (workspace / "../out-link.toml").symlink_to(workspace / "rules.toml")
    program = await moothall("hostd", "--model", "script:demo", "--config", given)
    assert await program.exit_status() == 1
    assert "in the workspace" in program.err


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["ls"], "allow: The allow rule `ls *`"),
        (["--tainted", "ls"], "ask: The run is tainted"),
        (["ls app.db"], "ask: app.db is protected"),
        (["--mode", "auto", "git -C . push"], "deny: The deny rule `git push *`"),
        (["--mode", "plan", "ls"], "deny: The room is in plan mode"),
        (["--write", "src/a.py"], "allow: The room is in edits mode"),
        (["--write", "db/1.sql"], "deny: The deny rule `write:db/`"),
        (["--write", ".git/config"], "deny: .git/config is part of git"),
        (["--write", "../x"], "ask: It is outside the workspace"),
    ],
)
async def test_policy_check_explains_every_kind_of_verdict(moothall, config, arguments, verdict):
    program = await moothall("policy", "check", *arguments)
    assert await program.exit_status() == 0
    assert program.out.startswith(verdict)


@pytest.mark.parametrize("sandbox", ["tainted", "always"])
async def test_a_command_can_open_its_output_by_name(host, start_model, sandbox):
    """Only the real command runs on uvloop, which would give it a socket."""
    model = await start_model([call("bash", command="echo a >/dev/stdout; echo b >/dev/stderr")])
    flags = ("--model", "openai:m", "--base-url", model.base_url("openai"), "--mode", "auto")
    program = await host(*flags, "--sandbox", sandbox)
    await program.call("prompt.submit", text="go")
    assert (await program.event("tool.finished"))["output"] == "a\nb\n"
