"""The link that a team's owner sends: `DIRECTORY/t/TEAM#INVITE`."""

import re
from dataclasses import dataclass, field

from moothall.errors import Invalid
from moothall.link import SHORT_NAME, WRAPPING, relay_url


@dataclass(frozen=True)
class TeamLink:
    """An invitation to a team: its directory, its id and an invite code."""

    directory: str
    team: str
    """The fingerprint of the team's key, so the link pins it."""
    invite: str = field(default="", repr=False)
    """A member's further devices need none."""

    def __str__(self) -> str:
        return f"{self.directory}/t/{self.team}#{self.invite}".removesuffix("#")

    @classmethod
    def parse(cls, text: str) -> "TeamLink":
        address, _, invite = text.strip(WRAPPING).partition("#")
        directory, found, team = address.rstrip("/").rpartition("/t/")
        if re.search(r"/r/\w+/*$", address):
            raise Invalid(
                "This is a room's link, not a team's. Use `moothall join LINK`.", reason="bad_link"
            )
        if not found:
            raise _damaged(
                "This is not a team's link, which looks like https://DIRECTORY/t/TEAM#INVITE"
            )
        if not SHORT_NAME.fullmatch(team.lower()):
            raise _damaged("The link's team id is cut short or altered")
        if invite and not SHORT_NAME.fullmatch(invite.lower()):
            raise _damaged("The link's invite, the part after #, is cut short or altered")
        return cls(relay_url(directory, "directory"), team.lower(), invite.lower())


def _damaged(problem: str) -> Invalid:
    return Invalid(f"{problem}. Ask the team's owner for the whole link.", reason="bad_link")
