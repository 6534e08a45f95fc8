"""The names of files and folders that hold secrets."""

import fnmatch
import re
import unicodedata

_PROTECTED = (
    *(".env", ".env.*"),
    *("*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.ppk"),
    *("id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*"),
    *(".netrc", "_netrc", ".npmrc", ".pypirc", ".git-credentials", ".pgpass"),
    *(".ssh", ".aws", ".gnupg", ".kube"),
)
_ORDINARY = (".env*.example", ".env*.sample", ".env*.template", "id_*.pub")
_protected = re.compile("|".join(map(fnmatch.translate, _PROTECTED))).match
_ordinary = re.compile("|".join(map(fnmatch.translate, _ORDINARY))).match
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def folded(name: str) -> str:
    """A name as the most forgiving disk compares it."""
    return _INVISIBLE.sub("", unicodedata.normalize("NFKC", name)).casefold()


def is_protected(name: str) -> bool:
    name = folded(name)
    return bool(_protected(name)) and not _ordinary(name)
