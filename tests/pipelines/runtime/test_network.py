"""What the product's own Ray does on the network, recorded where no attempt can get out."""

import os
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import MMSIGN, in_own_network, until

pytestmark = pytest.mark.xdist_group("network")
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
CALL = re.compile(r'^(\d+) +(\w+)\((\d+),(?:.*?sin6?_port=htons\((\d+)\).*?"([^"]+)")?', re.MULTILINE)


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
    for process, call, socket, port, address in CALL.findall((folder / "trace").read_text()):
        if call == "bind":
            bound[process, socket] = address
        elif call == "listen" and (address := bound.get((process, socket))):
            listeners += 1
            strays |= {address} - LOOPBACK
        elif address and (address not in LOOPBACK or port == "53"):
            strays.add(f"{address}:{port}")
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            assert process.environ().get("TEST_RUN") != mark, f"{process.cmdline()} was left behind"
    return result, strays, listeners


def test_the_check_can_fail(tmp_path):
    script = "import socket; socket.socket().connect_ex(('127.0.0.2', 9)); socket.create_server(('127.0.0.3', 0))"
    assert traced([sys.executable, "-c", script], tmp_path)[1] == {"127.0.0.2:9", "127.0.0.3"}


def test_the_whole_demo_stays_on_loopback_and_leaves_no_process(tmp_path):
    result, strays, listeners = traced([*MMSIGN, "demo", "--signers", "6", "--steps", "4"], tmp_path)
    assert result.returncode == 0, result.stderr
    assert not strays and listeners > 10
    assert re.search(r"default +genuine +accepted", result.stdout)
    assert re.search(r"default +skilled forgery +rejected", result.stdout)
    assert (tmp_path / "mmsign-demo/maps.png").exists() and (tmp_path / "mmsign-demo/report.html").exists()


def test_a_killed_run_leaves_no_process_and_no_folder(tmp_path):
    script = """
import time
from mmsign.pipelines.runtime.cluster import ray_running
with ray_running():
    import ray
    print(ray.get(ray.remote(lambda: __import__("os").environ["HOME"]).remote()), flush=True)
    time.sleep(300)
"""
    with subprocess.Popen(in_own_network([sys.executable, "-c", script]), stdout=subprocess.PIPE, text=True) as run:
        scratch = Path(run.stdout.readline().strip())
        started, mode = psutil.Process(run.pid).children(recursive=True), scratch.stat().st_mode
        run.kill()
    assert len(started) > 4 and not mode & 0o077

    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(is_gone, started)) and not scratch.exists(), 20)


@pytest.mark.skipif(not os.environ.get("MULTI_NODE"), reason="it takes minutes; `make test-cluster` runs it")
def test_a_cluster_outlives_the_loss_of_nodes(tmp_path, postgres):
    script = Path(__file__).with_name("multi_node.py")
    result = subprocess.run(
        in_own_network([sys.executable, script, tmp_path, postgres("postgres")]),
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout + result.stderr[-5000:]
    assert result.stdout.count("outlived") == 3
