"""A worker of a bulk enrolment. It reads its customers' files and writes to the store itself, so no signature
passes through Ray."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Final, Literal, NamedTuple

from sqlalchemy import Connection

from mmsign.formats.errors import InputError
from mmsign.formats.recording import sensor_of
from mmsign.formats.signature import Sensor
from mmsign.pipelines.recordings import Located, RecordingSource, labels_of
from mmsign.serving.service.access import local_caller
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.enrolment import add_enrolled
from mmsign.serving.service.screening import screened
from mmsign.serving.store.signer_record import SignerRecord
from mmsign.serving.store.store import Store, StoreConfig, printable, record

LEAVE_OUT: Final = "leave out"
"""The audit trail's action for a signature that did not become a reference."""
WRITTEN_AT_ONCE = 5
"""Customers in a transaction. On SQLite, verdicts wait while one lasts."""


class Customer(NamedTuple):
    tenant: str
    name: str
    files: Sequence[Located]
    held: frozenset[str]
    """The sensors that they have references for already."""


class Finding(NamedTuple):
    tenant: str
    signer: str | None
    left_out: Literal["signer", "signature", "nothing"]
    code: str
    reason: str


@dataclass
class Report:
    enrolled: int = 0
    already: int = 0
    findings: list[Finding] = field(default_factory=list)

    @property
    def signers(self) -> int:
        return self.enrolled + self.already + sum(one.left_out == "signer" for one in self.findings)

    def add(self, other: "Report") -> None:
        self.enrolled += other.enrolled
        self.already += other.already
        self.findings += other.findings


class _Screened(NamedTuple):
    customer: Customer
    references: list[Attempt]
    faults: list[InputError]


@dataclass
class BulkWorker:
    config: StoreConfig
    source: RecordingSource

    def __reduce__(self) -> tuple[type, tuple[StoreConfig, RecordingSource]]:
        """Each process opens the store for itself."""
        return BulkWorker, (self.config, self.source)

    @cached_property
    def _store(self) -> Store:
        return Store(self.config, create=False)

    def __call__(self, customers: Sequence[Customer]) -> Report:
        report, passed = Report(), []
        for one in self._screened(customers):
            tenant, name, _, held = one.customer
            if one.references:
                passed.append(one)
            elif held:
                report.already += 1
                report.findings += [
                    Finding(tenant, name, "signature", fault.code, printable(str(fault))) for fault in one.faults
                ]
            else:
                faults = one.faults or [InputError("erased", "their signatures were erased from the archive meanwhile")]
                report.findings.append(
                    Finding(tenant, name, "signer", faults[-1].code, printable("; ".join(map(str, faults))))
                )
        for start in range(0, len(passed), WRITTEN_AT_ONCE):
            with self._store.database.writing() as connection:
                for one in passed[start : start + WRITTEN_AT_ONCE]:
                    report.add(self._write(connection, one))
        return report

    def _screened(self, customers: Sequence[Customer]) -> list[_Screened]:
        owners = {id(file): customer for customer in customers for file in customer.files}
        read: dict[int, Attempt | InputError] = {}
        for file, recording in self.source.read([file for customer in customers for file in customer.files]):
            name = labels_of(file).name
            try:
                if isinstance(recording, InputError):
                    raise recording if name in recording.message else InputError(recording.code, f"{name}: {recording}")
                if sensor_of(recording) not in owners[id(file)].held:
                    read[id(file)] = Attempt.of(name, recording)
            except InputError as error:
                read[id(file)] = error
        return [_screen(one, [read[id(file)] for file in one.files if id(file) in read]) for one in customers]

    def _write(self, connection: Connection, one: _Screened) -> Report:
        """All of a customer at once, so that an interrupted run can tell who is done."""
        tenant, name, *_ = one.customer
        signer_record, caller = (
            SignerRecord.opened_or_created(self._store, connection, tenant, name),
            local_caller(tenant),
        )
        # A desk, another run or an earlier try of this job may have come first.
        earlier = signer_record.references() if signer_record.row.revision else ()
        held = {row.sensor for row in earlier if row.label == "genuine"}
        if not (new := [(attempt, "genuine") for attempt in one.references if attempt.features.sensor not in held]):
            return Report(already=1)
        add_enrolled(connection, signer_record, caller, new)
        for fault in one.faults:
            record(
                connection, tenant, caller.id, LEAVE_OUT, signer=name, outcome=fault.code, subject=printable(str(fault))
            )
        return Report(enrolled=1)


def _screen(customer: Customer, read: Sequence[Attempt | InputError]) -> _Screened:
    found = _Screened(customer, [], [one for one in read if isinstance(one, InputError)])
    by_sensor: dict[Sensor, list[Attempt]] = defaultdict(list)
    for attempt in (one for one in read if isinstance(one, Attempt)):
        by_sensor[attempt.features.sensor].append(attempt)
    for references, faults in map(screened, by_sensor.values()):
        found.references.extend(references)
        found.faults.extend(faults)
    return found
