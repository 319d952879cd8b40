"""Starts a private Ray on loopback, or joins a cluster. Ray reads its settings on import, so it is imported late."""

import atexit
import logging
import os
import secrets
import shutil
import site
import sys
import sysconfig
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

from mmsign.formats.errors import Unavailable
from mmsign.operators import plugins
from mmsign.operators.device import resolve_device
from mmsign.pipelines.runtime.ray_internals import keep_node_on_loopback, print_notices_to_stderr
from mmsign.pipelines.runtime.scratch import scratch_folder

PACKAGES = ("formats", "operators", "models", "pipelines", "serving")
OWN_CLUSTER = "MMSIGN_OWN_CLUSTER"
"""Set in every process of a Ray that mmsign started, where nothing may listen beyond loopback. It holds the
folder of that Ray's logs."""
SPARE_CPUS = 2
"""Ray's CPUs are only tickets. With none to spare, actors would starve the tasks that feed them."""
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # It prints a stack trace on an orderly SIGTERM.
}
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def cores() -> int:
    """Those that this process may use, a container's quota included."""
    from joblib import cpu_count

    return cpu_count()


def is_own_cluster() -> bool:
    return OWN_CLUSTER in os.environ


def own_logs() -> str | None:
    """Where the private Ray's workers and replicas log, until it ends."""
    return os.environ.get(OWN_CLUSTER)


def resolved(address: str | None) -> str:
    return address or os.environ.get("RAY_ADDRESS") or "local"


def is_local(address: str | None) -> bool:
    """Whether mmsign starts a Ray of its own."""
    return resolved(address) == "local"


def is_ray_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def ray_running(address: str | None = None, environment: dict[str, str] | None = None) -> Iterator[None]:
    """Within this, Ray runs: the one that runs already, the cluster at `address` or RAY_ADDRESS, or a private one.

    A private Ray listens only on loopback, and asks nothing of the network. `environment` reaches every process of a
    private Ray, and this job's workers on a cluster.
    """
    address = resolved(address)
    if is_ray_running():
        yield
        return
    with ExitStack() as stack:
        # Ray's sockets have little room for their paths.
        scratch = stack.enter_context(scratch_folder(_short_temp()))
        os.environ.update(QUIET)
        if address == "local":
            stack.enter_context(_own_ray(scratch, environment or {}))
        else:
            stack.enter_context(_joined_ray(address, scratch, environment or {}))
        yield


def keep_ray_running() -> None:
    """Until this process ends, for a lazy Dataset that outlives the call that made it. Ray would start an open one."""
    stack = ExitStack()
    stack.enter_context(ray_running())
    atexit.register(stack.close)
    if is_own_cluster():
        quiet_ray_data()


def quiet_ray_data() -> None:
    """Its own bars and logs would bury a command's."""
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # read_parquet sets this limit itself, and then warns of it.
    warnings.filterwarnings("ignore", "The maximum number of concurrent tasks for 'ListFiles'")


def arrow_location(location: str | Path) -> tuple[Any, str]:
    """A folder or URL as the file system and path that Ray takes."""
    from pyarrow import fs

    return fs.FileSystem.from_uri(str(location) if "://" in str(location) else Path(location).absolute())


def _init(**settings: Any) -> None:
    """Ray's core logs harmless errors straight to the terminal, and announces there that it was told not to."""
    import ray

    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    print_notices_to_stderr()
    terminal = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **settings)
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _short_temp() -> str:
    return tempfile.gettempdir() if len(tempfile.gettempdir()) < 24 else "/tmp"


@contextmanager
def _own_ray(scratch: Path, environment: dict[str, str]) -> Iterator[None]:
    logs = str(scratch / "r" / "session_latest" / "logs")
    os.environ.update(LOOPBACK | environment | {OWN_CLUSTER: logs, "RAY_AUTH_MODE": "token"})
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    # A head asks the clouds' metadata addresses what it runs on, unless its home has this file.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("RAY_DATA_PARQUET_FOOTER_NUM_ACTORS", "1")
    own_code = {str(path.parent) for path in plugins.packages_in_use()} - {sysconfig.get_path("purelib")}
    if search_path := [*filter(None, [os.environ.get("PYTHONPATH")]), *sorted(own_code)]:
        os.environ["PYTHONPATH"] = os.pathsep.join(search_path)
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    for name, place in (
        ("XDG_CACHE_HOME", ".cache"),
        ("CUPY_CACHE_DIR", ".cupy/kernel_cache"),
        ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        ("AWS_CONFIG_FILE", ".aws/config"),
    ):
        os.environ.setdefault(name, os.path.expanduser(f"~/{place}"))
    import ray

    keep_node_on_loopback()
    home = os.path.expanduser("~")
    try:
        os.environ["HOME"] = str(scratch)
        try:
            _init(
                address="local",
                num_cpus=cores() + SPARE_CPUS,
                include_dashboard=False,
                object_store_memory=min(psutil.virtual_memory().total // 8, 4 << 30),
                _temp_dir=str(scratch / "r"),  # Ray opens this folder to everyone, but the one around it stays shut.
            )
        finally:
            os.environ["HOME"] = home
        yield
    finally:
        ray.shutdown()
        del os.environ[OWN_CLUSTER]


@contextmanager
def _joined_ray(address: str, scratch: Path, environment: dict[str, str]) -> Iterator[None]:
    if address.startswith(("127.", "localhost")):
        os.environ.update(LOOPBACK)
    for package in PACKAGES:
        source = import_module(f"mmsign.{package}").__path__[0]
        shutil.copytree(source, scratch / "mmsign" / package, ignore=shutil.ignore_patterns("__pycache__"))
    modules = [str(path) for path in (scratch / "mmsign", *plugins.packages_in_use())]
    import ray

    try:
        _init(
            address=address,
            runtime_env={"py_modules": modules, "env_vars": environment},
        )
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise Unavailable("no_cluster", f"the Ray cluster at {address} cannot be joined: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def use_gpus(device: str, why_not: Callable[[], str]) -> bool:
    """Whether a job's workers get GPUs, once Ray runs. `why_not` tries the job's library on one.

    On a cluster, `cuda` waits for the autoscaler to bring a GPU, and `auto` takes one only if it is there and works.
    """
    if device == "cpu" or is_own_cluster():
        return resolve_device(device, why_not) == "cuda"
    import ray

    if not ray.cluster_resources().get("GPU"):
        if device == "cuda":
            logging.getLogger(__name__).warning("the cluster has no GPU; waiting for its autoscaler to bring one")
        return device == "cuda"
    reason = ray.get(ray.remote(num_cpus=0, num_gpus=0.01, max_calls=1)(lambda: why_not()).remote())
    return resolve_device(device, lambda: reason) == "cuda"
