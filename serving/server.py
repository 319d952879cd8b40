"""Runs the service on Ray Serve."""

import ipaddress
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.pipelines.cluster import cores, is_own_cluster, ray_running
from mmsign.serving.store import Place, Store

SERVE_ENVIRONMENT = {
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "mmsign.serving.front.middlewares",
    # The handlers hand their own work to threads, so Serve's extra hops between loops only add delay.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    "RAY_SERVE_LOG_TO_STDERR": "0",
}
REQUEST_TIMEOUT_S = 600


@dataclass(frozen=True)
class Listening:
    host: str = "127.0.0.1"
    port: int = 8000
    certificate: Path | None = None
    private_key: Path | None = None
    behind_proxy: bool = False
    """Something else in front provides TLS."""

    @property
    def url(self) -> str:
        return f"http{'s' * bool(self.certificate)}://{self.host}:{self.port}"

    def check(self) -> None:
        if bool(self.certificate) != bool(self.private_key):
            raise InputError("bad_setting", "TLS needs both --certificate and --private-key")
        if not (is_loopback(self.host) or self.certificate or self.behind_proxy):
            message = (
                "beyond loopback, keys and signatures need TLS: give --certificate and --private-key, or --behind-proxy"
            )
            raise InputError("needs_tls", message)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def serve_environment(place: Place) -> dict[str, str]:
    limits = {
        name: os.environ[name] for name in ("MMSIGN_MAX_UPLOAD_MB", "MMSIGN_REQUESTS_PER_S") if name in os.environ
    }
    return SERVE_ENVIRONMENT | limits | {"MMSIGN_HOME": str(place.home), "MMSIGN_DATABASE_URL": place.database_url}


@contextmanager
def serving(
    listening: Listening,
    place: Place,
    replicas: int = 1,
    max_replicas: int | None = None,
    address: str | None = None,
) -> Iterator[None]:
    listening.check()
    Store(place)
    if not (address or os.environ.get("RAY_ADDRESS")):
        try:
            socket.create_server((listening.host, listening.port)).close()
        except OSError as error:
            raise InputError(
                "port_in_use", f"{listening.url} cannot be used ({error.strerror}); choose a --port"
            ) from None
    with ray_running(address, serve_environment(place)):
        import ray
        from ray import serve

        from mmsign.serving.deployment import SERVING_NODES, application

        if is_own_cluster() and replicas > ray.cluster_resources()["CPU"]:
            raise InputError("bad_setting", f"this machine has room for {ray.cluster_resources()['CPU']:.0f} replicas")
        options = {"host": listening.host, "port": listening.port, "request_timeout_s": REQUEST_TIMEOUT_S}
        if listening.certificate and listening.private_key:
            options |= {"ssl_certfile": str(listening.certificate.resolve(strict=True))}
            options |= {"ssl_keyfile": str(listening.private_key.resolve(strict=True))}
        logging.getLogger("ray.serve").addFilter(lambda entry: entry.levelno >= logging.WARNING)
        quiet = {"enable_access_log": False, "log_level": "WARNING"}
        # Nodes that share one loopback cannot each listen on its port.
        serve.start(
            "HeadOnly" if is_loopback(listening.host) else "EveryNode", http_options=options, logging_config=quiet
        )
        try:
            most = max_replicas or (cores() if is_own_cluster() else 64)
            pinned = SERVING_NODES in ray.cluster_resources()
            serve.run(application({"replicas": replicas, "max_replicas": most, "pinned": pinned}), name="mmsign")
            yield
        finally:
            if not is_own_cluster():
                serve.delete("mmsign")
