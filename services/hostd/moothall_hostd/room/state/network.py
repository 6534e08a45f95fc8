"""The network names that the host has allowed for threads. The project's outlive the room."""

from dataclasses import dataclass, field

from moothall.v1.network_pb2 import NetworkAllowed, NetworkRevoked
from moothall.v1.thread_pb2 import ThreadClosed


@dataclass
class ThreadNames:
    """What each thread's commands may connect to without a card."""

    allowed: set[tuple[str, str]] = field(default_factory=set)
    """Pairs of a thread and a name, such as "example.org:443"."""

    def apply(self, body: object) -> None:
        match body:
            case NetworkAllowed(project=False):
                self.allowed.add((body.thread_id, body.name))
            case NetworkRevoked():
                self.allowed = {each for each in self.allowed if each[1] != body.name}
            case ThreadClosed():
                self.allowed = {each for each in self.allowed if each[0] != body.thread_id}
