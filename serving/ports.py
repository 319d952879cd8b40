"""Ports for what need not be found at a known one."""

import random
import socket
from contextlib import suppress

from mmsign.formats.errors import Unavailable

PORTS = range(20_000, 32_768)
"""Above Ray's own, and below those that most systems hand to any socket, which could take one before it is used."""
TRIES = 100


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM) -> int:
    """On loopback."""
    for port in random.SystemRandom().sample(PORTS, TRIES):
        with suppress(OSError), socket.socket(type=kind) as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise Unavailable("port_in_use", f"no port from {PORTS[0]} to {PORTS[-1]} can be opened on loopback")
