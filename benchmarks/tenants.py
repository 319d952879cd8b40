"""500 tenants that each have a model of their own, asked in turn on two replicas."""

import time
from dataclasses import replace

import numpy as np

from benchmarks.inputs import pen
from benchmarks.load import resident_mb
from benchmarks.service import running
from benchmarks.timing import heading, ms, row
from mmsign.models.model import installed_model
from mmsign.serving.client import Client
from mmsign.serving.service import access
from mmsign.serving.service.publications import publish

TENANTS, ROUNDS = 500, 4


def run(_scratch):
    with running(replicas=2, max_replicas=2) as (store, listening):
        clients = []
        for number in range(TENANTS):
            caller = access.local_caller(f"t{number}")
            clients.append(client := Client(listening.url, access.create_key(store, caller, "admin")))
            client.enrol("s", *map(pen, range(5)))
        heading(f"{TENANTS} tenants", "round", "models that answered", "median", "p95", "replicas")
        verify_each(clients, "all on the installed model", pen(10))
        verify_each(clients, "the same again", pen(11))
        for number in range(TENANTS):
            publish(
                store, access.local_caller(f"t{number}"), replace(installed_model("pen"), training={"seed": number})
            )
        for turn in range(ROUNDS):
            verify_each(clients, f"each on its own, round {turn + 1}", pen(12 + turn))


def verify_each(clients, name, trace):
    seconds, versions = [], set()
    for client in clients:
        started = time.perf_counter()
        versions.add(client.verify("s", trace).model_version)
        seconds.append(time.perf_counter() - started)
    row(name, len(versions), *map(ms, np.quantile(seconds, [0.5, 0.95])), f"{resident_mb('ServeReplica')} MB")
