"""A device's place in a team, kept in an owner-only file under the home."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from moothall.errors import Malformed, NotFound
from moothall.link import relay_url
from moothall.state.home import private_folder
from moothall.state.versioned_file import VersionedFile
from moothall.team.keys import Key, fingerprint, verified
from moothall.v1.team_pb2 import Certificate, Signed

FILE_NAME = "team.json"
FORMAT = 1


def _file(home: Path) -> VersionedFile:
    damaged = (
        "is damaged. Delete it, and run `moothall team join` with the link that a teammate's "
        "`moothall team members` shows."
    )
    return VersionedFile(home / FILE_NAME, FORMAT, damaged, "version", "damaged_membership")


@dataclass
class Membership:
    """A device's team, key and certificate, as they are stored in the home folder."""

    home: Path
    directory: str
    """Its HTTP address."""
    team_name: str
    team_key: bytes
    """Pinned when the device joined."""
    key: Key = field(repr=False)
    certificate: Signed

    @property
    def team(self) -> str:
        return fingerprint(self.team_key)

    @property
    def certified(self) -> Certificate:
        return Certificate.FromString(self.certificate.message)

    @property
    def name(self) -> str:
        return self.certified.name

    @classmethod
    def find(cls, home: Path) -> "Membership | None":
        def parse(saved: dict[str, Any]) -> "Membership | None":
            found = cls(
                home,
                relay_url(saved["directory"]),
                saved["team_name"].strip(),
                bytes.fromhex(saved["team_key"]),
                Key(bytes.fromhex(saved["device_key"])),
                Signed.FromString(bytes.fromhex(saved["certificate"])),
            )
            # One altered digit would otherwise show up later, as a refusal that blames the user.
            certified = verified(Certificate, found.certificate, found.team_key)
            return found if certified and certified.device_key == found.key.public else None

        file = _file(home)
        try:
            return file.read(parse)
        except DecodeError:
            raise file.damage() from None
        except OSError as error:
            raise Malformed(
                f"{file.path} cannot be read: {error.strerror}. Put that right."
            ) from None

    @classmethod
    def load(cls, home: Path) -> "Membership":
        if membership := cls.find(home):
            return membership
        raise NotFound(
            "This device is in no team. Run `moothall team join LINK` or `moothall team create`.",
            reason="no_team",
        )

    def save(self) -> None:
        saved = {
            "directory": self.directory,
            "team_name": self.team_name,
            "team_key": self.team_key.hex(),
            "device_key": self.key.secret.hex(),
            "certificate": self.certificate.SerializeToString().hex(),
        }
        _file(private_folder(self.home)).write(saved)

    def forget(self) -> None:
        (self.home / FILE_NAME).unlink(missing_ok=True)
