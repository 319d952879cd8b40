"""Features, training and serving on a cluster of several nodes, each losing one. Run it in a network namespace."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

folder = Path(sys.argv[1])
assert [name for _, name in socket.if_nameindex()] == ["lo"], "a cluster's head must not be able to reach a network"
(folder / "ray_bootstrap_config.yaml").write_text("{}")
os.environ |= {
    "HOME": str(folder),
    "MMSIGN_HOME": str(folder / "home"),
    "MMSIGN_DATABASE_URL": sys.argv[2],
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": os.urandom(16).hex(),
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_failure_threshold": "4",
    "GLOO_SOCKET_IFNAME": "lo",
}
sys.path.insert(0, str(Path(__file__).parents[2]))

import httpx
import psutil
import pyarrow.parquet as pq
from ray.cluster_utils import Cluster
from support import MMSIGN, QUIET, SMALL, pen, until

from mmsign.models.model import load_model
from mmsign.operators.simulation.signers import generated_set
from mmsign.pipelines import (
    ingest,
    simulate,
)
from mmsign.serving.client import Client
from mmsign.serving.service import access
from mmsign.serving.store.store import Store

ingest.SHARD_FILES = 2
simulate.simulate_files(
    simulate.motions(generated_set(9, 6, 4, 0, 1)), folder / "raw", simulate.Recorder(profile=SMALL, scene=QUIET)
)
ingest.ingest(folder / "raw", folder / "archive")
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False})
nodes = [cluster.add_node(num_cpus=1) for _ in range(2)]


def start(*arguments):
    return subprocess.Popen([*MMSIGN, *map(str, arguments), "--address", cluster.address], cwd=folder)


def replace_a_node():
    """A lost machine takes its workers with it."""
    workers = psutil.Process((lost := nodes.pop(0)).all_processes["raylet"][0].process.pid).children(recursive=True)
    cluster.remove_node(lost, allow_graceful=False)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    nodes.append(cluster.add_node(num_cpus=1))


try:
    command = start("features", "archive", "features")
    until(lambda: list(folder.glob("features/*.parquet")), 200)
    assert len(list(folder.glob("features/*.parquet"))) < 40
    replace_a_node()
    assert command.wait() == 0
    names = pq.read_table(folder / "features")["name"].to_pylist()
    assert len(names) == len(set(names)) == 90
    print("features outlived a node", flush=True)

    command = start("train", "features", "model", "--method", "maml", "--steps", 240, "--tasks", 1, "--workers", 3)
    until(lambda: list(folder.glob("run-*/checkpoint_*")), 200)
    replace_a_node()
    assert command.wait() == 0
    assert [point["step"] for point in load_model(folder / "model").training["curve"]] == list(range(0, 241, 30))
    print("training outlived a node", flush=True)

    # Only this process can import the user's module, so it has to be sent to the nodes.
    shutil.copy(Path(__file__).parents[2] / "own_work.py", folder / "their_work.py")
    assert start("features", "archive", "features", "--operator", "their_work:EchoPower").wait() == 0
    assert pq.read_table(folder / "features")["echo_power"].null_count == 0
    own_method = ("--method", "their_work:OutlineVerifier")
    assert start("simulate", "generated", "pens", "--features", "--sensor", "pen").wait() == 0
    assert start("train", "pens", "own", "--steps", 16, "--workers", 2, *own_method).wait() == 0
    print("a user's own operator and method reached the nodes", flush=True)

    command = start("serve", "--replicas", 2, *own_method)
    client = Client(
        "http://127.0.0.1:8000", access.create_key(Store(), access.local_caller("bank"), "admin"), pauses_s=[1] * 200
    )

    def is_up():
        try:
            return httpx.get(f"{client.url}/healthz").is_success
        except httpx.TransportError:
            return time.sleep(1)

    until(is_up, 200)
    client.enrol("A", *map(pen, range(5)))
    assert start("serve", "--port", 8001).wait() == 2, "a second service would be left with the first one's proxy"
    replace_a_node()
    assert [client.verify("A", pen(number, signer)).accepted for number in (6, 7) for signer in (0, 1)] == [
        True,
        False,
    ] * 2
    print("serving outlived a node", flush=True)
    subprocess.run([*MMSIGN, "models", "publish", "own", "--tenant", "bank", *own_method], cwd=folder, check=True)
    assert client.verify("A", pen(8)).model_version.startswith("outline")
    command.terminate()
    command.wait()
    until(lambda: not is_up())
finally:
    command.terminate()
    command.wait()
    cluster.shutdown()
