"""Keeps teams' private keys encrypted, under a secret that is not in the database."""

import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from moothall.errors import Internal, Invalid, NotFound
from moothall.sealed.identity import derive_key
from moothall.state.home import write_private
from moothall.team.keys import Key
from moothall_directory.storage import team_store
from moothall_directory.storage.database import Database
from moothall_directory.storage.team_store import Team

SECRET_NAME = "team-key-secret"
_MIN_CHARACTERS = 32
_FORMAT = b"\x01"
_NONCE_BYTES = 12


class TeamKeys:
    """Encrypts and decrypts the private keys of teams."""

    def __init__(self, secret: str) -> None:
        self._cipher = AESGCM(derive_key(secret.encode(), "team keys"))

    def lock(self, key: Key) -> bytes:
        """Bound to the team's id, so that it is of no use in another team's row."""
        nonce, bound = secrets.token_bytes(_NONCE_BYTES), _FORMAT + key.fingerprint.encode()
        return _FORMAT + nonce + self._cipher.encrypt(nonce, key.secret, bound)

    def unlock(self, team: Team) -> Key:
        version, rest = team.locked_key[:1], team.locked_key[1:]
        nonce, sealed = rest[:_NONCE_BYTES], rest[_NONCE_BYTES:]
        try:
            return Key(self._cipher.decrypt(nonce, sealed, version + team.id.encode()))
        except (InvalidTag, ValueError):
            raise Internal(
                "The directory cannot open a team's key. Its operator must give every replica "
                "the same --team-key-secret.",
                reason="wrong_team_key_secret",
            ) from None


async def open_team_keys(database: Database, given: Path | None, folder: Path) -> TeamKeys:
    """Refuses a secret that does not open the keys of the existing teams."""
    file, team = given or folder / SECRET_NAME, await database.read(team_store.any_team)
    if not (given or team):
        _ensure(file)
    keys = TeamKeys(_read(file, has_teams=team is not None))
    try:
        if team:
            keys.unlock(team)
    except Internal:
        raise Invalid(
            f"{file} does not open the teams' keys in this database. Give --team-key-secret the "
            "file that they were made with.",
            reason="wrong_team_key_secret",
        ) from None
    return keys


def _ensure(file: Path) -> None:
    """Create the secret if it is missing. If two replicas race, both get the same one."""
    if not file.exists():
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch, suppress(FileExistsError):
            write_private(Path(scratch) / file.name, f"{secrets.token_hex(32)}\n")
            file.hardlink_to(Path(scratch) / file.name)


def _read(file: Path, *, has_teams: bool) -> str:
    advice = (
        "The teams' keys are encrypted under it: restore it from a backup."
        if has_teams
        else "Make one with `openssl rand -hex 32`."
    )
    try:
        secret = file.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise NotFound(
            f"--team-key-secret: {file} cannot be read: {error.strerror}. {advice}"
        ) from None
    except UnicodeError:
        secret = ""
    if len(secret) < _MIN_CHARACTERS:
        raise Invalid(
            f"--team-key-secret: {file} must hold {_MIN_CHARACTERS} characters or more. {advice}"
        )
    return secret
