"""Ports for a server that must be told its port before it starts."""

import socket
from contextlib import suppress
from itertools import islice
from random import SystemRandom

# The kernel hands out higher ones to any socket, so one of those may be taken before it is used.
_BELOW_EPHEMERAL = range(12_000, 30_000)


def free_ports(count):
    return list(islice(filter(_is_free, SystemRandom().sample(_BELOW_EPHEMERAL, 1000)), count))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False
