"""The environment that a command gets."""

import re
from collections.abc import Mapping

from moothall_hostd.redaction.names import Holds, what_it_holds

_SECRET_NAME = re.compile(
    r"(^|_)(API_?)?KEYS?(_|$)|TOKEN(_|$)|SECRET|PASSWORD|PASSWD|CREDENTIAL|^MOOTHALL_",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^\s/:]*:)[^\s/]+@(?!sha\d+:)")
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "TERM": "dumb"}


def is_secret_name(name: str) -> bool:
    may_be_secret = bool(_SECRET_NAME.search(name)) or what_it_holds(name) == Holds.SECRET
    return may_be_secret and not name.startswith("GIT_CONFIG_KEY_")


def command_environment(environment: Mapping[str, str], *, offline: bool = False) -> dict[str, str]:
    """Without the variables that are named as secrets, or that repeat the value of one.

    A command that is `offline` can log in nowhere, so it gets URLs without their passwords too.
    """
    hidden = [
        value
        for name, value in environment.items()
        if is_secret_name(name) and len(value) >= 16 and not value.startswith("/")
    ]
    kept = {
        name: value
        for name, value in environment.items()
        if not is_secret_name(name) and not any(secret in value for secret in hidden)
    }
    if any(name.startswith("GIT_CONFIG_") for name in environment.keys() - kept.keys()):
        # git refuses to run when one of the settings that this counts is missing.
        kept.pop("GIT_CONFIG_COUNT", None)
    if offline:
        kept = {name: _URL_PASSWORD.sub(r"\1redacted@", value) for name, value in kept.items()}
    return kept | _UNATTENDED
