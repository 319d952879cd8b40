"""1,000 stations (or `STATIONS`) over 20 tenants, each signing every 10 s; then a killed replica; then raw uploads.

The service has its default settings. A station sends what `Client` would, on a connection of its own, and tries again
as that does. Its bodies are made beforehand, so that little of the machine goes to the driver.
"""

import asyncio
import http.client
import os
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import aiohttp
import numpy as np
import psutil
from sqlalchemy import func, select

from benchmarks.inputs import pen
from benchmarks.service import encoded, running
from benchmarks.timing import heading, ms, row
from mmsign.formats.signature import signature_bytes
from mmsign.models.model import installed_model
from mmsign.serving.client import PAUSES_S
from mmsign.serving.service import access
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.enrolment import add_enrolled
from mmsign.serving.service.templates import SignerTemplate, template_bytes, template_stamp
from mmsign.serving.store import tables
from mmsign.serving.store.signer_record import SignerRecord

STATIONS = int(os.environ.get("STATIONS", 1000))
TENANTS, EVERY_S, ROUND_S, KILLED_AT_S = 20, 10, 30, 10
ROUNDS = {"100 signers": 100, "10,000 signers": 10_000, "a replica killed": 10_000}
SIGNATURES = 300
"""Every signer goes through the same ones, each from another start. A tenth are forgeries."""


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


class Stations:
    def __init__(self, url, keys, signatures):
        """Each signature is a body, its content type, and whether the library accepts it."""
        self._url, self._keys, self._signatures, self._visits = url, keys, signatures, Counter()
        self._sessions = [aiohttp.ClientSession(connector=aiohttp.TCPConnector(keepalive_timeout=90)) for _ in keys]

    async def close(self):
        await asyncio.gather(*(session.close() for session in self._sessions))

    async def round(self, signers):
        """Each request's outcome, and its time from when it was due. They fall at random within each 10 s."""
        random, started, turns = np.random.default_rng(signers), time.perf_counter(), []
        for due, station in sorted(
            (start + EVERY_S * random.random(), station)
            for start in range(0, ROUND_S, EVERY_S)
            for station in range(STATIONS)
        ):
            await asyncio.sleep(started + due - time.perf_counter())
            signer = station % TENANTS + TENANTS * int(random.integers(signers // TENANTS))
            turns.append(asyncio.create_task(self._sign(station, signer, started + due)))
        return await asyncio.gather(*turns)

    async def _sign(self, station, signer, due):
        self._visits[signer] += 1
        body, kind, is_accepted = self._signatures[(7 * signer + self._visits[signer]) % SIGNATURES]
        url, key = f"{self._url}/v1/signers/s{signer}/verify", self._keys[station]
        headers = {"Authorization": f"Bearer {key}", "Content-Type": kind, "Idempotency-Key": uuid.uuid4().hex}
        for pause in (0, *PAUSES_S):
            await asyncio.sleep(pause)
            async with self._sessions[station].post(url, data=body, headers=headers) as response:
                if response.status >= 500:
                    outcome = f"error {response.status}"
                    continue
                answer = await response.json()
            if error := answer.get("error"):
                outcome = f"error {error['code']}"
            else:
                outcome = "right" if answer["accepted"] == is_accepted else "wrong"
            if outcome != "error rate_limited":
                break
        return outcome, time.perf_counter() - due


def signatures_against(references):
    model = installed_model("pen")
    template = model.enrol([model.prepare(one.features) for one in references])
    numbers = count(100)
    for place in range(SIGNATURES):
        # A signer who failed often would be delayed, and a refusal costs less than a verdict.
        for number in numbers:
            trace = pen(number, label="genuine" if place % 10 else "skilled")
            is_accepted = model.decide(template, model.prepare(Attempt.of("", trace).features)).accepted
            if is_accepted or not place % 10:
                break
        body, headers = encoded("", file=("a.mmsig", signature_bytes(trace)))
        yield body, headers["Content-Type"], is_accepted


async def rounds(store, listening, keys):
    references = [Attempt.of("", pen(number)) for number in range(0, 50, 10)]
    stations = Stations(listening.url, keys, list(signatures_against(references)))
    columns = "verdicts", "errors", "wrong", "median", "p95", "slowest", "cores busy", "by the driver"
    heading(f"{STATIONS:,} stations", "round", *columns, "replicas and proxy")
    enrolled, answered = 0, 0
    for name, signers in ROUNDS.items():
        fill(store, range(enrolled, enrolled := signers), references)
        os.sync()
        if "killed" in name:
            asyncio.get_running_loop().call_later(KILLED_AT_S, processes("ServeReplica")[0].kill)
        psutil.cpu_percent()
        own_s = time.process_time()
        outcomes, seconds = zip(*await stations.round(signers))
        shares = f"{psutil.cpu_percent():.0f}%", f"{(time.process_time() - own_s) / ROUND_S / os.cpu_count():.1%}"
        errors = Counter(outcome for outcome in outcomes if outcome.startswith("error"))
        answered += len(outcomes) - errors.total()
        counts = len(outcomes), dict(errors) or 0, outcomes.count("wrong")
        memory = f"{resident_mb('ServeReplica', 'ProxyActor')} MB"
        row(name, *counts, *map(ms, np.quantile(seconds, [0.5, 0.95, 1])), *shares, memory)
    await stations.close()
    return answered


def run(_scratch):
    with running() as (store, listening):
        keys = [access.create_key(store, access.local_caller(f"t{n % TENANTS}"), "station") for n in range(STATIONS)]
        answered = asyncio.run(rounds(store, listening, keys))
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
    for uploads in (8, 48):
        before = peak = resident_mb("ProxyActor")
        with ThreadPoolExecutor(uploads) as pool:
            futures = [pool.submit(upload, number) for number in range(uploads)]
            while not all(future.done() for future in futures):
                peak = max(peak, resident_mb("ProxyActor"))
                time.sleep(0.1)
        row(uploads, dict(Counter(future.result() for future in futures)), f"{before} MB", f"{peak} MB")
