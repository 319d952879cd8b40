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
from mmsign.models.methods import METHODS_VARIABLE, load_own_methods
from mmsign.pipelines.runtime.cluster import cores, is_local, is_own_cluster, ray_running
from mmsign.pipelines.runtime.ray_internals import forget_earlier_serve
from mmsign.serving.store.store import Store, StoreConfig

SERVE_ENVIRONMENT = {
    "RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH": "mmsign.serving.http.proxy_limits.middlewares",
    # The handlers hand their own work to threads, so Serve's extra hops between loops only add delay.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    # A call by gRPC costs the proxy half of what an actor call does. Its limit must leave room for an export.
    "RAY_SERVE_PROXY_USE_GRPC": "1",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(1 << 30),
    "no_grpc_proxy": "0.0.0.0/0,::/0",  # Else those calls, with keys and signatures, would follow https_proxy.
    "RAY_worker_niceness": "0",  # Ray's workers give way to any other program, but here a person waits.
    "RAY_SERVE_LOG_TO_STDERR": "0",
}
REQUEST_TIMEOUT_S = 600
APPLICATION = "mmsign"
USUAL_REPLICAS, MOST_ON_CLUSTER = 2, 32
SQLITE_ON_CLUSTER = (
    "SQLite is corrupted when several machines share it; set MMSIGN_DATABASE_URL to a PostgreSQL database"
)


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
        return f"{'https' if self.certificate else 'http'}://{self.host}:{self.port}"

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


def serve_environment(config: StoreConfig) -> dict[str, str]:
    limits = {
        name: os.environ[name] for name in ("MMSIGN_MAX_UPLOAD_MB", "MMSIGN_REQUESTS_PER_S") if name in os.environ
    }
    store = {"MMSIGN_HOME": str(config.home), "MMSIGN_DATABASE_URL": config.database_url}
    return SERVE_ENVIRONMENT | limits | store | {METHODS_VARIABLE: ",".join(load_own_methods())}


@contextmanager
def serving(
    listening: Listening,
    config: StoreConfig,
    replicas: int | None = None,
    max_replicas: int | None = None,
    address: str | None = None,
) -> Iterator[Store]:
    """By default with two replicas where there is room, so that one answers while the other is replaced."""
    listening.check()
    if is_local(address):
        _require_free(listening)
    elif config.is_sqlite:
        raise InputError("needs_postgres", SQLITE_ON_CLUSTER)
    store = Store(config)
    most = _most_replicas(store, replicas or 1, max_replicas, cores() if is_local(address) else MOST_ON_CLUSTER)
    replicas = replicas or min(USUAL_REPLICAS, most)
    if is_local(address):  # Else each replica would compile what is missing, and say so only in its log.
        from mmsign.serving.service.warm_up import warm_up

        warm_up()
    with ray_running(address, serve_environment(config)):
        import ray
        from ray import serve

        from mmsign.serving.deployment import SERVING_NODES, application

        if is_own_cluster() and replicas > ray.cluster_resources()["CPU"]:
            raise InputError("bad_setting", f"this machine has room for {ray.cluster_resources()['CPU']:.0f} replicas")
        logging.getLogger("ray.serve").addFilter(lambda entry: entry.levelno >= logging.WARNING)
        _start_proxies(listening)
        try:
            pinned = SERVING_NODES in ray.cluster_resources()
            serve.run(application({"replicas": replicas, "max_replicas": most, "pinned": pinned}), name=APPLICATION)
            yield store
        finally:
            if not is_own_cluster():  # The proxies go too, so that nothing stays on the port.
                serve.delete(APPLICATION)
                if not serve.status().applications:
                    serve.shutdown()


def _require_free(listening: Listening) -> None:
    try:
        socket.create_server((listening.host, listening.port)).close()
    except OSError as error:
        raise InputError("port_in_use", f"{listening.url} cannot be used ({error.strerror}); choose a --port") from None


def _most_replicas(store: Store, fewest: int, asked: int | None, usual: int) -> int:
    room = store.database.most_replicas()
    most = max(asked or (usual if room is None else min(usual, room)), fewest)
    if room is not None and most > room:
        message = f"PostgreSQL has connections for {room} replicas, not {most}; raise its max_connections"
        raise InputError("bad_setting", message)
    return most


def _start_proxies(listening: Listening) -> None:
    """A running Serve would keep its own port, certificate and limits, whatever is asked for here."""
    from ray import serve

    forget_earlier_serve()
    if running := serve.status().applications:
        message = f"Serve already runs {', '.join(running)} on this cluster, with its own port and TLS settings"
        raise InputError("already_serving", f"{message}; stop that first, such as with `serve shutdown`")
    serve.shutdown()
    options = {"host": listening.host, "port": listening.port, "request_timeout_s": REQUEST_TIMEOUT_S}
    if listening.certificate and listening.private_key:
        options |= {"ssl_certfile": str(listening.certificate.resolve(strict=True))}
        options |= {"ssl_keyfile": str(listening.private_key.resolve(strict=True))}
    quiet = {"enable_access_log": False, "log_level": "WARNING"}
    # Nodes that share one loopback cannot each listen on its port.
    serve.start("HeadOnly" if is_loopback(listening.host) else "EveryNode", http_options=options, logging_config=quiet)
