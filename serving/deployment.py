"""The API as a Ray Serve application. `application` is also what a RayService names."""

import gc
import os
import threading
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve

from mmsign.formats.errors import InputError
from mmsign.pipelines.runtime.cluster import is_own_cluster
from mmsign.pipelines.runtime.ray_internals import keep_replica_on_loopback
from mmsign.serving.http.app import build_api
from mmsign.serving.http.proxy_limits import MOST_KEYLESS, MOST_REQUESTS, MOST_STREAMS
from mmsign.serving.server import SQLITE_ON_CLUSTER
from mmsign.serving.service.retention import keep_expiring
from mmsign.serving.service.service import VerificationService
from mmsign.serving.service.warm_up import warm_up
from mmsign.serving.store.store import StoreConfig

SERVING_NODES = "serving"
"""The Ray resource that marks the nodes set aside for replicas, where a cluster has any."""


@serve.ingress()
class Replica:
    def __init__(self) -> None:
        if is_own_cluster():
            keep_replica_on_loopback()
        elif StoreConfig.from_environment().is_sqlite and sum(node["Alive"] for node in ray.nodes()) > 1:
            raise InputError("needs_postgres", SQLITE_ON_CLUSTER)
        self._service = VerificationService()
        threading.Thread(target=keep_expiring, args=[self._service.store], daemon=True).start()
        warm_up()
        gc.freeze()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(self._service)


def application(arguments: dict[str, Any]) -> serve.Application:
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
