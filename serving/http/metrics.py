"""Prometheus metrics of one node's answers. No label ever holds a tenant's or a signer's name."""

import json
import time
from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import Message, Scope, Send

REASON_HEADER = "mmsign-reason"
ROUTES = ("verify", "signatures", "healthz")


class Metrics:
    def __init__(self, in_flight: Callable[[], float]) -> None:
        self._registry = registry = CollectorRegistry()
        self._answers = Counter("mmsign_requests", "Requests answered", ["route", "status"], registry=registry)
        self._verdicts = Counter("mmsign_verdicts", "Verdicts given", ["reason"], registry=registry)
        self._seconds = Histogram("mmsign_request_seconds", "Time to answer", ["route"], registry=registry)
        Gauge("mmsign_requests_in_flight", "Requests being served", registry=registry).set_function(in_flight)

    def page(self) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)

    def counting(self, scope: Scope, send: Send) -> Send:
        route = last if (last := scope["path"].rpartition("/")[2]) in ROUTES else "other"
        started = time.perf_counter()

        async def counted(message: Message) -> None:
            if message["type"] in ("http.response.start", "websocket.http.response.start"):
                self._answers.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - started)
                if reason := Headers(raw=message.get("headers", [])).get(REASON_HEADER):
                    self._verdicts.labels(reason).inc()
            elif (text := message.get("text") or "").startswith('{"id"'):
                self._verdicts.labels(json.loads(text)["reason"]).inc()
            await send(message)

        return counted
