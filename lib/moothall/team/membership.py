"""A device's place in a team, kept in an owner-only file under the home."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.message import DecodeError

from moothall.errors import Conflict, Malformed, NotFound
from moothall.home import private_folder, write_private
from moothall.team.keys import Key, fingerprint
from moothall.v1.team_pb2 import Certificate, Signed

FILE_NAME = "team.json"
FORMAT = 1


@dataclass
class Membership:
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
        path = home / FILE_NAME
        try:
            saved = json.loads(path.read_bytes())
            if saved["version"] != FORMAT:
                raise Conflict(f"{path} is from a later Moothall. Upgrade to use it.")
            certificate = Signed.FromString(bytes.fromhex(saved["certificate"]))
            Certificate.FromString(certificate.message)
            return cls(
                home,
                saved["directory"],
                saved["team_name"],
                bytes.fromhex(saved["team_key"]),
                Key(bytes.fromhex(saved["device_key"])),
                certificate,
            )
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, TypeError, DecodeError):
            raise Malformed(f"{path} cannot be read. Delete it, and join the team again.") from None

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
            "version": FORMAT,
            "directory": self.directory,
            "team_name": self.team_name,
            "team_key": self.team_key.hex(),
            "device_key": self.key.secret.hex(),
            "certificate": self.certificate.SerializeToString().hex(),
        }
        write_private(private_folder(self.home) / FILE_NAME, json.dumps(saved, indent=2) + "\n")

    def forget(self) -> None:
        (self.home / FILE_NAME).unlink(missing_ok=True)
