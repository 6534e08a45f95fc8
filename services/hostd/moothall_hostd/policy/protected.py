"""The names of files and folders that exist to hold secrets.

No answer from the host opens one, so a name that projects commonly commit as source or as plain
configuration does not belong here. Files that git ignores are private whatever their names.
"""

import fnmatch
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

_PROTECTED = (
    # Environment files
    *(".env", ".env.*", ".envrc", ".envrc.*", ".dev.vars", ".dev.vars.*", ".secrets"),
    *("prod.env", "production.env", "staging.env", "local.env", "secret.env", "secrets.env"),
    # Keys, keystores and password databases, with those for signing Android and Apple apps
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.keytab"),
    *("*.kdbx", "*.keychain", "*.keychain-db", "key.properties", "keystore.properties"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", ".ssh", ".gnupg", ".password-store"),
    # Logins to servers, databases and package registries
    *(".netrc", "_netrc", ".git-credentials", ".htpasswd", ".pgpass", ".my.cnf", ".mylogin.cnf"),
    *(".npmrc", ".pypirc", ".dockercfg", ".dockerconfigjson"),
    # Terraform, Vault and Ansible
    *("*.tfstate", "*.tfstate.backup", "*.tfstate.*.backup", "credentials.tfrc.json"),
    *("terraform.tfvars", "terraform.tfvars.json", "secret*.tfvars", ".terraformrc"),
    *(".vault-token", ".vault_pass*", ".vault-pass*"),
    # Clouds and clusters
    *(".aws", ".azure/msal_*", ".azure/accesstokens.json", ".azure/service_principal_*"),
    *(".oci", ".boto", ".s3cfg", ".databrickscfg", "rclone.conf"),
    *(".kube", "*.kubeconfig", "kubeconfig.yaml", "kubeconfig.yml"),
    *("application_default_credentials.json", "client_secret.json", "client_secret_*.json"),
    *("service[-_]account.json", "service*account*key.json", "*-firebase-adminsdk-*.json"),
    # Ordinary names, which hold secrets only in these folders
    *(".docker/config.json", "containers/auth.json", ".config/gcloud", "gh/hosts.yml"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", "gem/credentials"),
    *(".composer/auth.json", "composer/auth.json", "pypoetry/auth.toml", "huggingface/token"),
    *(".gradle/gradle.properties", ".m2/settings-security.xml", ".streamlit/secrets.toml"),
    *("config/secrets.yml", "config/*.secret.exs", ".fly/config.yml", "doctl/config.yaml"),
)
_ORDINARY = (".env*.example", ".env*.sample", ".env*.template", ".dev.vars.example", "id_*.pub")
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def _any_of(globs: Sequence[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)))


_ALONE = _any_of([glob for glob in _PROTECTED if "/" not in glob])
_IN_A_FOLDER = _any_of([glob for glob in _PROTECTED if "/" in glob])
_EXCEPTED = _any_of(_ORDINARY)


def folded(name: str) -> str:
    """A name as the most forgiving disk compares it."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).casefold()


def is_protected(name: str, folder: str = "") -> bool:
    """Whether a file or folder of this name holds secrets. `folder` is the name of its parent."""
    name = folded(name)
    if _ALONE.match(name):
        return not _EXCEPTED.match(name)
    return bool(folder and _IN_A_FOLDER.match(f"{folded(folder)}/{name}"))


def is_protected_path(parts: Sequence[str]) -> bool:
    """Whether the path, or any folder on it, has a protected name."""
    return any(is_protected(name, folder) for folder, name in pairwise(["", *parts]))
