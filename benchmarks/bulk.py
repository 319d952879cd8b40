"""`enroll --from` beside deriving and comparing alone, and verdicts over HTTP while it runs."""

import os
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks.inputs import pen
from benchmarks.service import running
from benchmarks.timing import MMSIGN, heading, ms, once, row
from mmsign.formats import Labels, read_recording, write_pen
from mmsign.formats.stores.dataset import write_manifest
from mmsign.operators.simulation.signers import Generated
from mmsign.operators.simulation.tablet import Tablet
from mmsign.pipelines.runtime.cluster import cores
from mmsign.serving.client import Client
from mmsign.serving.parameters import SignerPage
from mmsign.serving.service import access, signers
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.screening import screened

DISTINCT, EACH = 200, 5
CUSTOMERS = int(os.environ.get("CUSTOMERS", 10_000))


def data_set(folder, customers):
    """So many customers share the files of 200 generated signers. Nothing remembers a file between customers."""
    folder.mkdir(exist_ok=True)
    for signer, number in np.ndindex(DISTINCT, EACH):
        if not (path := folder / f"{signer}-{number}.csv").exists():
            write_pen(path, Generated(31, signer, "genuine", number).trace(Tablet(inertial=False)))
    rows = np.ndindex(customers, EACH)
    write_manifest(folder, [Labels(f"{one % DISTINCT}-{number}.csv", f"{one:07}", "genuine") for one, number in rows])
    return folder


def bare_seconds(folder):
    """For each customer, from recordings that are in memory. Nothing is stored."""
    recordings = [[read_recording(folder / f"{one}-{number}.csv") for number in range(EACH)] for one in range(DISTINCT)]

    def work():
        for own in recordings:
            screened([Attempt.of("", recording) for recording in own])

    work()
    return once(work) / DISTINCT


def enrolling(folder, tenant):
    command = [*MMSIGN, "enroll", "--from", folder, "--tenant", tenant, "--left-out", folder / "left-out.csv"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def run(scratch):
    folder = data_set(scratch / "customers", CUSTOMERS)
    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        bare = sum(1 / seconds for seconds in pool.map(bare_seconds, [folder] * cores()))
    heading(f"Bulk enrolment on {cores()} cores", "", "seconds", "customers a second", "of the bare rate", "it said")
    row("deriving and comparing alone", "", f"{bare:.0f}", "", "")
    for name in (f"{CUSTOMERS:,} customers", "the same again"):
        started, said = time.perf_counter(), enrolling(folder, "bank").communicate()[0].splitlines()[0]
        rate = CUSTOMERS / (seconds := time.perf_counter() - started)
        row(name, f"{seconds:.1f}", f"{rate:.0f}", f"{rate / bare:.0%}", said)
    verdicts_meanwhile(data_set(folder, 3000))


def verdicts_meanwhile(folder):
    with running(max_replicas=1) as (store, listening):
        client = Client(listening.url, access.create_key(store, access.local_caller("desk"), "admin"))
        client.enrol("A", *map(pen, range(5)))
        traces = iter([pen(number) for number in range(10, 310)])

        def timed(count):
            seconds = []
            for _, trace in zip(range(count), traces):
                seconds.append(once(lambda trace=trace: client.verify("A", trace)))
                client.lift_delay("A")
                time.sleep(0.05)
            return map(ms, np.quantile(seconds, [0.5, 0.95]))

        heading("A pen verdict over HTTP, on the same SQLite store", "", "median", "p95")
        row("idle", *timed(100))
        process = enrolling(folder, "second")
        while not signers.list_signers(store, "second", SignerPage(limit=1)):
            time.sleep(0.5)
        row("during a bulk enrolment", *timed(100))
        assert process.poll() is None, "the enrolment ended before the verdicts did"
        process.communicate()
