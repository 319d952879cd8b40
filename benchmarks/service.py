"""Verdicts over HTTP, beside a Serve handler that only reads the same body."""

import http.client
import json
import time
from contextlib import contextmanager

import httpx
import numpy as np
from websockets.sync.client import connect

from benchmarks.inputs import REFERENCE, capture, pen
from benchmarks.timing import heading, ms, row
from mmsign.formats import write_pen
from mmsign.formats.radar.settings import cli_text
from mmsign.formats.signature import signature_bytes
from mmsign.operators import derive
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.serving.client import Client
from mmsign.serving.ports import free_port
from mmsign.serving.server import Listening, serving
from mmsign.serving.service import access, signers
from mmsign.serving.store.store import Store

EMPTY = "/v1/empty/verify"
"""The proxy passes a large body only to an upload route, and only with a key."""


@contextmanager
def running(**options):
    listening = Listening(port=free_port())
    with serving(listening, (store := Store()).config, **options):
        yield store, listening


def encoded(key, **files):
    request = httpx.Request("POST", "http://127.0.0.1", files=files)
    return request.read(), {"Authorization": f"Bearer {key}", "Content-Type": request.headers["content-type"]}


def post(connection, path, body, headers):
    started = time.perf_counter()
    connection.request("POST", path, body, headers)
    answer = (response := connection.getresponse()).read()
    assert response.status == 200, answer
    return time.perf_counter() - started, answer


def run(scratch):
    with running(max_replicas=1) as (store, listening):
        from ray import serve

        @serve.deployment(ray_actor_options={"num_cpus": 0}, logging_config={"enable_access_log": False})
        async def empty(request):
            return len(await request.body())

        serve.run(empty.bind(), name="empty", route_prefix=EMPTY)
        key = access.create_key(store, caller := access.local_caller("bank"), "admin")
        client, connection = Client(listening.url, key), http.client.HTTPConnection(listening.host, listening.port)

        def pen_file(number, seconds):
            write_pen(scratch / "a.csv", pen(number, seconds))
            return {"file": ("a.csv", (scratch / "a.csv").read_bytes())}

        def gated(number):
            return {
                "file": (
                    "a.mmsig",
                    signature_bytes(derive(simulate(pen(number), REFERENCE, Scene(), number).capture)[0]),
                )
            }

        def raw(number):
            return {
                "file": ("a.bin", next(capture(number).blocks(80)).tobytes()),
                "config": ("a.cfg", cli_text(REFERENCE)),
            }

        heading(
            "Verify over HTTP, five references",
            "input",
            "body",
            "median",
            "p95",
            "empty handler's median",
            "its p95",
            "ratio of p95",
        )
        cases = [(f"pen, {s} s", lambda n, s=s: pen_file(n, s), 500) for s in (0.8, 2.5, 25)] + [
            ("gated", gated, 200),
            ("raw", raw, 60),
        ]
        for name, files, count in cases:
            for number in range(10, 15):
                post(
                    connection,
                    f"/v1/signers/{(signer := name.replace(' ', ''))}/signatures",
                    *encoded(key, **files(number)),
                )
            ours, theirs = [], []
            for number in range(20, 22 + count):
                body, headers = encoded(key, **files(number))
                connection.close()
                post(connection, EMPTY, b"", client.headers)
                seconds, size = post(connection, EMPTY, body, headers)
                assert int(size) == len(body)
                theirs.append(seconds)
                ours.append(post(connection, f"/v1/signers/{signer}/verify", body, headers)[0])
                signers.lift_delay(store, caller, signer)
            quantiles = [*np.quantile(ours[2:], [0.5, 0.95]), *np.quantile(theirs[2:], [0.5, 0.95])]
            row(name, f"{len(body) / 1e3:,.0f} kB", *map(ms, quantiles), f"{quantiles[1] / quantiles[3]:.1f}x")
        small = np.median([post(connection, EMPTY, bytes(20_000), client.headers)[0] for _ in range(100)])
        waits = []
        for number in range(1000, 1021):
            frames = list(simulate(pen(number), REFERENCE, Scene(), number).capture.blocks(1))
            url = f"ws://{listening.host}:{listening.port}/v1/signers/gated/stream"
            with connect(url, additional_headers=client.headers, compression=None, proxy=None) as stream:
                stream.send(cli_text(REFERENCE))
                for frame in frames:
                    stream.send(frame.tobytes())
                    started = time.perf_counter()
                    stream.recv()
                stream.send("end")
                assert "accepted" in json.loads(stream.recv())
                waits.append(time.perf_counter() - started)
            signers.lift_delay(store, caller, "gated")
        heading("Streamed", "last frame sent to verdict, median", "empty 20 kB request", "ratio")
        row(ms(np.median(waits)), ms(small), f"{np.median(waits) / small:.1f}x")
