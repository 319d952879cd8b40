"""Every use of Ray's private names. Each does what Ray has no setting for, mostly to stay on loopback.

A new release of Ray may move any of them. `PRIVATE_NAMES` is what its test then names.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

PRIVATE_NAMES = {
    "cluster switch": ("ray._private.ray_constants", "ENABLE_RAY_CLUSTER"),
    "notice printer": ("ray._private.worker", "print_to_stdstream"),
    "replica port": ("ray.serve._private.replica", "add_port_to_grpc_server"),
    "replica receive": ("ray.serve._private.replica", "ASGIReceiveProxy"),
    "serve disconnect": ("ray.serve.context", "_disconnect"),
    "torch backend": ("ray.train.torch.config", "_TorchBackend"),
    "torch environment": ("ray.train.torch.config", "_set_torch_distributed_env_vars"),
    "torch process group": ("ray.train.torch.config", "_setup_torch_process_group"),
}


def private(purpose: str) -> Any:
    module, name = PRIVATE_NAMES[purpose]
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise RuntimeError(f"this Ray has no {module}.{name}, which mmsign needs as its {purpose}") from error


def _replace(purpose: str, value: Any) -> None:
    private(purpose)  # Setting a name that Ray no longer reads would pass in silence.
    module, name = PRIVATE_NAMES[purpose]
    setattr(import_module(module), name, value)


def keep_node_on_loopback() -> None:
    """Ray reads the variable for this on import, which a user's program may have done already."""
    _replace("cluster switch", False)


@cache
def print_notices_to_stderr() -> None:
    """Ray tells of a lost worker or node on standard output, at any moment, even with `log_to_driver` off."""
    show = private("notice printer")

    def shown(data: dict[str, Any], ignore_prefix: bool) -> None:
        show(data | {"is_err": True} if data["pid"] == "raylet" else data, ignore_prefix)

    _replace("notice printer", shown)


def keep_replica_on_loopback() -> None:
    """Serve gives every replica a gRPC port on all interfaces. Call this in the replica's constructor."""
    listen = private("replica port")
    _replace("replica port", lambda server, _address: listen(server, "127.0.0.1:0"))


def receive_in_replica(own: Callable[[Any], Any]) -> None:
    """Where `own` gives a `receive` for a request's scope, the replica makes no calls to the proxy for its body."""
    from_proxy = private("replica receive")
    _replace("replica receive", lambda scope, *rest: own(scope) or from_proxy(scope, *rest))


def forget_earlier_serve() -> None:
    """Serve knows its cached controller by the job's id, which is the same on every new cluster."""
    private("serve disconnect")()


def file_rendezvous(folder: str) -> Any:
    """A TorchConfig whose workers meet in a file. Torch's own meeting point listens on every interface."""
    import ray
    from ray.train.torch import TorchConfig

    class FileBackend(private("torch backend")):  # type: ignore[misc]
        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            options = {
                "backend": "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo",
                "world_size": len(worker_group),
                # Workers that restart after a failure must not find the old meeting.
                "init_method": f"file://{folder}/{uuid.uuid4().hex}",
            }
            worker_group.execute(private("torch environment"))
            join, ranks = private("torch process group"), range(len(worker_group))
            ray.get([worker_group.execute_single_async(rank, join, world_rank=rank, **options) for rank in ranks])

    @dataclass
    class FileRendezvous(TorchConfig):
        @property
        def backend_cls(self) -> type:
            return FileBackend

    return FileRendezvous()
