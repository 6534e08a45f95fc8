"""The cryptography between a host and its guests. Nothing here does I/O."""

from moothall.errors import Malformed


def tampered(what: str) -> Malformed:
    return Malformed(
        f"{what}. If this goes on, do not trust the relay or the network.", reason="tampered"
    )
