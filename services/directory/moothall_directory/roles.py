"""Who may call what. Anything that is not listed is refused."""

from moothall.checkpoint.caller import ANONYMOUS

AUDIENCE = "directory"
MEMBER = "member"
ADMIN = "admin"

_ENTERING = {"accounts.connect", "accounts.register"}
_OWN = _ENTERING | {"accounts.disconnect", "accounts.set_credentials"}

ROLES = {
    ANONYMOUS: _ENTERING,
    MEMBER: _OWN,
    ADMIN: _OWN | {"accounts.invite", "accounts.set_disabled"},
}
