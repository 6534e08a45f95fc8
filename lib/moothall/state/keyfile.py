"""The token keys that services share, and the tokens that were revoked without Redis."""

import base64
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from moothall.checkpoint.tokens import Keyring
from moothall.errors import Invalid
from moothall.state.home import private_folder, write_private

_KEYS = "moothall-keys-1"
_REVOKED = "moothall-revoked-1"
_KEY_ID = re.compile(r"[A-Za-z0-9]{1,16}")


def _rows(path: Path, heading: str) -> list[tuple[int, list[str]]]:
    """The words of each line under the heading, with the line's number."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = [(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]
    if not rows or rows[0][1] != [heading]:
        raise Invalid(f"{path} must start with the line {heading}, in UTF-8.")
    return rows[1:]


def _text(heading: str, rows: dict[str, str]) -> str:
    return "".join([f"{heading}\n", *(f"{name} {value}\n" for name, value in rows.items())])


def read_keys(path: Path) -> Keyring:
    keyring = Keyring()
    for number, words in _rows(path, _KEYS):
        key = b""
        with suppress(ValueError):
            name, encoded = words
            key = base64.b64decode(encoded, validate=True)
        if len(key) != 32 or not _KEY_ID.fullmatch(words[0]) or words[0] in keyring.keys:
            raise Invalid(f"Line {number} of {path} must be a new id, and 32 bytes in base64.")
        keyring.keys[name] = key
    if not keyring.keys:
        raise Invalid(f"{path} holds no key. Delete it, and run `moothall keys init`.")
    return keyring


def write_keys(path: Path, keyring: Keyring) -> None:
    encoded = {name: base64.b64encode(key).decode() for name, key in keyring.keys.items()}
    write_private(path, _text(_KEYS, encoded))


def ensure_keys(path: Path) -> Keyring:
    """The keys in the file, which is made if there is none. Of two that race, one wins."""
    if not path.exists():
        keyring = Keyring()
        keyring.rotate(keep=0)
        with tempfile.TemporaryDirectory(dir=private_folder(path.parent)) as scratch:
            write_keys(Path(scratch) / "keys", keyring)
            with suppress(FileExistsError):
                path.hardlink_to(Path(scratch) / "keys")
    return read_keys(path)


def read_revoked(path: Path) -> dict[str, float]:
    """Token ids, each with the time until which it must be refused."""
    try:
        return {name: float(until) for _, (name, until) in _rows(path, _REVOKED)}
    except FileNotFoundError:
        return {}
    except ValueError:
        raise Invalid(f"Each line of {path} must be a token's id and a time.") from None


def add_revoked(path: Path, name: str, until: float, now: float) -> None:
    kept = {each: end for each, end in read_revoked(path).items() if end > now} | {name: until}
    private_folder(path.parent)
    write_private(path, _text(_REVOKED, {each: f"{end:.0f}" for each, end in kept.items()}))
