"""The API as a Ray Serve application. `application` is also what a RayService names."""

import asyncio
import gc
import os
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.serve._private import replica

from mmsign.formats.errors import InputError
from mmsign.models.model import Model
from mmsign.pipelines.runtime.cluster import is_own_cluster
from mmsign.serving.http.app import build_api
from mmsign.serving.http.proxy_limits import MOST_KEYLESS, MOST_REQUESTS, MOST_STREAMS
from mmsign.serving.server import SQLITE_ON_CLUSTER
from mmsign.serving.service.service import VerificationService
from mmsign.serving.service.templates import MODELS_HELD
from mmsign.serving.service.tenants import published_model
from mmsign.serving.service.warm_up import warm_up
from mmsign.serving.store.store import Store, StoreConfig

SERVING_NODES = "serving"
"""The Ray resource that marks the nodes set aside for replicas, where a cluster has any."""


@serve.ingress()
class Verifier:
    async def __init__(self) -> None:  # type: ignore[misc]
        if is_own_cluster():
            # Serve gives every replica a gRPC port on all interfaces, and has no setting for it.
            listen = replica.add_port_to_grpc_server
            replica.add_port_to_grpc_server = lambda server, address: listen(server, "127.0.0.1:0")
        elif StoreConfig.from_environment().is_sqlite and sum(node["Alive"] for node in ray.nodes()) > 1:
            raise InputError("needs_postgres", SQLITE_ON_CLUSTER)
        self._store, loop = Store(), asyncio.get_running_loop()
        self._service = VerificationService(
            self._store, lambda name: asyncio.run_coroutine_threadsafe(self._model(name), loop).result()
        )
        warm_up()
        gc.freeze()

    def __serve_build_asgi_app__(self) -> FastAPI:
        return build_api(self._service)

    @serve.multiplexed(max_num_models_per_replica=MODELS_HELD)
    async def _model(self, publication: str) -> Model:
        """A publication is one version of one tenant's model, and never changes."""
        return await asyncio.to_thread(published_model, self._store, publication)


def application(arguments: dict[str, Any]) -> serve.Application:
    fewest = int(arguments.get("replicas", 1))
    return serve.deployment(
        Verifier,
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
