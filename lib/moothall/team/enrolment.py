"""How a device gets into a team. The account's token is used for this and nothing else."""

from pathlib import Path

from moothall.clock import SYSTEM_CLOCK, Clock
from moothall.errors import Denied
from moothall.team.device import check_own
from moothall.team.directory import Directory
from moothall.team.keys import Key, fingerprint
from moothall.team.membership import Membership


async def enrol(
    home: Path, url: str, token: str, team: str, invite: str = "", clock: Clock = SYSTEM_CLOCK
) -> Membership:
    """Join the team if the account has yet to, make this device's key, and keep the result.

    `team` is the fingerprint from the link, which the directory's word cannot replace.
    """
    directory, key = Directory(url), Key()
    # A wrong clock is worth knowing of before an invite is spent.
    await directory.challenge(clock)
    joined = (await directory.call("teams.join", token, team=team, invite=invite)).team
    if fingerprint(joined.key) != team:
        raise Denied("The directory shows a key that is not the link's team's.", reason="tampered")
    enrolled = await directory.call("devices.enrol", token, team=team, key=key.public)
    check_own(joined.key, key, enrolled.certificate, clock.now())
    membership = Membership(home, url, joined.name, joined.key, key, enrolled.certificate)
    membership.save()
    return membership
