"""The chart's gateway."""

import pytest

from support.chart import Release, helm

pytestmark = pytest.mark.needs("helm")

ON = {"enabled": True}
ROOMS = {"count": 1, "model": "script:demo"}
INGRESS = ON | {"host": "agents.example.com", "tlsSecret": "certificate"}


@pytest.mark.parametrize(
    "values", [{}, {"gateway": None}], ids=["the defaults", "reused from a chart that had none"]
)
def test_there_is_no_gateway_unless_it_is_asked_for(values):
    release = Release(values | {"rooms": ROOMS})
    assert "gateway" not in release.pods
    assert "MOOTHALL_GATEWAY" not in release.env("hostd") | release.env("test")


def test_the_gateway_has_no_secret_and_reaches_only_the_relay():
    closed = {"clientsFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "metricsFrom": []}
    release = Release({"gateway": ON, "directory": ON, "rooms": ROOMS, "networkPolicy": closed})
    assert release.pods["gateway"]["spec"]["volumes"] == [{"name": "tmp", "emptyDir": {}}]
    assert release.env("gateway")["MOOTHALL_RELAY"] == release.env("hostd")["MOOTHALL_RELAY"]
    assert release.env("hostd")["MOOTHALL_GATEWAY"] == "http://moothall-gateway.hall.svc:8490"

    egress = release.spec("NetworkPolicy", "gateway")["egress"]
    assert {each["port"] for rule in egress for each in rule["ports"]} == {8470, 8471, 53}
    for port in (8470, 8471):
        assert [x for x in release.pods if release.may_call("gateway", x, port)] == ["relay"]
    assert {x for x in release.pods if release.may_call(x, "gateway", 8490)} == {"hostd", "test"}


def test_the_ingress_waits_out_an_import_and_gives_rooms_the_public_address():
    ingress = INGRESS | {"annotations": {"own": "kept"}, "grpc": {"host": "grpc.example.com"}}
    release = Release({"gateway": ON | {"ingress": ingress}, "rooms": ROOMS})
    assert release.routes("gateway") == {
        f"agents.example.com/{path}": 8490 for path in ("io", "a2a/", "mcp/")
    }
    assert release.routes("gateway-grpc") == {"grpc.example.com/": 8491}
    told = {name: x["metadata"]["annotations"] for name, x in release.all("Ingress").items()}
    assert [name for name in told if "own" in told[name]] == ["moothall-gateway"]
    for annotations in told.values():
        assert int(annotations["nginx.ingress.kubernetes.io/proxy-read-timeout"]) > 110
        assert annotations["nginx.ingress.kubernetes.io/enable-access-log"] == "false"
    assert release.env("gateway").items() >= {
        ("MOOTHALL_PUBLIC_URL", "https://agents.example.com"),
        ("MOOTHALL_PUBLIC_GRPC", "grpc.example.com:443"),
    }
    assert release.env("hostd")["MOOTHALL_GATEWAY"] == "https://agents.example.com"


@pytest.mark.parametrize(
    ("gateway", "more", "named"),
    [
        ({"keys": {"existingSecret": "ours"}}, {}, "keys"),
        ({"ingress": ON}, {}, "gateway.ingress.host"),
        ({"ingress": INGRESS}, {"ingress": INGRESS}, "must differ from ingress.host"),
        ({"ingress": INGRESS}, {"directory": ON | {"ingress": INGRESS}}, "directory.ingress.host"),
    ],
)
def test_a_wrong_value_is_refused_by_name(gateway, more, named):
    done = helm("template", "moothall", values={"gateway": ON | gateway} | more)
    assert done.returncode != 0
    assert named in done.stderr
