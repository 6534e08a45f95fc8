"""Judges a setting by its name, in any style: `clientSecret`, `client-secret`, `CLIENT_SECRET`."""

import re
from enum import Enum, auto


class Holds(Enum):
    """What a name says of its value."""

    SECRET = auto()
    """`DB_PASSWORD`, `API_KEY`"""
    MAYBE_SECRET = auto()
    """`STRIPE_KEY` is a secret, but `SESSION_KEY` may be the name of a cookie."""
    PUBLIC = auto()
    """`COMMIT_SHA`, `CACHE_KEY`: no secret, however random it looks."""
    UNKNOWN = auto()


_SECRET = re.compile(
    r"(PASSW(OR)?D|PASSPHRASE|SECRET|TOKEN|(^|_)(PASS|PWD?|PIN)"
    r"|(API|ACCESS|PRIVATE|SECRET|MASTER|SIGNING|ENCRYPTION|JWT|HMAC|AES|WALLET)_?KEY"
    r"|MNEMONIC|(SECRET|SEED|RECOVERY)_PHRASE)"
    r"(_?\d+|_(PROD|PRODUCTION|STAGING|DEV|TEST|LOCAL|OLD|NEW|ADMIN|ROOT|RO|RW|BASE))?$"
)
_MAYBE_SECRET = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|TOKENS?(_|$)|(API|ACCESS|PRIVATE)KEY"
    r"|(^|_)(KEYS?|PASS|AUTH|SALT|PIN)(_|$)"
)
# A name that only says something about a secret, such as where it is kept.
_ABOUT_A_SECRET = re.compile(
    r"_(FILE|PATH|DIR|SOCK|URL|URI|ENDPOINT|HOST|DOMAIN|NAME|USER|USERNAME|TYPE|METHOD|MODE|HELPER"
    r"|PROVIDER|PROCESS|SOURCE|BACKEND|STORE|HEADER|PREFIX|ALGORITHM|TTL|TIMEOUT|EXPIRY|LENGTH"
    r"|FIELD|HASHER|SCHEME|STRATEGY)$"
    r"|^GIT_CONFIG_KEY_|^MAX_.*TOKENS$|^PWD$"
)
_PUBLIC_KEY = re.compile(
    r"(^|_)(PUBLIC|CACHE|SORT|PARTITION|FOREIGN|ROUTING|OBJECT|IDEMPOTENCY)_?KEYS?(_|$)|_ARN$"
)
# Some services take the id of a session, an app or a role as a credential.
_PUBLIC = re.compile(
    r"(^|_)(CERTIFICATE|SHA|COMMIT|DIGEST|CHECKSUM)(_|$)|(^|(?<!SESSION)(?<!APP)(?<!ROLE)_)ID$"
)


def what_it_holds(name: str) -> Holds:
    if name == "Pwd":  # In a connection string. The variable PWD is a folder.
        return Holds.SECRET
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).upper()
    if _ABOUT_A_SECRET.search(name):
        return Holds.UNKNOWN
    if _SECRET.search(name):
        return Holds.SECRET
    if _PUBLIC_KEY.search(name):
        return Holds.PUBLIC
    if _MAYBE_SECRET.search(name):
        return Holds.MAYBE_SECRET
    return Holds.PUBLIC if _PUBLIC.search(name) else Holds.UNKNOWN
