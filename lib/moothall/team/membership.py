"""A device's place in a team, kept in an owner-only file under the home."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf.message import DecodeError

from moothall.errors import Conflict, Invalid, Malformed, NotFound
from moothall.link import relay_url
from moothall.state.home import private_folder, write_private
from moothall.team.keys import Key, fingerprint, verified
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
            if saved["version"] > FORMAT:
                raise Conflict(f"{path} is from a later Moothall. Upgrade to use it.")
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
            if certified and certified.device_key == found.key.public:
                return found
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise Malformed(f"{path} cannot be read: {error.strerror}. Put that right.") from None
        except (ValueError, LookupError, TypeError, AttributeError, DecodeError, Invalid):
            pass
        raise Malformed(
            f"{path} is damaged. Delete it, and run `moothall team join` with the link that a "
            "teammate's `moothall team members` shows.",
            reason="damaged_membership",
        )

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
