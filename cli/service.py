"""The command that runs the service."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mmsign.cli.options import Address, OwnMethods

app = typer.Typer()
Pem = Annotated[Path | None, Option(exists=True, help="For TLS, in PEM.")]


@app.command()
def serve(
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    host: Annotated[str, Option(help="Anything but loopback needs TLS.")] = "127.0.0.1",
    certificate: Pem = None,
    private_key: Pem = None,
    behind_proxy: Annotated[bool, Option("--behind-proxy", help="A proxy in front provides TLS.")] = False,
    replicas: Annotated[int | None, Option(min=1, help="The fewest; more start under load. Default: two.")] = None,
    max_replicas: Annotated[int | None, Option(min=1, help="Default: one a core, or 32 on a cluster.")] = None,
    address: Address = None,
    method: OwnMethods = None,
) -> None:
    """Run the verification service and its console."""
    from mmsign.formats.stores.dataset import DEFAULT_TENANT
    from mmsign.pipelines.runtime.cluster import own_logs
    from mmsign.serving.server import Listening, serving
    from mmsign.serving.service import access
    from mmsign.serving.store.store import StoreConfig

    listening = Listening(host, port, certificate, private_key, behind_proxy)
    with serving(listening, StoreConfig.from_environment(), replicas, max_replicas, address) as store:
        print(f"serving at {listening.url}; Ctrl-C stops it", flush=True)
        if logs := own_logs():
            print(f"the replicas' logs, until then: {logs}/serve", flush=True)
        # A key is only ever shown to a person, never written to a log.
        if not access.has_keys(store) and sys.stdout.isatty():
            key = access.create_key(store, access.local_caller(DEFAULT_TENANT), "admin", "first console")
            print(f"the console, with a first admin key that is shown only now: {listening.url}/#key={key}")
        else:
            print(f"the console there takes a key: mmsign keys create {DEFAULT_TENANT} --role admin", flush=True)
        while True:
            time.sleep(3600)
