"""Who may call what on a relay."""

from moothall.checkpoint.caller import ANONYMOUS

AUDIENCE = "relay"
HOST = "host"
NODE = "node"

ROLES = {
    ANONYMOUS: {"relay.describe", "relay.host", "relay.join"},
    HOST: {"relay.host"},
    NODE: {"relay.forward"},
}
ROLES_WITH_HOST_TOKENS = ROLES | {ANONYMOUS: ROLES[ANONYMOUS] - {"relay.host"}}
