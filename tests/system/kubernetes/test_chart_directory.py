"""The chart's directory and its PostgreSQL."""

import json
from urllib.parse import urlsplit

import pytest

from support.chart import Release, helm

pytestmark = pytest.mark.needs("helm")

ON = {"enabled": True}
ROOMS = {"count": 1, "model": "script:demo"}
EXTERNAL = {"bundled": False, "existingSecret": "theirs"}
INGRESS = ON | {"host": "team.example.com", "tlsSecret": "certificate"}


@pytest.mark.parametrize(
    "values",
    [{}, {"directory": None, "postgres": None, "networkPolicy": {"postgresEgress": None}}],
    ids=["the defaults", "reused from a chart that had no directory"],
)
def test_there_is_no_directory_unless_it_is_asked_for(values):
    release = Release(values | {"rooms": ROOMS})
    assert release.pods.keys() == {"relay", "redis", "hostd", "test"}
    assert release.all("Secret").keys() == {"moothall-keys", "moothall-redis"}


def test_replicas_share_redis_with_the_relay_but_not_its_keys():
    release = Release({"directory": ON | {"replicas": 3}, "rooms": ROOMS})
    env, seen = release.env("directory"), release.secrets_seen("directory")
    assert release.spec("Deployment", "directory")["replicas"] == 3
    assert {name: seen[value] for name, value in env.items() if value in seen} == {
        "MOOTHALL_KEYS": ("moothall-directory-keys", "keys"),
        "MOOTHALL_REDIS_FILE": ("moothall-redis", "url"),
        "MOOTHALL_DATABASE_FILE": ("moothall-postgres", "url"),
        "MOOTHALL_BOOTSTRAP_SECRET_FILE": ("moothall-directory", "bootstrap-secret"),
        "MOOTHALL_TEAM_KEY_SECRET": ("moothall-directory", "team-key-secret"),
    }
    assert list(release.secrets_seen("postgres").values()) == [("moothall-postgres", "password")]
    for name in ("relay", "redis", "hostd", "test"):
        volumes = json.dumps(release.pods[name]["spec"]["volumes"])
        assert "directory" not in volumes
        assert "postgres" not in volumes


@pytest.mark.threat("C13")
def test_none_of_the_directorys_secrets_is_a_default():
    made = []
    for release in (Release({"directory": ON}), Release({"directory": ON})):
        secrets = [
            release.secret("directory", "team-key-secret"),
            release.secret("directory", "bootstrap-secret"),
            release.secret("directory-keys", "keys").split()[-1],
            release.secret("keys", "keys").split()[-1],
            release.secret("postgres", "password"),
        ]
        elsewhere = json.dumps([each for each in release.objects if each["kind"] != "Secret"])
        assert [each for each in secrets if len(each) < 32 or each in elsewhere] == []
        made += secrets
    assert len(set(made)) == len(made)


def test_the_secrets_that_the_data_depends_on_cannot_be_replaced_or_uninstalled():
    secrets = Release({"directory": ON}).all("Secret")
    for name in ("moothall-directory", "moothall-postgres"):
        assert secrets[name]["immutable"] is True
        assert secrets[name]["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}


def test_the_url_names_the_bundled_postgresql_whose_data_is_on_a_volume():
    release = Release({"directory": ON, "postgres": {"storage": {"size": "9Gi"}}})
    url, env = urlsplit(release.secret("postgres", "url")), release.env("postgres")
    assert url.password == release.secret("postgres", "password")
    assert url.username == url.path[1:] == env["POSTGRES_USER"]
    assert url.port == release.all("Service")[url.hostname]["spec"]["ports"][0]["port"]
    (claim,) = release.spec("StatefulSet", "postgres")["volumeClaimTemplates"]
    mount = {"name": claim["metadata"]["name"], "mountPath": env["PGDATA"].rpartition("/")[0]}
    assert mount in release.container("postgres")["volumeMounts"]
    assert claim["spec"]["resources"]["requests"]["storage"] == "9Gi"


def test_with_external_stores_the_directory_reaches_them_and_dns_and_nothing_else():
    own = {"existingSecret": "ours", "keys": {"existingSecret": "our-keys"}}
    release = Release({"directory": ON | own, "postgres": EXTERNAL, "redis": EXTERNAL})
    assert release.pods.keys() == {"relay", "directory", "test"}
    assert list(release.all("Secret")) == ["moothall-keys"]
    mounted = {secret for secret, _ in release.secrets_seen("directory").values()}
    assert mounted == {"ours", "our-keys", "theirs"}
    egress = release.spec("NetworkPolicy", "directory")["egress"]
    assert {each["port"] for rule in egress for each in rule["ports"]} == {5432, 6379, 53}


@pytest.mark.parametrize("clients", [[], [{"ipBlock": {"cidr": "192.0.2.0/24"}}]])
def test_only_the_directory_reaches_postgresql_and_rooms_reach_the_directory(clients):
    release = Release({"directory": ON, "rooms": ROOMS, "networkPolicy": {"clientsFrom": clients}})
    ports = [("directory", 8480), ("directory", 8481), ("postgres", 5432), ("redis", 6379)]
    allowed = {
        caller: [each for each in ports if release.may_call(caller, *each)]
        for caller in release.pods
    }
    assert allowed == {
        "directory": [("postgres", 5432), ("redis", 6379)],
        "hostd": [("directory", 8480), ("directory", 8481)],
        "test": [("directory", 8480)],
        "relay": [("redis", 6379)],
        "postgres": [],
        "redis": [],
    }
    admitted = release.spec("NetworkPolicy", "directory")["ingress"]
    assert admitted[0].get("from", []) == clients
    assert {"from": [{"namespaceSelector": {}}], "ports": [{"port": 8480}]} in admitted


def test_the_ingress_serves_clients_and_gives_the_public_addresses():
    ingress = INGRESS | {"grpc": {"host": "grpc.example.com"}}
    release = Release({"directory": ON | {"ingress": ingress, "trustedProxies": ["10.0.0.0/8"]}})
    assert release.all("Ingress").keys() == {"moothall-directory", "moothall-directory-grpc"}
    assert release.routes("directory") == {
        f"team.example.com/{path}": 8480 for path in ("io", "t/", "ws/")
    }
    assert release.routes("directory-grpc") == {"grpc.example.com/": 8481}
    assert release.env("directory").items() >= {
        ("MOOTHALL_PUBLIC_URL", "https://team.example.com"),
        ("MOOTHALL_PUBLIC_GRPC", "grpc.example.com:443"),
        ("MOOTHALL_TRUSTED_PROXY", "10.0.0.0/8"),
    }
    assert "MOOTHALL_PUBLIC_URL" not in release.env("relay")


@pytest.mark.parametrize(
    ("directory", "more", "named"),
    [
        ({"teamKeySecret": "hunter2"}, {}, "teamKeySecret"),
        ({"replicas": 0}, {}, "replicas"),
        ({"ingress": ON}, {}, "directory.ingress.host"),
        ({"ingress": INGRESS}, {"ingress": INGRESS}, "directory.ingress.host must differ"),
        ({"publicGrpc": "a.example:443"}, {}, "directory.publicUrl"),
        ({}, {"postgres": {"bundled": False}}, "postgres.existingSecret"),
        ({}, {"postgres": {"password": "hunter2"}}, "password"),
    ],
)
def test_a_wrong_value_is_refused_by_name(directory, more, named):
    done = helm("template", "moothall", values={"directory": ON | directory} | more)
    assert done.returncode != 0
    assert named in done.stderr
