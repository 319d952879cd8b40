"""The API as a Ray Serve application. `application` is also what a RayService names.

A new replica imports this at full priority, so what is slow to import comes later.
"""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import ray
from ray import serve
from starlette.types import ASGIApp

from mmsign.formats.errors import InputError
from mmsign.pipelines.runtime.cluster import is_own_cluster
from mmsign.pipelines.runtime.ray_internals import keep_replica_on_loopback, receive_in_replica
from mmsign.serving.http.carried_bodies import carried_receive

if TYPE_CHECKING:
    from mmsign.serving.store.store import Store

SERVING_NODES = "serving"
"""The Ray resource that marks the nodes set aside for replicas, where a cluster has any."""
LOADING_NICENESS = 15
GC_THRESHOLD = 10_000
"""Above the objects that a request has alive at once, so that collections come only for real cycles."""


@serve.ingress()
class Replica:
    def __init__(self) -> None:
        if is_own_cluster():
            keep_replica_on_loopback()
        receive_in_replica(carried_receive)
        with ThreadPoolExecutor(1) as pool:
            self._app, store = pool.submit(_load_at_low_priority).result()
        from mmsign.serving.service.retention import keep_expiring

        threading.Thread(target=keep_expiring, args=[store], daemon=True).start()
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)

    def __serve_build_asgi_app__(self) -> ASGIApp:
        return self._app


def _load_at_low_priority() -> tuple[ASGIApp, "Store"]:
    """A replica starts when the others have most to do, so its seconds of imports and warm-up give way to them."""
    if sys.platform == "linux":  # Elsewhere this would hold for the whole process, and for good.
        os.nice(LOADING_NICENESS)
    from mmsign.serving.http.app import build_api
    from mmsign.serving.server import SQLITE_ON_CLUSTER
    from mmsign.serving.service.service import VerificationService
    from mmsign.serving.service.warm_up import warm_up
    from mmsign.serving.store.store import StoreConfig

    is_spread = not is_own_cluster() and sum(node["Alive"] for node in ray.nodes()) > 1
    if is_spread and StoreConfig.from_environment().is_sqlite:
        raise InputError("needs_postgres", SQLITE_ON_CLUSTER)
    service = VerificationService()
    warm_up()
    return build_api(service), service.store


def application(arguments: dict[str, Any]) -> serve.Application:
    from mmsign.serving.http.proxy_limits import MOST_KEYLESS, MOST_REQUESTS, MOST_STREAMS

    fewest = int(arguments.get("replicas", 1))
    return serve.deployment(
        Replica,
        name="mmsign",
        # The proxy shares out the places. A lower limit here would be first come, first served.
        max_ongoing_requests=MOST_REQUESTS + MOST_KEYLESS + MOST_STREAMS,
        autoscaling_config={
            "min_replicas": fewest,
            "max_replicas": max(int(arguments.get("max_replicas", os.cpu_count() or 1)), fewest),
            "target_ongoing_requests": 4,
        },
        health_check_period_s=5,
        graceful_shutdown_wait_loop_s=0.2,
        ray_actor_options={"num_cpus": 1, "resources": {SERVING_NODES: 0.01} if arguments.get("pinned") else {}},
        # An access log would hold signers' names.
        logging_config={"enable_access_log": False, "log_level": "WARNING"},
    ).bind()
