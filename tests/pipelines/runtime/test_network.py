"""What the product's own Ray does on the network, recorded where no attempt can get out."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from support import MMSIGN, extracted, in_own_network, traced, until

from mmsign.pipelines.ingest import ingest

pytestmark = pytest.mark.xdist_group("network")


def test_the_check_can_fail(tmp_path):
    script = "import socket; socket.socket().connect_ex(('127.0.0.2', 9)); socket.create_server(('127.0.0.3', 0))"
    assert traced([sys.executable, "-c", script], tmp_path)[1] == {"127.0.0.2:9", "127.0.0.3"}


def test_the_whole_demo_stays_on_loopback_and_leaves_no_process(tmp_path):
    result, strays, listeners = traced([*MMSIGN, "demo", "--signers", "6", "--steps", "4"], tmp_path)
    assert result.returncode == 0, result.stderr
    assert not strays and listeners > 10
    assert re.search(r"Meta-trained (meta-\w+) .* judged by \1:", result.stdout, re.DOTALL)
    assert len(re.findall(r"signer \d .* replay", result.stdout)) == 2
    assert (tmp_path / "mmsign-demo/maps.png").exists() and (tmp_path / "mmsign-demo/report.html").exists()


def test_a_dataset_that_starts_ray_by_itself_keeps_it_on_loopback(dataset, tmp_path):
    ingest(dataset, tmp_path / "archive")
    extracted(tmp_path / "archive", tmp_path / "features")
    script = (
        "import ray.data; from mmsign.pipelines import read_features; print(len(read_features('features').take_all()))"
    )
    result, strays, listeners = traced([sys.executable, "-c", script], tmp_path)
    assert result.stdout == "8\n" and not strays and listeners, result.stderr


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
