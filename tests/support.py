"""Signatures, captures and servers that many tests need."""

import os
import re
import select
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import numpy as np
import psutil
import pytest

from mmsign.formats import Capture, MmsignError, PenTrace
from mmsign.formats.signature import signature_bytes
from mmsign.formats.stores.archive import Archive
from mmsign.formats.stores.dataset import LABELS
from mmsign.formats.stores.feature_store import FeatureStore
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.operators import Recipe, derive
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated, generated_set
from mmsign.operators.simulation.tablet import Tablet
from mmsign.pipelines import features
from mmsign.pipelines.front_end import catalog_blocks
from mmsign.pipelines.outcome import Outcome
from mmsign.serving.ports import free_port

SMALL = short_chirps(64)
QUIET = Scene(noise_db=-15, crowd=0)
RAISE_LOOPBACK = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH14x", b"lo", 0x41))
os.execvp(sys.argv[1], sys.argv[1:])
"""
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
CALL = re.compile(r'^(\d+) +(\w+)\((\d+),(?:.*?sin6?_port=htons\((\d+)\).*?"([^"]+)")?', re.MULTILINE)
MMSIGN = [sys.executable, "-m", "mmsign.cli"]


@cache
def pen(number, signer=0, label="genuine"):
    return Generated(11, signer, label, number).trace(Tablet(inertial=False))


@cache
def radar(number, signer=0, label="genuine"):
    capture = simulate(pen(number, signer, label), SMALL, QUIET, [number, signer, LABELS.index(label)]).capture
    return Capture.from_words(SMALL, words(capture))


def words(capture):
    return np.concatenate(list(capture.blocks(16)))


def disguised(trace, noise=0.003):
    """Rescaled, shifted and lightly noised."""
    random, size = np.random.default_rng(0), np.nanmax(trace.channels["x"]) - np.nanmin(trace.channels["x"])
    moved = {axis: 1.7 * (trace.channels[axis] + random.normal(0, noise * size, len(trace.t))) + 500 for axis in "xy"}
    return PenTrace(trace.t + 12, trace.channels | moved)


def upload(recording):
    return {"file": ("signature.mmsig", signature_bytes(derive(recording)[0]))}


@cache
def pen_signers(count, genuine=8, skilled=4, seed=12):
    signatures = generated_set(count, genuine, skilled, 0, seed)
    return group_by_signer(
        (one.labels(n), derive(one.trace(Tablet(inertial=False)))[1]) for n, one in enumerate(signatures)
    )


def extracted(archive_place, features_place, planned=None):
    """The jobs of `features`, without Ray. `planned` is a catalog from earlier."""
    archive, outcome = Archive(archive_place), Outcome()
    work = features.WritePart(FeatureStore(features_place, create=True), Recipe(), "cpu")
    waiting = {item.record.id: item for item in planned or archive.catalog()[0]}
    for block in catalog_blocks(archive, list(waiting.values())):
        for row in work(features.as_job(block)).to_pylist():
            features.count_report(row, waiting, outcome)
    return outcome


@contextmanager
def refused(code, match=None):
    with pytest.raises(MmsignError, match=match) as caught:
        yield
    assert caught.value.code == code, caught.value


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def plain_server(store):
    """The service's app on a loopback port, without Ray."""
    from mmsign.serving.http.app import build_api
    from mmsign.serving.http.proxy_limits import ProxyLimits
    from mmsign.serving.service.service import VerificationService

    return served(ProxyLimits(build_api(VerificationService(store))))


@contextmanager
def served(app):
    import uvicorn

    server = uvicorn.Server(uvicorn.Config(app, port=free_port(), log_level="error"))
    (thread := threading.Thread(target=server.run)).start()
    try:
        until(lambda: server.started)
        yield f"http://127.0.0.1:{server.config.port}"
    finally:
        server.should_exit = True
        thread.join()


def stalled(url, method, path, key="", length=100_000):
    """A request whose body never comes."""
    connection = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30)
    head = f"{method} {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {key}\r\nContent-Length: {length}\r\n"
    connection.sendall(f"{head}Content-Type: multipart/form-data; boundary=b\r\n\r\n".encode())
    return connection


def status_on(connection):
    return int(connection.recv(12).split()[1])


@contextmanager
def crowd(url, key, uploads=0, streams=0):
    """Holds stalled uploads and idle streams open on one key. Gives the statuses of those that were refused."""
    from websockets.exceptions import InvalidStatus
    from websockets.sync.client import connect

    from mmsign.serving.client import Client

    with ExitStack() as stack, Client(url, key) as client:
        client.enrol("idle", pen(0))
        statuses, options = set(), {"additional_headers": client.headers, "proxy": None}
        for _ in range(streams):
            try:
                stack.enter_context(connect(f"ws{url.removeprefix('http')}/v1/signers/idle/stream", **options))
            except InvalidStatus as error:
                statuses.add(error.response.status_code)
        held = [stack.enter_context(stalled(url, "POST", "/v1/signers/idle/verify", key)) for _ in range(uploads)]
        yield statuses | set(map(status_on, select.select(held, [], [], 5)[0] if held else ()))


def in_own_network(command):
    """The command, in a network namespace that has only loopback."""
    prefix = ["unshare", "--net", "--map-root-user"]
    for usable in (prefix[:2], prefix) if shutil.which("unshare") else ():
        if subprocess.run([*usable, "true"], capture_output=True).returncode == 0:
            return [*usable, sys.executable, "-c", RAISE_LOOPBACK, *map(str, command)]
    pytest.skip("network namespaces are not available")


def traced(command, folder):
    """The command's result, the addresses beyond 127.0.0.1 that it tried or listened on, and its count of listeners."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GLOO_", "NCCL_"))}
    environment |= {"TEST_RUN": (mark := uuid.uuid4().hex)}
    strace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-s",
        "0",
        "-e",
        "trace=connect,sendto,sendmmsg,bind,listen",
        "-e",
        "signal=none",
    ]
    result = subprocess.run(
        in_own_network([*strace, "-o", "trace", *command]),
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    strays, bound, listeners = set(), {}, 0
    for process, call, descriptor, port, address in CALL.findall((folder / "trace").read_text()):
        if call == "bind":
            bound[process, descriptor] = address
        elif call == "listen" and (address := bound.get((process, descriptor))):
            listeners += 1
            strays |= {address} - LOOPBACK
        elif address and (address not in LOOPBACK or port == "53"):
            strays.add(f"{address}:{port}")
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            assert process.environ().get("TEST_RUN") != mark, f"{process.cmdline()} was left behind"
    return result, strays, listeners
