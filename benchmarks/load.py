"""200 stations over 20 tenants, each signing every 10 s; then a killed replica; then a flood of raw uploads."""

import http.client
import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import psutil
from sqlalchemy import func, select

from benchmarks.inputs import pen
from benchmarks.service import encoded, running
from benchmarks.timing import heading, ms, row
from mmsign.formats import MmsignError
from mmsign.models.model import installed_model
from mmsign.serving.client import Client
from mmsign.serving.service import access
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.enrolment import add_enrolled
from mmsign.serving.service.templates import SignerTemplate, template_bytes, template_stamp
from mmsign.serving.store import tables
from mmsign.serving.store.signer_record import SignerRecord

STATIONS, TENANTS, EVERY_S, ROUND_S = 200, 20, 10, 30


def fill(store, numbers, references):
    """Every signer gets the same five references, each under their own key."""
    model = installed_model("pen")
    data = template_bytes(SignerTemplate(model.enrol([model.prepare(one.features) for one in references]), []))
    with store.database.writing() as connection:
        for number in numbers:
            signer_record = SignerRecord.opened_or_created(
                store, connection, *(place := (f"t{number % TENANTS}", f"s{number}"))
            )
            add_enrolled(
                connection, signer_record, access.local_caller(place[0]), [(one, "genuine") for one in references]
            )
            signer_record.keep_template(
                "pen", template_stamp(SignerRecord(store, connection, *place).row, "pen", model), data
            )


def processes(*titles):
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(title in " ".join(process.cmdline()) for title in titles):
                found.append(process)
    return found


def resident_mb(*titles):
    return sum(process.memory_info().rss for process in processes(*titles)) >> 20


def run(_scratch):
    references, model = [Attempt.of("", pen(number)) for number in range(5)], installed_model("pen")
    template = model.enrol([model.prepare(one.features) for one in references])
    traces = [pen(number, label="skilled" if number % 10 == 0 else "genuine") for number in range(10, 4 * 600 + 10)]
    expected = [model.decide(template, model.prepare(Attempt.of("", trace).features)).accepted for trace in traces]
    with running(replicas=2, max_replicas=2) as (store, listening):
        keys = [access.create_key(store, access.local_caller(f"t{n % TENANTS}"), "station") for n in range(STATIONS)]
        clients = [Client(listening.url, key) for key in keys]
        heading("Under load", "round", "verdicts", "errors", "wrong", "median", "p95", "slowest", "replicas and proxy")

        def sign(turn, signers, started):
            time.sleep(max(started + turn % 600 * EVERY_S / STATIONS - time.perf_counter(), 0))
            asked, signer = time.perf_counter(), turn * 21 % signers
            try:
                verdict = clients[signer % STATIONS].verify(f"s{signer}", traces[turn])
            except MmsignError as error:
                return time.perf_counter() - asked, f"error {error.code}"
            return time.perf_counter() - asked, "right" if verdict.accepted == expected[turn] else "wrong"

        enrolled, answered = 0, 0
        for number, (name, signers) in enumerate(
            (("100 signers", 100), ("10,000 signers", 10_000), ("the same again", 10_000), ("a replica killed", 10_000))
        ):
            fill(store, range(enrolled, enrolled := signers), references)
            os.sync()
            if "killed" in name:
                threading.Timer(10, processes("ServeReplica")[0].kill).start()
            with ThreadPoolExecutor(STATIONS) as pool:
                turns = range(600 * number, 600 * number + STATIONS * ROUND_S // EVERY_S)
                seconds, outcomes = zip(*pool.map(sign, turns, [signers] * 600, [time.perf_counter() + 1] * 600))
            errors = Counter(outcome for outcome in outcomes if outcome.startswith("error"))
            answered += len(outcomes) - errors.total()
            memory = f"{resident_mb('ServeReplica', 'ProxyActor')} MB"
            row(
                name,
                len(outcomes),
                dict(errors) or 0,
                outcomes.count("wrong"),
                *map(ms, np.quantile(seconds, [0.5, 0.95, 1])),
                memory,
            )
        with store.database.reading() as connection:
            audited = connection.scalar(
                select(func.count()).where(tables.audit.c.action == "verify", tables.audit.c.score.is_not(None))
            )
        print(f"\n{answered:,} verdicts were given, and the audit trail holds {audited:,}.")
        flood(listening, keys[0])


def flood(listening, key):
    body, headers = encoded(key, file=("a.bin", bytes(83_558_400)), config=("a.cfg", ""))

    def upload(_):
        # httpx copies the rest of a body at every write, and so many at once would starve each other.
        with closing(http.client.HTTPConnection(listening.host, listening.port)) as connection:
            try:
                connection.request("POST", "/v1/signers/s0/verify", body, headers)
                return connection.getresponse().status
            except ConnectionError:
                return "closed"

    heading("Raw captures sent at once", "uploads", "answers", "proxy before", "proxy at its peak")
    for count in (8, 48):
        before = peak = resident_mb("ProxyActor")
        with ThreadPoolExecutor(count) as pool:
            futures = [pool.submit(upload, number) for number in range(count)]
            while not all(future.done() for future in futures):
                peak = max(peak, resident_mb("ProxyActor"))
                time.sleep(0.1)
        row(count, dict(Counter(future.result() for future in futures)), f"{before} MB", f"{peak} MB")
