"""`make test-cluster`: the chart on the Kubernetes in KUBECONFIG, in a namespace of its own.

docs/operate/kubernetes.md lists the variables that it reads.
"""

import asyncio
import base64
import json
import os
import secrets
import shlex
import shutil
import subprocess
from contextlib import asynccontextmanager, suppress

import pytest
from a2a.types.a2a_pb2 import TASK_STATE_REJECTED

from moothall.client import enter, join
from moothall.errors import MoothallError
from moothall.team.device import Device
from moothall.team.membership import Membership
from moothall.v1 import events_pb2 as ev
from support import ROOT
from support.clients.a2a_client import agent_at, message
from support.clients.programs import Program
from support.manual import follow, steps
from support.models.scripted import Pause, call
from support.rooms import Member, refusal, running
from system.stack.engine import eventually

pytestmark = pytest.mark.timeout(1800)

WAIT = "--timeout=300s"
REDIS_IMAGE = os.environ.get("REDIS_IMAGE", "redis:7")
POSTGRES_IMAGE = os.environ.get("POSTGRES_IMAGE", "postgres:15")


def run(*command, given=None):
    done = subprocess.run(command, input=given, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, f"{shlex.join(command)}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def image_values(image):
    repository, _, tag = image.rpartition(":")
    return {"image": {"repository": repository, "tag": tag}}


class Release:
    """Its methods block, so a test with an open room calls them in a thread."""

    def __init__(self, name):
        self.namespace = name
        self.url = self.directory_url = self.gateway_url = ""

    def kubectl(self, *arguments, given=None):
        return run("kubectl", "--namespace", self.namespace, *arguments, given=given)

    def helm(self, *arguments, given=None):
        return run("helm", "--namespace", self.namespace, *arguments, given=given)

    def get(self, *what):
        return json.loads(self.kubectl("get", *what, "--output=json"))

    def upgrade(self, **values):
        flags = ("--install", "--reuse-values", "--values=-", "--wait", WAIT)
        self.helm("upgrade", "moothall", "helm/moothall", *flags, given=json.dumps(values))

    def pods(self, service):
        pods = self.get("pods", f"--selector=app.kubernetes.io/component={service}")["items"]
        staying = [pod["metadata"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return {f"pod/{pod['name']}" for pod in staying}

    def roll(self, service, **values):
        """Returns once the last of the old pods has gone."""
        old = self.pods(service)
        values[service] = values.get(service, {}) | {"podAnnotations": {"r": secrets.token_hex(4)}}
        self.upgrade(**values)
        self.kubectl("wait", "--for=delete", WAIT, *old)
        assert len(self.pods(service) - old) == 2

    def front(self, service):
        """The values that name its node ports."""
        ports = self.get("service", f"moothall-{service}")["spec"]["ports"]
        port = {each["name"]: each["nodePort"] for each in ports}
        addresses = self.get("nodes")["items"][0]["status"]["addresses"]
        node = os.environ.get("NODE_IP") or addresses[0]["address"]
        return {
            "publicUrl": f"http://{node}:{port['http']}",
            "publicGrpc": f"{node}:{port['grpc']}",
        }

    def replace_pod(self, name):
        self.kubectl("delete", "pod", f"moothall-{name}-0", WAIT)
        self.kubectl("wait", "--for=create", WAIT, f"pod/moothall-{name}-0")
        self.kubectl("wait", "--for=condition=Ready", WAIT, f"pod/moothall-{name}-0")

    def keys(self, *arguments):
        command = ("exec", min(self.pods("relay")), "--", "moothall", "keys", *arguments)
        return self.kubectl(*command).strip()

    def secrets(self):
        found = self.get("secrets", "--field-selector=type=Opaque")["items"]
        return {each["metadata"]["name"]: each["data"] for each in found}


@pytest.fixture(scope="module")
def images():
    loader = shlex.split(os.environ.get("LOAD_IMAGE", ""))
    if not loader and not shutil.which("local-cluster"):
        pytest.fail("Set LOAD_IMAGE to a command that gives the cluster an image.")
    if not loader:
        # That cluster cannot pull.
        loader = ["local-cluster", "load"]
        run(*loader, REDIS_IMAGE, POSTGRES_IMAGE)
    flags = ["--network=host"]
    if base := os.environ.get("PYTHON_IMAGE"):
        flags += ["--build-arg", f"BASE_IMAGE={base}"]
    if node := os.environ.get("NODE_IMAGE"):
        flags += ["--build-arg", f"NODE_IMAGE={node}"]
    if bundle := os.environ.get("SSL_CERT_FILE"):
        flags += ["--secret", f"id=ca,src={bundle}"]
    # A tag of this run's own, so that no node can answer with an earlier build.
    prefix, tag, built = os.environ.get("IMAGE_PREFIX", ""), f"check-{secrets.token_hex(4)}", {}
    try:
        for service in ("relay", "hostd", "directory", "gateway"):
            image = f"{prefix}moothall-{service}:{tag}"
            run("docker", "build", *flags, "-f", f"services/{service}/Dockerfile", "-t", image, ".")
            built[service] = image
            run(*loader, image)
        yield built
    finally:
        for image in built.values():
            run("docker", "rmi", "--no-prune", image)


@pytest.fixture(scope="module")
def release(images):
    release = Release(f"moothall-check-{secrets.token_hex(4)}")
    run("kubectl", "create", "namespace", release.namespace)
    try:
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        release.kubectl("label", "namespace", release.namespace, restricted)
        release.upgrade(
            relay=image_values(images["relay"]) | {"service": {"type": "NodePort"}},
            rooms=image_values(images["hostd"]),
            redis=image_values(REDIS_IMAGE),
        )
        # As for someone who adds a directory and a gateway to a relay that they run.
        reachable = {"enabled": True, "service": {"type": "NodePort"}}
        # So that a node with two cores still has room for a rolling upgrade.
        small = {"resources": {"requests": {"cpu": "25m"}}}
        release.upgrade(
            directory=image_values(images["directory"]) | reachable,
            postgres=image_values(POSTGRES_IMAGE),
            gateway=image_values(images["gateway"]) | reachable | small,
        )
        # Only now are the ports known.
        relay, directory, gateway = map(release.front, ("relay", "directory", "gateway"))
        release.url, release.directory_url = relay["publicUrl"], directory["publicUrl"]
        release.gateway_url = gateway["publicUrl"]
        release.roll("relay", **relay, directory=directory, gateway=gateway)
        yield release
    finally:
        # pytest shows this only beside a failure.
        print(release.kubectl("get", "pods,events"))
        run("kubectl", "delete", "namespace", release.namespace, WAIT)


@pytest.fixture
def start_hostd(release, moothall):
    """The first line of a hostd on this machine: `room.ready`, or an error."""

    async def start(token):
        flags = ("--json", "--model", "script:demo", "--relay", release.url)
        hostd = await moothall("hostd", *flags, env={"MOOTHALL_RELAY_TOKEN": token})
        line = await hostd.json_line(lambda line: True)
        await (hostd.exit_status() if "error" in line else hostd.stop())
        return line.get("event") or line["error"]["type"]

    return start


def test_helm_test_passes(release):
    said = release.helm("test", "moothall", "--logs", WAIT)
    assert "ok: a host without a token is refused" in said
    assert "ok: the directory reads its database" in said
    assert "ok: a pass reaches the room through the gateway" in said
    assert "ok: every guest saw the edit approved" in said


async def test_only_a_host_with_a_token_gets_in_and_a_revocation_outlives_redis(
    release, start_hostd
):
    token = release.keys("issue", "hana")
    assert await start_hostd("") == "unauthenticated"
    assert await start_hostd(token) == "room.ready"

    release.keys("revoke", token)
    release.replace_pod("redis")
    # New relay pods can know of it only from what Redis kept.
    release.roll("relay")
    assert await start_hostd(token) == "unauthenticated"
    assert await start_hostd(release.keys("issue", "hana")) == "room.ready"


async def test_a_room_loses_nothing_in_a_rolling_upgrade(release, open_room, workspace):
    words = [f"word{n} " for n in range(1500)]
    pauses = [Pause() for _ in words]
    reply = [part for pair in zip(words, pauses, strict=True) for part in pair]
    (workspace / "greeting.txt").write_text("hello\n")
    room = await open_room(
        model=[call("edit", path="greeting.txt", old="hello", new="good day"), "Done.", reply],
        relay=release.url,
        relay_token=release.keys("issue", "hana"),
    )
    guests = [await room.admit(f"guest {n}") for n in range(4)]

    edit = await guests[0].prompt("Be more formal.")
    await room.host.answer()
    await guests[0].next("run.finished", run_id=edit)
    assert (workspace / "greeting.txt").read_text() == "good day\n"

    before = await asyncio.to_thread(release.secrets)
    speech = await guests[1].prompt("Now speak at length.")
    await pauses[0].reached.wait()
    upgrade = asyncio.create_task(asyncio.to_thread(release.roll, "relay"))
    for pause in pauses[:-1]:
        # The words keep coming for as long as pods are being replaced.
        await asyncio.wait([upgrade], timeout=0.2)
        pause.go_on.set()
    await upgrade
    pauses[-1].go_on.set()

    for member in (room.host, *guests):
        finished = await member.next("run.finished", run_id=speech)
        assert finished.outcome == ev.RUN_OUTCOME_COMPLETED
    history = [event for event in room.host.stored() if not event.only_for]
    for guest in guests:
        assert guest.seen("connection.restored")
        assert guest.stored() == history
        assert guest.seen("message.finished")[-1].text == "".join(words)
    assert await asyncio.to_thread(release.secrets) == before


async def test_a_rotated_key_survives_upgrade_and_rollback(
    release, start_hostd, moothall, tmp_path
):
    old_token, file = release.keys("issue", "hana"), tmp_path / "keys"
    file.write_bytes(base64.b64decode(release.secrets()["moothall-keys"]["keys"]))
    assert await (await moothall("keys", "rotate", "--keys", file)).exit_status() == 0
    rotated = {"keys": base64.b64encode(file.read_bytes()).decode()}
    release.kubectl("patch", "secret", "moothall-keys", "--patch", json.dumps({"data": rotated}))

    release.roll("relay")
    release.helm("rollback", "moothall", "--wait", WAIT)
    assert release.secrets()["moothall-keys"] == rotated
    issuer = await moothall("keys", "issue", "hana", "--keys", file)
    assert await issuer.exit_status() == 0
    assert await start_hostd(issuer.out.strip()) == "room.ready"
    assert await start_hostd(old_token) == "room.ready"


@asynccontextmanager
async def attached(release):
    """The hosted room's host, seated as the manual says."""
    kubectl = ("kubectl", "--namespace", release.namespace, "exec", "-i", "moothall-hostd-0")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = (*kubectl, "-c", "hostd", "--", "moothall", "attach", "--json")
    host = Program(await asyncio.create_subprocess_exec(*command, **pipes))
    try:
        yield host
    finally:
        await host.quit()


async def test_a_hosted_room_keeps_its_link_when_its_pod_is_deleted(release, stack):
    release.upgrade(rooms={"count": 1, "model": "script:demo", "admission": "open"})
    shell = ("exec", "moothall-hostd-0", "-c", "hostd", "--", "sh", "-ec")
    assert release.kubectl(*shell, "git init -q; echo kept >note; ls /run/moothall") == "token\n"
    async with attached(release) as host:
        link = (await host.event("room.ready"))["link"]
    assert link.startswith(f"{release.url}/r/")
    guest = Member(await stack.enter_async_context(join(link, "gus")))
    await stack.enter_async_context(running(guest.listen()))
    await guest.call("chat.post", text="before")

    await asyncio.to_thread(release.replace_pod, "hostd")

    await guest.next("connection.restored")
    await guest.call("chat.post", text="after")
    async with attached(release) as host:
        assert (await host.event("room.ready"))["link"] == link
        assert [(await host.event("chat.posted"))["text"] for _ in range(2)] == ["before", "after"]
    assert release.kubectl(*shell, "cat note") == "kept\n"


async def test_a_hosted_rooms_task_outlives_every_gateway_pod(release):
    release.upgrade(rooms={"count": 1, "model": "script:demo"})
    async with attached(release) as host:
        terms = {"name": "bot", "kind": "KIND_AGENT", "hold": True}
        made = (await host.call("pass.create", **terms))["output"]
        assert made["url"].startswith(f"{release.gateway_url}/a2a/")
        async with agent_at(release.gateway_url, made["token"]) as agent:
            task = await agent.send(message("Please fix the bill.", wait=False))
        held = await host.event("prompt.queued")

        await asyncio.to_thread(release.roll, "gateway")

        async with agent_at(release.gateway_url, made["token"], "GRPC") as agent:
            changes = agent.subscribe(task.id)
            assert (await anext(changes)).task.id == task.id
            await host.call("prompt.decide", run_id=held["run_id"], allow=False)
            last = [each async for each in changes][-1]
    assert last.status_update.status.state == TASK_STATE_REJECTED


async def test_a_team_outlives_an_upgrade_a_reinstall_and_a_restore(
    release, moothall, home, tmp_path
):
    release.upgrade(rooms={"count": 1, "model": "script:demo"})
    before, password = release.secrets(), {"MOOTHALL_PASSWORD": "correct horse"}
    bootstrap = base64.b64decode(before["moothall-directory"]["bootstrap-secret"]).decode()
    team = ("exec", "-i", "moothall-hostd-0", "-c", "hostd", "--", "moothall", "team")
    inside = ("--directory", "http://moothall-directory:8480", "--name", "hana")
    release.kubectl(*team, "create", "acme", *inside, "--invite", bootstrap, given="battery staple")
    release.replace_pod("hostd")
    link = release.kubectl(*team, "invite").strip()
    assert link.startswith(f"{release.directory_url}/t/")
    joining = await moothall("team", "join", link, "--name", "ada", env=password)
    assert await joining.exit_status() == 0, joining.err
    ada = Device(Membership.load(home))

    async def walks_in():
        with suppress(MoothallError):
            for listing in await ada.listings():
                async with enter(listing, ada) as guest:
                    return guest.seat.name == "ada"
        return False

    await eventually(walks_in, "Ada in the hosted room")
    release.roll("directory")
    release.replace_pod("postgres")
    await eventually(walks_in, "Ada in the room after an upgrade")
    assert release.secrets() == before

    back_up, restore = steps("operate/backup.md", "Kubernetes")
    (tmp_path / "helm").symlink_to(ROOT / "helm")
    (tmp_path / "config").write_text(release.kubectl("config", "view", "--raw", "--flatten"))
    here = os.environ | {"KUBECONFIG": str(tmp_path / "config")}
    follow(f"kubectl config set-context --current --namespace={release.namespace}", tmp_path, here)
    follow(back_up, tmp_path, here)

    def reinstall(*lost):
        values = json.loads(release.helm("get", "values", "moothall", "--output=json"))
        for service in ("relay", "directory", "gateway"):
            ports = release.get("service", f"moothall-{service}")["spec"]["ports"]
            values[service]["service"]["nodePorts"] = {x["name"]: x["nodePort"] for x in ports}
        release.helm("uninstall", "moothall", "--wait", "--cascade=foreground", WAIT)
        for each in lost:
            release.kubectl("delete", each, WAIT)
        release.upgrade(**values)

    reinstall()
    await eventually(walks_in, "Ada in the room after a reinstall")
    made = (f"secret/moothall-{name}" for name in ("directory", "directory-keys", "postgres"))
    reinstall("pvc/data-moothall-postgres-0", *made)
    assert (await refusal(ada.roster())).type in ("unauthenticated", "not_found", "denied")
    follow(restore, tmp_path, here)
    await eventually(walks_in, "Ada in the room after a restore")
