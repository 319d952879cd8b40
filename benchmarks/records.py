"""Looking things up in a large store: 100,000 signers, a million verdicts of a year, and a long review queue."""

import time
import uuid
from functools import partial

import numpy as np

from benchmarks.inputs import pen
from benchmarks.timing import heading, median, ms, once, row
from mmsign.serving.export import export
from mmsign.serving.local_client import LocalClient
from mmsign.serving.store import tables
from mmsign.serving.store.backup import insert_rows
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store

SIGNERS, VERDICTS, STATIONS, EXPORTED = 100_000, 1_000_000, 40, 5000
REASONS = {"match": 0.85, "no_match": 0.08, "sign_again": 0.04, "review": 0.03}
YEAR_S = 365 * 86400


def fill(bank):
    """Straight into the tables, since no lookup opens a signature."""
    random, actors = np.random.default_rng(0), [bank.create_key(f"desk {n}", "station").id for n in range(STATIONS)]
    signers = {"tenant": "bank", "master_key": "", "wrapped_key": b"", "revision": "", "failures": 0, "created": 0}
    times = time.time() - YEAR_S * np.linspace(1, 0, VERDICTS)
    drawn = random.integers(SIGNERS, size=VERDICTS), random.choice(list(REASONS), VERDICTS, p=list(REASONS.values()))
    rows = list(zip((uuid.uuid4().hex for _ in times), times.tolist(), *(column.tolist() for column in drawn)))

    def shared(number, at):
        about = {"tenant": "bank", "time": at, "actor": actors[number % STATIONS], "model_version": "meta"}
        return about | {"score": -(number % 50) / 10, "threshold": 0}

    def verdicts():
        for number, (one, at, signer, reason) in enumerate(rows):
            texts = {"transaction": f"T{number}", "message": "m" * 40, "receipt": "r" * 800}
            review = {"reason": reason, "review": "open" if reason == "review" else None}
            yield shared(number, at) | texts | review | {"id": one, "signer": f"{signer:07}"}

    def events():
        for number, (one, at, signer, reason) in enumerate(rows):
            yield shared(number, at) | {"action": "verify", "signer": f"{signer:07}", "subject": one, "outcome": reason}

    with bank.store.database.writing() as connection:
        names = (dict.fromkeys(("id", "name", "folded_name"), f"{number:07}") for number in range(SIGNERS))
        insert_rows(connection, tables.signers, (signers | name | {"delayed_until": 0} for name in names))
        insert_rows(connection, tables.verdicts, verdicts())
        insert_rows(connection, tables.audit, events())
    if not bank.store.database.is_sqlite:  # Its autovacuum would have done so over a year.
        with bank.store.database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
    return rows[VERDICTS // 2][0]


def day(ago):
    return time.strftime("%Y-%m-%d", time.gmtime(time.time() - ago * 86400))


def run(scratch):
    bank = LocalClient(Store(), "bank")
    middle = fill(bank)
    heading(f"Lookups on {bank.store.database.engine.name}, a page of 100", "", "median")
    for name, work in {
        "a verdict by id": partial(bank.verdict, middle),
        "a verdict by transaction": partial(bank.verdicts, transaction="T500000"),
        "a signer's verdicts": partial(bank.verdicts, signer="0050000"),
        "verdicts, half a year back": partial(bank.verdicts, before=middle),
        "a station's rejections": partial(bank.verdicts, station="desk 7", reason="no_match"),
        "the queue of 30,000, at its start": bank.reviews,
        "the queue, in its middle": partial(bank.reviews, middle),
        "audit, the newest": bank.audit,
        "audit, of a signer": partial(bank.audit, signer="0050000"),
        "audit, of a station": partial(bank.audit, station="desk 7"),
        "audit, of a rare action": partial(bank.audit, action="create key"),
        "audit, of a rare outcome": partial(bank.audit, outcome="delayed"),
        "audit, of a day half a year back": partial(bank.audit, since=day(180), until=day(180)),
        "audit, since half a year": partial(bank.audit, since=day(180)),
        "audit, until half a year back": partial(bank.audit, until=day(180)),
        "signers, searched": partial(bank.signers, search="99999"),
        "signers, delayed": partial(bank.signers, only="delayed"),
        "signers, often failing": partial(bank.signers, only="failing"),
        "keys": bank.keys,
        "rates of 30 days": bank.rates,
        "rates of a year, by station": partial(bank.rates, by="station", since=day(365)),
        "bands of 30 days": bank.bands,
    }.items():
        row(name, ms(median(work, 3)))
    for days in (30, 300):
        row(f"the audit's CSV of {days} days", ms(once(partial(list, bank.audit_csv(since=day(days), until=day(0))))))
    row("the audit's CSV of a station's year", ms(once(lambda: list(bank.audit_csv(station="desk 7")))))
    exporting(LocalClient(bank.store, "notary"), scratch)


def exporting(notary, scratch):
    with notary.store.database.writing() as connection:
        for number in range(EXPORTED):
            signer_record = SignerRecord.opened_or_created(notary.store, connection, "notary", str(number))
            signer_record.add_references([(pen(one), "genuine") for one in range(5)], "enrolled")
    for name in (f"export of {5 * EXPORTED:,} pen signatures", "the same again, with nothing new"):
        row(name, ms(once(partial(export, notary, scratch / "archive"))))
