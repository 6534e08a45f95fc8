"""Checks certificates, rosters and proofs against a team's public key."""

import re
from dataclasses import dataclass

from google.protobuf.timestamp_pb2 import Timestamp

from moothall.checkpoint.tokens import DAY
from moothall.errors import Denied, Unauthenticated
from moothall.team.keys import fingerprint, verified
from moothall.v1.team_pb2 import Certificate, Proof, Roster, Signed, Statement, Teammate

CERTIFICATE_SECONDS = 30 * DAY
SKEW_SECONDS = 120
"""How far two machines' clocks may differ."""
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}")


def check_clock(theirs: float, now: float, whose: str) -> None:
    if abs(theirs - now) > SKEW_SECONDS:
        raise Unauthenticated(
            f"The clocks of {whose} differ by {abs(theirs - now):,.0f} s. Set the wrong one.",
            reason="wrong_clock",
        )


def read_certificate(team_key: bytes, signed: Signed, now: float) -> Certificate:
    certificate = verified(Certificate, signed, team_key)
    if certificate is None or certificate.team != fingerprint(team_key):
        raise Unauthenticated("The certificate is not from this team.", reason="other_team")
    if not NAME.fullmatch(certificate.name):
        raise Unauthenticated("The certificate's name is not a plain name.", reason="bad_name")
    if _seconds(certificate.expires_at) <= now:
        raise Unauthenticated(
            "The certificate has expired. If the clocks are right, run `moothall team join`.",
            reason="certificate_expired",
        )
    return certificate


def read_roster(team_key: bytes, signed: Signed, now: float) -> Roster:
    """An old one is refused, since it may hold someone who has been removed."""
    roster = verified(Roster, signed, team_key)
    if roster is None or roster.team != fingerprint(team_key):
        raise Denied("The roster is not signed with the team's key.", reason="bad_roster")
    check_clock(_seconds(roster.issued_at), now, "this machine and the directory's roster")
    return roster


@dataclass(frozen=True)
class Channel:
    """One sealed connection, as both of its ends see it."""

    room: str
    relay: str
    handshake: bytes


class ProofReader:
    """Checks teammates' proofs of membership, and accepts each only once."""

    def __init__(self, team_key: bytes) -> None:
        self._team_key = team_key
        self._nonces: dict[bytes, float] = {}
        """Each with the time after which its statement is too old anyway."""

    def read(self, proof: Proof, purpose: str, channel: Channel, now: float) -> Teammate:
        """Who is at the other end. Whether they are still in the team is the roster's to say."""
        certificate = read_certificate(self._team_key, proof.certificate, now)
        said = verified(Statement, proof.statement, certificate.device_key)
        if said is None:
            raise _unproven("is not signed with the certificate's key")
        if (said.purpose, said.room) != (purpose, channel.room):
            raise _unproven("is for another room or another call")
        if (said.relay, said.handshake) != (channel.relay, channel.handshake):
            raise _unproven("is for another relay or another connection")
        check_clock(_seconds(said.at), now, "your machine and your teammate's")
        self._spend(said.nonce, now)
        device = fingerprint(certificate.device_key)
        return Teammate(team=certificate.team, name=certificate.name, device=device)

    def _spend(self, nonce: bytes, now: float) -> None:
        while self._nonces and next(iter(self._nonces.values())) < now:
            del self._nonces[next(iter(self._nonces))]
        if nonce in self._nonces:
            raise _unproven("has been used")
        self._nonces[nonce] = now + 2 * SKEW_SECONDS


def _seconds(signed: Timestamp) -> int:
    """A signer can put any numbers in a timestamp. An invalid one counts as long ago."""
    try:
        return signed.ToSeconds()
    except ValueError:
        return 0


def _unproven(problem: str) -> Unauthenticated:
    return Unauthenticated(f"The proof of membership {problem}.", reason="bad_proof")
