import socket

import pytest
from support import refused

from mmsign.serving import ports


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_free_port_is_never_one_that_is_taken(kind, monkeypatch):
    with socket.socket(type=kind) as taken:
        taken.bind(("127.0.0.1", port := ports.free_port(kind)))
        assert port in ports.PORTS
        monkeypatch.setattr(ports, "PORTS", [port] * ports.TRIES)
        with refused("port_in_use"):
            ports.free_port(kind)
