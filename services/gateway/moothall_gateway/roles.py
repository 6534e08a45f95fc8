"""Who may call what on a gateway. The only token is a pass, and its kind is its role."""

from moothall.checkpoint.tokens import Tokens
from moothall.passes import AGENT_ROLE, IMPORTER_ROLE, Pass
from moothall.transport.operations import Operations
from moothall.v1 import gateway_pb2
from moothall.v1.token_pb2 import Claims

AUDIENCE = "gateway"
GATEWAY = Operations(gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"])

ROLES = {
    AGENT_ROLE: {"task.cancel", "task.get", "task.list", "task.send", "task.watch"},
    IMPORTER_ROLE: {"import.describe", "import.offer"},
}


class PassTokens(Tokens):
    """Opens passes, and no token of the gateway's own."""

    def open(self, token: str, key: bytes = b"", handshake: bytes = b"") -> Claims:
        held = Pass.read(token, self._clock.now())
        return Claims(
            token_id=held.handle, subject=held.handle, role=held.role, expires_at=held.expires_at
        )
