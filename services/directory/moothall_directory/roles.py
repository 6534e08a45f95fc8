"""Who may call what. Anything that is not listed is refused."""

from dataclasses import dataclass

from moothall.checkpoint.caller import ANONYMOUS

AUDIENCE = "directory"
MEMBER = "member"
ADMIN = "admin"
DEVICE = "device"

_ANYONE = {"directory.describe", "devices.challenge", "devices.connect"}
_ENTERING = _ANYONE | {"accounts.connect", "accounts.register"}
# Their handlers check that the caller is in the team, or owns it.
_IN_A_TEAM = {
    "teams.invite",
    "teams.roster",
    "teams.remove",
    "teams.leave",
    "devices.remove",
    "listings.list",
}
_OWN = {
    "accounts.disconnect",
    "accounts.set_credentials",
    "teams.create",
    "teams.join",
    "devices.enrol",
}

ROLES = {
    ANONYMOUS: _ENTERING,
    DEVICE: _ANYONE | _IN_A_TEAM | {"devices.renew", "listings.publish"},
    MEMBER: _ENTERING | _IN_A_TEAM | _OWN,
    ADMIN: _ENTERING
    | _IN_A_TEAM
    | _OWN
    | {"accounts.invite", "accounts.set_disabled", "audit.list"},
}


@dataclass(frozen=True)
class Actor:
    """Who calls the directory: a token's subject, `ACCOUNT` or `ACCOUNT/TEAM/DEVICE`."""

    account: str
    team: str = ""
    device: str = ""

    @classmethod
    def named(cls, subject: str) -> "Actor":
        return cls(*subject.split("/"))

    def __str__(self) -> str:
        return f"{self.account}/{self.team}/{self.device}" if self.device else self.account
