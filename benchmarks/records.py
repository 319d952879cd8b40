"""Looking things up in one store, through the library, HTTP and the command, for three tenants with a year's verdicts.

The largest has 100,000 signers, a million verdicts and audit rows, and a review queue of 30,000.
"""

import subprocess
import time
import uuid
from functools import partial
from itertools import cycle

import numpy as np

from benchmarks.inputs import pen
from benchmarks.service import running
from benchmarks.timing import MMSIGN, heading, median, ms, once, row
from mmsign.serving.client import Client
from mmsign.serving.export import export
from mmsign.serving.local_client import LocalClient
from mmsign.serving.schemas import TenantChanges
from mmsign.serving.store import tables
from mmsign.serving.store.backup import insert_rows
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store

VERDICTS = {"small": 1000, "usual": 100_000, "large": 1_000_000}
VERDICTS_A_SIGNER, STATIONS, EXPORTED = 10, 40, 5000
REASONS = {"match": 0.85, "no_match": 0.08, "sign_again": 0.04, "review": 0.03}
YEAR_S = 365 * 86400


def fill(bank):
    """Straight into the tables, since no lookup opens a signature. One signer is real, for what does."""
    tenant, count = bank.caller.tenant, VERDICTS[bank.caller.tenant]
    random, actors = np.random.default_rng(0), [bank.create_key(f"desk {n}", "station").id for n in range(STATIONS)]
    signers = {"tenant": tenant, "master_key": "", "wrapped_key": b"", "revision": "", "failures": 0, "created": 0}
    times = time.time() - YEAR_S * np.linspace(1, 0, count)
    drawn = (
        random.integers(count // VERDICTS_A_SIGNER, size=count),
        random.choice(list(REASONS), count, p=list(REASONS.values())),
    )
    rows = list(zip((uuid.uuid4().hex for _ in times), times.tolist(), *(column.tolist() for column in drawn)))

    def shared(number, at):
        about = {"tenant": tenant, "time": at, "actor": actors[number % STATIONS], "model_version": "meta"}
        return about | {"score": -(number % 50) / 10, "threshold": 0}

    def verdicts():
        for number, (one, at, signer, reason) in enumerate(rows):
            texts = {"transaction": f"T{number}", "message": "m" * 40, "receipt": "r" * 800}
            review = {"reason": reason, "review": "open" if reason == "review" else None}
            yield shared(number, at) | texts | review | {"id": one, "signer": f"{tenant}{signer}"}

    def events():
        for number, (one, at, signer, reason) in enumerate(rows):
            yield shared(number, at) | {"action": "verify", "signer": f"{signer:07}", "subject": one, "outcome": reason}

    with bank.store.database.writing() as connection:
        names = (
            {"id": f"{tenant}{number}"} | dict.fromkeys(("name", "folded_name"), f"{number:07}")
            for number in range(count // VERDICTS_A_SIGNER)
        )
        insert_rows(connection, tables.signers, (signers | name | {"delayed_until": 0} for name in names))
        insert_rows(connection, tables.verdicts, verdicts())
        insert_rows(connection, tables.audit, events())
    if not bank.store.database.is_sqlite:  # Its autovacuum would have done so over a year.
        with bank.store.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    bank.change_tenant(TenantChanges(keep_days=30, origins=["https://bank.example"]))
    bank.enrol("real", *map(pen, range(5)))
    bank.verify("real", pen(5), transaction="kept")


def day(ago):
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() - ago * 86400))


def lookups(client):
    """By name, the call and the same as a command."""
    middle, kept = (client.verdicts(**chosen)[0].id for chosen in ({"until": day(180)}, {"transaction": "kept"}))
    labels, year = cycle(["genuine", "skilled"]), day(365)

    def csv(**chosen):
        return lambda: sum(map(len, client.audit_csv(**chosen)))

    return {
        "a verdict by id": (partial(client.verdict, middle), f"verdicts show {middle}"),
        "a verdict by transaction": (partial(client.verdicts, transaction="T500"), ""),
        "a signer's verdicts": (partial(client.verdicts, signer="0000050"), ""),
        "verdicts, half a year back": (partial(client.verdicts, before=middle), ""),
        "a station's rejections": (partial(client.verdicts, station="desk 7", reason="no_match"), ""),
        "verdicts of a rare reason": (partial(client.verdicts, reason="replay"), ""),
        "the queue, in its middle": (partial(client.reviews, middle), f"verdicts queue --after {middle}"),
        "a kept signature": (partial(client.kept_signature, kept), ""),
        "its drawing": (partial(client.drawing, kept), ""),
        "a label": (lambda: client.label(kept, next(labels)), ""),
        "audit, the newest": (client.audit, "audit"),
        "audit, of a signer's accepts": (partial(client.audit, signer="0000050", action="verify", outcome="match"), ""),
        "audit, of a station": (partial(client.audit, station="desk 7"), ""),
        "audit, of a rare action": (partial(client.audit, action="create key"), ""),
        "audit, of a rare outcome": (partial(client.audit, outcome="delayed"), ""),
        "audit, of a day half a year back": (partial(client.audit, since=day(180), until=day(180)), ""),
        "signers, searched": (partial(client.signers, search="99999"), "signers list --search 99999"),
        "signers, delayed": (partial(client.signers, only="delayed"), ""),
        "signers, often failing": (partial(client.signers, only="failing"), ""),
        "samples": (client.samples, ""),
        "keys": (client.keys, ""),
        "rates of 30 days": (client.rates, ""),
        "rates of a year": (partial(client.rates, since=year), f"rates --since {year}"),
        "rates of a year, by station": (partial(client.rates, by="station", since=year), ""),
        "bands of 30 days": (client.bands, ""),
        "the audit's CSV of a station's year": (csv(station="desk 7"), ""),
        "the audit's CSV of 300 days": (csv(since=day(300)), f"audit --since {day(300)} --out trail.csv"),
    }


def timed(work):
    return median(work, 5) if (seconds := once(work)) < 0.2 else seconds


def run(scratch):
    banks = [LocalClient(Store(), tenant) for tenant in VERDICTS]
    for bank in banks:
        fill(bank)
    look_up(banks, scratch)
    exporting(LocalClient(Store(), "notary"), scratch)


def look_up(banks, scratch):
    def command(line, tenant):
        return partial(
            subprocess.run, [*MMSIGN, *line.split(), "--tenant", tenant], cwd=scratch, check=True, capture_output=True
        )

    sizes = " / ".join(f"{count:,}" for count in VERDICTS.values())
    heading(f"On {Store().database.engine.name}, with {sizes} verdicts", "", "library", "HTTP", "command")
    with running(max_replicas=1) as (_, listening):
        clients = [Client(listening.url, bank.create_key("benchmark", "admin").key) for bank in banks]
        ways = [[lookups(client) for client in some] for some in (banks, clients)]
        for name in ways[0][0]:
            times = [[timed(each[name][0]) for each in way] for way in ways]
            times.append(
                [once(command(each[name][1], tenant)) for each, tenant in zip(ways[0], VERDICTS) if each[name][1]]
            )
            row(name, *(" / ".join(map(ms, way)) for way in times))


def exporting(notary, scratch):
    heading("Export", "", "library")
    with notary.store.database.writing() as connection:
        for number in range(EXPORTED):
            signer_record = SignerRecord.opened_or_created(notary.store, connection, "notary", str(number))
            signer_record.add_references([(pen(one), "genuine") for one in range(5)], "enrolled")
    for name in (f"export of {5 * EXPORTED:,} pen signatures", "the same again, with nothing new"):
        row(name, ms(once(partial(export, notary, scratch / "archive"))))
