"""Which files are protected, and which variables a command goes without, by name."""

import pytest

from moothall_hostd.policy.protected import is_protected_path
from moothall_hostd.redaction.environment import command_environment


@pytest.mark.parametrize(
    "path",
    [
        *(".envrc", "deploy/prod.env", "infra/terraform.tfstate.backup", "terraform.tfvars"),
        *(".docker/config.json", "a/.Docker/Config.JSON", "config/secrets.yml", "AuthKey_AB12.p8"),
        *(".cargo/credentials.toml", ".gem/credentials", ".config/gcloud/legacy/adc.json"),
        *("android/key.properties", "shop-firebase-adminsdk-a1b2c.json", "service-account.json"),
    ],
)
def test_the_usual_homes_of_secrets_are_protected(path):
    assert is_protected_path(path.split("/"))


@pytest.mark.parametrize(
    "path",
    [
        *("config.json", ".docker/Dockerfile", ".cargo/config.toml", "gradle.properties"),
        *(".envrc.example", "process.env", "main.tf", "eu.tfvars", ".azure/pipelines.yml"),
        *("k8s/serviceaccount.yaml", "kubeconfig.go", "src/secrets.py", "locales/auth.json"),
    ],
)
def test_what_projects_commit_is_not_protected(path):
    assert not is_protected_path(path.split("/"))


def test_a_command_gets_no_password_by_a_short_name():
    given = {"DB_PASS": "wren", "MYSQL_PWD": "wren", "GPG_PASSPHRASE": "wren", "PWD": "/app"}
    assert given.keys() & command_environment(given) == {"PWD"}


def test_a_command_with_no_network_gets_no_password_in_a_url():
    given = {"DATABASE_URL": "postgres://app:wr@en@db/app"}
    assert command_environment(given)["DATABASE_URL"] == given["DATABASE_URL"]
    offline = command_environment(given, offline=True)
    assert offline["DATABASE_URL"] == "postgres://app:redacted@db/app"
