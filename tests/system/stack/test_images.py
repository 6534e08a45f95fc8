"""What the images hold, and the rules that Prometheus is given."""

import re
from importlib.metadata import version

import pytest
import yaml

from support import ROOT
from system.stack.engine import DIRECTORY, GATEWAY, HOSTD, PROMETHEUS, RELAY, run_in

LIST_PACKAGES = "import importlib.metadata as m; print(*(d.name for d in m.distributions()))"
FETCH_THE_PAGE = """
MOOTHALL_HOME=/tmp/home moothall relay >/dev/null 2>&1 &
timeout 60 bash -c 'until (: </dev/tcp/127.0.0.1/8470) 2>/dev/null; do sleep 0.1; done'
python3 -c '
from urllib.request import Request, urlopen
for path in ("room", "assets/app.js"):
    request = Request(f"http://127.0.0.1:8470/r/{path}", headers={"accept": "text/html"})
    print(urlopen(request).read())
'
"""
RUN_SANDBOXED = """
import os, pathlib, subprocess, sys
from moothall_hostd.sandbox.choice import choose_sandbox

state = pathlib.Path(os.environ["MOOTHALL_HOME"])
(state / "token").write_text("private")
sandbox = choose_sandbox("auto", pathlib.Path.cwd(), state)
print(sandbox.name, flush=True)
with sandbox.confine(network=False, masked=(), environment=os.environ) as inside:
    command = [*inside.prefix, "bash", "-c", sys.argv[1]]
    subprocess.run(command, env=inside.environment, start_new_session=True)
"""


def packages(image):
    names = run_in(image, "/opt/moothall/bin/python", "-c", LIST_PACKAGES).split()
    return {re.sub(r"[_.]", "-", name.lower()) for name in names}


@pytest.mark.usefixtures("images")
def test_each_image_holds_only_its_own_services_libraries():
    relay, hostd, directory, gateway = map(packages, (RELAY, HOSTD, DIRECTORY, GATEWAY))
    models = {"pydantic-ai-slim", "anthropic", "openai", "google-genai"}
    assert models <= hostd - relay - directory - gateway
    assert "redis" in relay - hostd
    assert {"alembic", "psycopg", "sqlalchemy"} <= directory - relay - hostd - gateway
    assert "a2a-sdk" in (gateway & hostd) - relay - directory
    assert "mcp" in gateway - relay - directory
    assert not {"grpcio-tools", "hatchling", "pytest"} & (relay | hostd | directory | gateway)


@pytest.mark.usefixtures("images")
@pytest.mark.parametrize(
    ("image", "parts", "commands"),
    [
        (RELAY, {"relay"}, {"keys", "relay"}),
        (DIRECTORY, {"directory"}, {"directory"}),
        (GATEWAY, {"gateway"}, {"gateway"}),
        (HOSTD, {"hostd", "relay", "terminal"}, {"attach", "hostd", "keys", "relay", "team"}),
    ],
)
def test_an_image_holds_only_the_parts_that_its_documented_commands_need(image, parts, commands):
    look = "find /opt/moothall -type d -name 'moothall_*' -prune; moothall --version; moothall -h"
    said = run_in(image, "sh", "-ec", look)
    assert set(re.findall(r"/moothall_(\w+)", said)) == parts
    assert version("moothall") in said.splitlines()
    of_images = {"attach", "directory", "gateway", "hostd", "keys", "relay", "team"}
    assert set(re.findall(r"(?m)^\W (\w+)  ", said)) & of_images == commands


@pytest.mark.usefixtures("images")
def test_hostds_image_opens_a_room_with_a_relay_of_its_own():
    options = ["--volume=/workspace", "--volume=/var/lib/moothall"]
    host = 'moothall host --json --model script:demo < <(echo \'{"op":"room.close"}\')'
    assert '"event":"room.ready"' in run_in(HOSTD, "bash", "-c", host, options=options)


@pytest.mark.usefixtures("images")
def test_the_relays_image_serves_the_browser_client():
    page, script = run_in(RELAY, "bash", "-c", FETCH_THE_PAGE).splitlines()
    assert 'src="assets/app.js"' in page
    assert "Noise_XK_25519_ChaChaPoly_SHA256" in script


@pytest.mark.usefixtures("images")
@pytest.mark.parametrize("image", [RELAY, HOSTD, DIRECTORY, GATEWAY])
def test_an_image_runs_as_a_user_who_owns_the_home_but_not_the_code(image):
    look = 'id -u; id -g; stat -c %u "$MOOTHALL_HOME"; find /opt/moothall ! -user root'
    assert run_in(image, "sh", "-c", look).split() == ["10001"] * 3


@pytest.mark.usefixtures("images")
def test_git_reads_a_workspace_that_is_someone_elses():
    theirs = ["--user=0", "--volume=/workspace"]
    look = "git init -q && touch new && git status --porcelain"
    assert run_in(HOSTD, "bash", "-c", look, options=theirs) == "?? new\n"


@pytest.mark.usefixtures("images")
def test_landlock_confines_commands_in_a_container_with_no_privileges():
    options = ["--cap-drop=ALL", "--security-opt=no-new-privileges"]
    options += ["--volume=/workspace", "--volume=/var/lib/moothall"]
    look = (
        'git init -q && python3 -c \'open("new", "w")\' && git status --porcelain;'
        'cat "$MOOTHALL_HOME/token" || echo closed; touch /tmp/beside || echo refused;'
        # The supervisor gives it a loopback of its own, with no call that the container refuses.
        'python3 -c \'from socket import *; own = create_server(("", 0));'
        "create_connection(own.getsockname())' && echo served"
    )
    said = run_in(HOSTD, "/opt/moothall/bin/python", "-c", RUN_SANDBOXED, look, options=options)
    assert said.splitlines() == ["landlock", "?? new", "closed", "refused", "served"]


def test_promtool_accepts_the_rules_and_each_alert_passes_a_test_that_fires_it():
    deploy = [f"--volume={ROOT / 'deploy'}:/deploy:ro", "--workdir=/deploy"]
    run_in(PROMETHEUS, "promtool", "check", "config", "prometheus.yml", options=deploy)
    run_in(PROMETHEUS, "promtool", "test", "rules", "alerts.test.yml", options=deploy)

    groups = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    tests = yaml.safe_load((ROOT / "deploy/alerts.test.yml").read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    alerts = {rule["alert"] for group in groups for rule in group["rules"]}
    assert alerts == {case["alertname"] for case in cases if case["exp_alerts"]}
    assert alerts == set(
        re.findall(r"`(Moothall\w+)`", (ROOT / "docs/operate/metrics.md").read_text())
    )
