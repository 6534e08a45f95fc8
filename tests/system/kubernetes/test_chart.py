"""The chart, as `helm template` renders it. check_cluster.py runs it on a real Kubernetes."""

import base64
import json
import re
import tomllib

import pytest

from support import ROOT
from support.chart import Release, helm

pytestmark = pytest.mark.needs("helm")

ROOMS = {"count": 2, "model": "anthropic:some-model", "modelKeySecret": "model-key"}
INGRESS = {
    "enabled": True,
    "className": "edge",
    "host": "relay.example.com",
    "tlsSecret": "certificate",
    "grpc": {"host": "grpc.example.com", "serviceAnnotations": {"scheme": "h2c"}},
}
EVERYTHING = {
    "rooms": ROOMS,
    "ingress": INGRESS,
    "directory": {
        "enabled": True,
        "autoscaling": {"enabled": True},
        "ingress": {"enabled": True, "host": "a.example.com", "grpc": {"host": "b.example.com"}},
    },
    "gateway": {
        "enabled": True,
        "autoscaling": {"enabled": True},
        "ingress": {"enabled": True, "host": "c.example.com", "grpc": {"host": "d.example.com"}},
    },
    "relay": {"autoscaling": {"enabled": True}, "trustedProxies": ["10.0.0.0/8", "fd00::/8"]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
}
OWN_SECRETS = {
    "keys": {"existingSecret": "our-keys"},
    "redis": {"bundled": False, "existingSecret": "our-redis"},
    "directory": {"enabled": True, "existingSecret": "ours", "keys": {"existingSecret": "others"}},
    "postgres": {"bundled": False, "existingSecret": "our-postgres"},
    "rooms": ROOMS,
}
each_value_set = pytest.mark.parametrize(
    "values", [{}, EVERYTHING, OWN_SECRETS], ids=["defaults", "everything", "own secrets"]
)


@each_value_set
def test_the_chart_lints(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_default_images_are_of_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    release = Release(EVERYTHING)
    for name in ("relay", "hostd", "directory", "gateway"):
        assert release.container(name)["image"] == f"moothall-{name}:{version}"


@each_value_set
def test_every_pod_is_restricted(values):
    pods = Release(values).pods
    assert {"relay", "test"} <= pods.keys()
    for spec in (pod["spec"] for pod in pods.values()):
        assert spec["automountServiceAccountToken"] is spec["enableServiceLinks"] is False
        assert spec["securityContext"]["runAsNonRoot"] is True
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert {"name": "tmp", "emptyDir": {}} in spec["volumes"]
        assert {"name": "tmp", "mountPath": "/tmp"} in spec["containers"][0]["volumeMounts"]
        for container in spec["containers"] + spec.get("initContainers", []):
            assert container["resources"]["requests"].keys() == {"cpu", "memory"}
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_services_are_probed_and_the_relay_has_time_to_drain():
    release = Release({"rooms": ROOMS, "relay": {"drainSeconds": 40}})
    for container in map(release.container, ["relay", "hostd"]):
        assert {"name": "http", "containerPort": 8470} in container["ports"]
        assert container["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "http"}
        assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "http"}
    assert release.env("relay")["MOOTHALL_DRAIN_SECONDS"] == "40"
    assert release.pods["relay"]["spec"]["terminationGracePeriodSeconds"] > 50
    assert release.spec("Deployment", "relay")["strategy"]["rollingUpdate"]["maxUnavailable"] == 0


def test_each_selector_finds_its_own_pods_alone():
    stray = {"app.kubernetes.io/component": "redis", "team": "tools"}
    release = Release(EVERYTHING | {"relay": {"podLabels": stray}})
    assert release.pods["relay"]["metadata"]["labels"]["team"] == "tools"
    for each in release.objects:
        selector = each.get("spec", {}).get("selector") or each.get("spec", {}).get("podSelector")
        if selector and each["kind"] != "ServiceMonitor":
            component = each["metadata"]["labels"]["app.kubernetes.io/component"]
            assert release.selected(selector.get("matchLabels", selector)) == {component}


@pytest.mark.threat("C13")
def test_no_key_is_a_default():
    made = []
    for release in (Release({}), Release({})):
        key = re.fullmatch(
            r"moothall-keys-1\n[A-Za-z0-9]{1,16} (\S+)\n", release.secret("keys", "keys")
        )[1]
        password = release.secret("redis", "password")
        assert len(base64.b64decode(key, validate=True)) == 32
        assert len(password) >= 32
        assert release.secret("redis", "url") == f"redis://:{password}@moothall-redis:6379/0"
        elsewhere = json.dumps([each for each in release.objects if each["kind"] != "Secret"])
        assert key not in elsewhere
        assert password not in elsewhere
        made += [key, password]
    assert len(set(made)) == 4


def test_host_tokens_are_required_unless_turned_off():
    assert Release({}).env("relay")["MOOTHALL_REQUIRE_HOST_TOKEN"] == "true"
    release = Release({"relay": {"requireHostToken": False}, "rooms": ROOMS})
    assert "MOOTHALL_REQUIRE_HOST_TOKEN" not in release.env("relay")
    for name in ("hostd", "test"):
        assert "MOOTHALL_RELAY_TOKEN_FILE" not in release.env(name)
        assert "moothall-keys" not in json.dumps(release.pods[name])


def test_existing_secrets_and_an_external_redis_replace_the_charts_own():
    release = Release(OWN_SECRETS)
    assert not release.all("Secret")
    assert "moothall-redis" not in json.dumps(release.objects)
    env, seen = release.env("relay"), release.secrets_seen("relay")
    assert seen[env["MOOTHALL_KEYS"]] == ("our-keys", "keys")
    assert seen[env["MOOTHALL_REDIS_FILE"]] == ("our-redis", "url")
    assert {"ports": [{"port": 6379}]} in release.spec("NetworkPolicy", "relay")["egress"]


def test_the_bundled_redis_has_a_password_and_appends_to_a_volume():
    storage = {"size": "3Gi", "className": "fast"}
    release = Release({"redis": {"existingSecret": "ours", "storage": storage}})
    redis = release.container("redis")
    flags = dict(zip(redis["args"][1::2], redis["args"][2::2], strict=True))
    (password,) = redis["env"]
    assert password["valueFrom"]["secretKeyRef"] == {"name": "ours", "key": "password"}
    assert flags["--requirepass"] == f"$({password['name']})"
    assert flags["--appendonly"] == "yes"
    (claim,) = release.spec("StatefulSet", "redis")["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": flags["--dir"]} in redis["volumeMounts"]
    assert claim["spec"]["storageClassName"] == "fast"
    assert claim["spec"]["resources"]["requests"]["storage"] == "3Gi"


def test_a_hosted_room_sees_its_model_key_and_token_but_no_other_secret():
    release = Release({"rooms": ROOMS})
    hostd, env = release.container("hostd"), release.env("hostd")
    assert release.secrets_seen("hostd") == {env["ANTHROPIC_API_KEY_FILE"]: ("model-key", "key")}
    assert "valueFrom" not in json.dumps(hostd)
    assert "moothall-redis" not in json.dumps(release.pods["hostd"])
    issuer = release.pods["hostd"]["spec"]["initContainers"][-1]
    assert list(release.secrets_seen("hostd", issuer).values()) == [("moothall-keys", "keys")]
    assert issuer["command"][-1].endswith(f"--days 365 >{env['MOOTHALL_RELAY_TOKEN_FILE']}")
    assert "data" not in [mount["name"] for mount in issuer["volumeMounts"]]


def test_hosted_rooms_are_optional_and_each_has_a_volume():
    assert "hostd" not in Release({}).pods
    release = Release({"rooms": ROOMS})
    rooms, env = release.spec("StatefulSet", "hostd"), release.env("hostd")
    (claim,) = rooms["volumeClaimTemplates"]
    mounts = release.container("hostd")["volumeMounts"]
    kept = {each["mountPath"] for each in mounts if each["name"] == claim["metadata"]["name"]}
    assert kept == {env["MOOTHALL_HOME"], env["MOOTHALL_WORKSPACE"]}
    assert rooms["replicas"] == 2
    assert env["MOOTHALL_RELAY"] == "http://moothall-relay.hall.svc:8470"


def test_the_ingress_serves_clients_and_hides_metrics():
    assert not Release({}).all("Ingress")
    release = Release(EVERYTHING)
    for name, host in (("relay", "relay.example.com"), ("relay-grpc", "grpc.example.com")):
        ingress = release.spec("Ingress", name)
        assert ingress["ingressClassName"] == "edge"
        assert ingress["tls"] == [{"hosts": [host], "secretName": "certificate"}]
    assert release.routes("relay") == {f"relay.example.com/{x}": 8470 for x in ("io", "r/", "ws/")}
    assert release.routes("relay-grpc") == {"grpc.example.com/": 8471}
    grpc = release.all("Service")["moothall-relay-grpc"]
    assert grpc["metadata"]["annotations"] == {"scheme": "h2c"}
    assert release.env("relay")["MOOTHALL_TRUSTED_PROXY"] == "10.0.0.0/8 fd00::/8"


@pytest.mark.parametrize(
    ("values", "url", "grpc"),
    [
        ({}, None, None),
        ({"ingress": INGRESS}, "https://relay.example.com", "grpc.example.com:443"),
        (
            {"ingress": INGRESS | {"tlsSecret": ""}},
            "http://relay.example.com",
            "grpc.example.com:80",
        ),
        ({"ingress": INGRESS | {"grpc": {"host": ""}}}, "https://relay.example.com", None),
        ({"ingress": INGRESS | {"enabled": False}}, None, None),
        (
            {"ingress": INGRESS, "publicUrl": "https://a.example/", "publicGrpc": "b.example:9"},
            "https://a.example",
            "b.example:9",
        ),
    ],
)
def test_the_public_addresses_follow_the_ingress_unless_given(values, url, grpc):
    env = Release(values).env("relay")
    assert (env.get("MOOTHALL_PUBLIC_URL"), env.get("MOOTHALL_PUBLIC_GRPC")) == (url, grpc)


@pytest.mark.parametrize(("kind", "http"), [("ClusterIP", None), ("NodePort", 30470)])
def test_the_service_keeps_the_ports_that_the_relay_tells_its_clients(kind, http):
    release = Release({"relay": {"service": {"type": kind, "nodePorts": {"http": 30470}}}})
    ports = release.spec("Service", "relay")["ports"]
    assert {each["port"]: each.get("nodePort") for each in ports} == {8470: http, 8471: None}


def test_the_autoscaler_takes_over_the_replica_count():
    fixed = Release({"relay": {"replicas": 3}})
    assert fixed.spec("Deployment", "relay")["replicas"] == 3
    assert not fixed.all("HorizontalPodAutoscaler")
    scaled = Release(EVERYTHING)
    assert "replicas" not in scaled.spec("Deployment", "relay")
    target = scaled.spec("HorizontalPodAutoscaler", "relay")["scaleTargetRef"]
    assert target["name"] in scaled.all(target["kind"])


def test_disruption_budgets():
    assert Release({}).spec("PodDisruptionBudget", "relay")["maxUnavailable"] == 1
    release = Release(
        {
            "relay": {"disruptionBudget": {"enabled": False}},
            "rooms": ROOMS | {"disruptionBudget": {"maxUnavailable": 0}},
        }
    )
    assert list(release.all("PodDisruptionBudget")) == ["moothall-hostd"]
    assert release.spec("PodDisruptionBudget", "hostd")["maxUnavailable"] == 0


@pytest.mark.parametrize("clients", [[], [{"ipBlock": {"cidr": "192.0.2.0/24"}}]])
def test_network_policies_allow_only_the_calls_that_are_needed(clients):
    release = Release({"rooms": ROOMS, "networkPolicy": {"clientsFrom": clients}})
    ports = [("relay", 8470), ("relay", 8471), ("redis", 6379), ("hostd", 8470)]
    allowed = {
        caller: [each for each in ports if release.may_call(caller, *each)]
        for caller in release.pods
    }
    assert allowed == {
        "relay": [("relay", 8471), ("redis", 6379)],
        "hostd": [("relay", 8470), ("relay", 8471)],
        "test": [("relay", 8470), ("relay", 8471)],
        "redis": [],
    }
    for policy in release.all("NetworkPolicy").values():
        assert policy["spec"]["policyTypes"] == ["Ingress", "Egress"]
    assert release.spec("NetworkPolicy", "relay")["ingress"][0].get("from", []) == clients


def test_an_empty_list_of_scrapers_admits_nobody_and_policies_can_be_left_out():
    release = Release({"rooms": ROOMS, "networkPolicy": {"metricsFrom": []}})
    assert "ingress" not in release.spec("NetworkPolicy", "hostd")
    assert not Release({"rooms": ROOMS, "networkPolicy": {"enabled": False}}).all("NetworkPolicy")


def test_the_service_monitor_scrapes_each_service_once():
    assert not Release({}).all("ServiceMonitor")
    release = Release(EVERYTHING)
    (monitor,) = release.all("ServiceMonitor").values()
    (endpoint,) = monitor["spec"]["endpoints"]
    jobs = [
        name
        for name, service in release.all("Service").items()
        if monitor["spec"]["selector"]["matchLabels"].items()
        <= service["metadata"]["labels"].items()
        and endpoint["port"] in [each["name"] for each in service["spec"]["ports"]]
    ]
    assert sorted(jobs) == [f"moothall-{x}" for x in ("directory", "gateway", "hostd", "relay")]
    assert monitor["metadata"]["labels"]["release"] == "prometheus"


def test_scheduling_and_further_settings_reach_the_pod():
    placed = {
        "nodeSelector": {"pool": "edge"},
        "tolerations": [{"key": "edge", "operator": "Exists"}],
        "priorityClassName": "high",
    }
    more = {"env": [{"name": "MOOTHALL_ADDRESS_RATE", "value": "9"}], "podAnnotations": {"a": "b"}}
    release = Release({"relay": placed | more, "imagePullSecrets": [{"name": "registry"}]})
    assert placed.items() <= release.pods["relay"]["spec"].items()
    assert release.pods["relay"]["metadata"]["annotations"] == {"a": "b"}
    assert release.env("relay")["MOOTHALL_ADDRESS_RATE"] == "9"
    assert "nodeSelector" not in release.pods["redis"]["spec"]
    for pod in release.pods.values():
        assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]


def test_the_longest_release_name_gives_names_that_kubernetes_takes():
    release = Release(EVERYTHING, name="x" * 53)
    names = [(each["kind"], each["metadata"]["name"]) for each in release.objects]
    assert len(set(names)) == len(names)
    assert max(len(name) for _, name in names) <= 63
    # A StatefulSet's name and a revision's hash must fit in one label.
    assert max(map(len, release.all("StatefulSet"))) <= 52


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 3}, "replicas"),
        ({"relay": {"requireHostTokens": False}}, "requireHostTokens"),
        ({"relay": {"requireHostToken": "false"}}, "requireHostToken"),
        ({"relay": {"requireHostToken": None}}, "requireHostToken"),
        ({"relay": {"replicas": 0}}, "replicas"),
        ({"relay": {"trustedProxies": ["ingress"]}}, "trustedProxies"),
        ({"relay": {"service": {"type": "Nodeport"}}}, "type"),
        ({"relay": {"podSecurityContext": {"runAsUser": 0}}}, "runAsUser"),
        ({"relay": {"autoscaling": {"enabled": True, "minReplicas": 9}}}, "minReplicas"),
        ({"keys": {"keys": "moothall-keys-1"}}, "keys"),
        ({"redis": {"password": "hunter2"}}, "password"),
        ({"redis": {"bundled": False}}, "redis.existingSecret"),
        ({"publicUrl": "relay.example.com"}, "publicUrl"),
        ({"publicUrl": "https://a.example", "publicGrpc": "a.example"}, "publicGrpc"),
        ({"publicGrpc": "a.example:443"}, "publicUrl"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
        ({"ingress": INGRESS | {"grpc": {"host": INGRESS["host"]}}}, "ingress.grpc.host"),
        ({"rooms": {"count": 1}}, "rooms.model"),
        ({"rooms": {"count": 1, "model": "openai:some-model"}}, "rooms.modelKeySecret"),
        ({"rooms": ROOMS | {"model": "some-model"}}, "model"),
        ({"rooms": ROOMS | {"tokenDays": 3651}}, "tokenDays"),
        ({"networkPolicy": {"clientsFrom": [{"cidr": "192.0.2.0/24"}]}}, "cidr"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    done = helm("template", "moothall", values=values)
    assert done.returncode != 0
    assert named in done.stderr
