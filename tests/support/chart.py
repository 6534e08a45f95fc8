"""The chart, as `helm template` renders it."""

import base64
import json
import subprocess

import yaml

from support import ROOT

CHART = ROOT / "helm/moothall"


def helm(*arguments, values):
    command = ["helm", *arguments, CHART, "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


class Release:
    def __init__(self, values, name="moothall"):
        done = helm("template", name, "--namespace", "hall", values=values)
        assert done.returncode == 0, done.stderr
        self.objects = [each for each in yaml.safe_load_all(done.stdout) if each]

    def all(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def spec(self, kind, name):
        return self.all(kind)[f"moothall-{name}"]["spec"]

    def secret(self, name, entry):
        return base64.b64decode(self.all("Secret")[f"moothall-{name}"]["data"][entry]).decode()

    @property
    def pods(self):
        owners = [*self.all("Deployment").values(), *self.all("StatefulSet").values()]
        pods = [*(owner["spec"]["template"] for owner in owners), *self.all("Pod").values()]
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in pods}

    def container(self, name):
        (container,) = self.pods[name]["spec"]["containers"]
        return container

    def env(self, name):
        return {each["name"]: each.get("value") for each in self.container(name)["env"]}

    def selected(self, labels):
        pods = self.pods.items()
        return {name for name, pod in pods if labels.items() <= pod["metadata"]["labels"].items()}

    def secrets_seen(self, name, container=None):
        """Where each Secret's entry appears in a container."""
        pod = self.pods[name]["spec"]
        volumes = {each["name"]: each["secret"] for each in pod["volumes"] if "secret" in each}
        return {
            f"{mount['mountPath']}/{item['path']}": (secret["secretName"], item["key"])
            for mount in (container or self.container(name))["volumeMounts"]
            if (secret := volumes.get(mount["name"])) and "subPath" not in mount
            for item in secret["items"]
        }

    def may_call(self, caller, callee, port):
        """Whether the policies at both ends let one of the release's pods call another."""

        def allows(name, direction, side, peer):
            return any(
                port in [each["port"] for each in rule["ports"]]
                and (side not in rule or any(is_peer(each, peer) for each in rule[side]))
                for rule in self.spec("NetworkPolicy", name).get(direction, [])
            )

        def is_peer(given, name):
            labels = given.get("podSelector", {}).get("matchLabels", {})
            return "ipBlock" not in given and name in self.selected(labels)

        return allows(caller, "egress", "to", callee) and allows(callee, "ingress", "from", caller)

    def routes(self, name):
        """Each address of an Ingress, and the port that it leads to."""
        (rule,) = self.spec("Ingress", name)["rules"]
        found = {}
        for path in rule["http"]["paths"]:
            backend = path["backend"]["service"]
            ports = self.all("Service")[backend["name"]]["spec"]["ports"]
            (port,) = (each["port"] for each in ports if each["name"] == backend["port"]["name"])
            found[rule["host"] + path["path"]] = port
        return found
