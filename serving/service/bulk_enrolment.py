"""Enrols every signer of a data set or archive, on Ray Data if they are many. A second run goes on from the first."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import get_args

from sqlalchemy import exists, select

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import DEFAULT_TENANT, MANIFEST, normal_name
from mmsign.pipelines.recordings import Located, RecordingSource, labels_of, likely_sensor
from mmsign.pipelines.runtime.cluster import is_local, is_ray_running, ray_running
from mmsign.pipelines.runtime.jobs import batched, map_jobs
from mmsign.pipelines.runtime.local_jobs import each_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.serving.server import SQLITE_ON_CLUSTER
from mmsign.serving.service.bulk_worker import LEAVE_OUT, BulkWorker, Customer, Finding, Report
from mmsign.serving.store.store import Store, StoreConfig, checked_name, folded
from mmsign.serving.store.tables import audit, history, references, signers

PEN_FILES_A_JOB, CAPTURES_A_JOB = 500, 25
JOBS_WORTH_RAY = 300
"""With fewer, Ray's start would be much of the wait."""
Files = dict[str, list[Located]]
"""A tenant's genuine recordings, by signer."""


def enrol_from(
    source: str | Path,
    tenant: str | None = None,
    *,
    store: Store | None = None,
    include_deleted: bool = False,
    config: Path | None = None,
    layout: str = "",
    address: str | None = None,
    progress: ProgressCallback = silent,
) -> Report:
    """Without a `tenant`, each signer goes to the one that their rows name. Whoever has references keeps just those."""
    if not is_local(address) and (store.config if store else StoreConfig.from_environment()).is_sqlite:
        raise InputError("needs_postgres", SQLITE_ON_CLUSTER)
    location = str(source) if "://" in str(source) else str(Path(source).absolute())
    recordings = RecordingSource(location, config.absolute() if config and config.exists() else config, layout)
    by_tenant = _by_tenant(recordings.listed(), tenant)
    store, report = store or Store(), Report()
    customers = [
        one for name, files in by_tenant.items() for one in _waiting(store, name, files, include_deleted, report)
    ]
    jobs = batched(customers, lambda one: sum(map(_weight, one.files)))
    worker, done, started = BulkWorker(store.config, recordings), 0, time.monotonic()

    def count(part: Report) -> None:
        nonlocal done
        report.add(part)
        done += part.signers
        progress(f"enrolling\t{done / (time.monotonic() - started):,.0f} signers a second", done, len(customers))

    progress("enrolling", 0, len(customers))
    if jobs and (len(jobs) >= JOBS_WORTH_RAY or not is_local(address) or is_ray_running()):
        with ray_running(address):
            for part in map_jobs(worker, jobs):
                count(part)
    else:
        each_on_cores(worker, jobs, lambda _, part: count(part))
    for name, files in by_tenant.items():
        report.findings += _remarks(store, name, files)
    report.findings = sorted(set(report.findings))
    return report


def _weight(file: Located) -> float:
    return 1 / (CAPTURES_A_JOB if likely_sensor(file) == "radar" else PEN_FILES_A_JOB)


def _by_tenant(listed: Sequence[Located], tenant: str | None) -> dict[str, Files]:
    found: dict[str, Files] = defaultdict(dict)
    for one in listed:
        own, signer = (labels := labels_of(one)).identity
        found[own].setdefault(signer, []).extend([one] if labels.label == "genuine" else [])
    if not any(files for own in found.values() for files in own.values()):
        raise InputError(
            "empty", f"no row of the source is labelled genuine; a {MANIFEST} gives recordings their labels"
        )
    if tenant is None:
        return found
    if len(found) == 1:
        return {normal_name(tenant): found.popitem()[1]}
    if normal_name(tenant) not in found:
        raise InputError(
            "other_tenant", f"the source holds the tenants {', '.join(sorted(found)[:10])}, and not {tenant}"
        )
    return {normal_name(tenant): found[normal_name(tenant)]}


def _waiting(store: Store, tenant: str, files: Files, include_deleted: bool, report: Report) -> Iterator[Customer]:
    """Those who are still to be enrolled. The others are put in the report."""
    held, deleted = _known(store, tenant)
    emptied = {} if include_deleted else _emptied(store, tenant)
    for name, own in files.items():
        sensors = held.get(name, set())
        lacking = [one for one in own if likely_sensor(one) not in sensors and len(sensors) < len(get_args(Sensor))]
        try:
            checked_name(name, "signer")
            if name in deleted and name not in held and not include_deleted:
                raise InputError(
                    "deleted", "this signer was deleted from the store; to enrol them again, give --include-deleted"
                )
            if name in emptied and any(likely_sensor(one) in (None, *emptied[name]) for one in lacking):
                raise InputError(
                    "deleted", "this signer's references were removed; to add them, give --include-deleted"
                )
            if not (own or sensors):
                raise InputError("no_genuine", "none of this signer's rows is labelled genuine")
        except InputError as error:
            report.findings.append(Finding(tenant, name, "signer", error.code, error.message))
            continue
        if lacking:
            yield Customer(tenant, name, lacking, frozenset(sensors))
        else:
            report.already += 1


def _known(store: Store, tenant: str) -> tuple[dict[str, set[str]], set[str]]:
    """The sensors that each signer has genuine references for, and the names that were ever deleted."""
    with store.database.writing() as connection:
        if is_new := not store.has_tenant(connection, checked_name(tenant, "tenant")):
            store.ensure_tenant(connection, tenant)
    if is_new and tenant != DEFAULT_TENANT:
        logging.getLogger(__name__).warning("made the new tenant %s in %s", tenant, store.config)
    held = defaultdict(set)
    enrolled = select(signers.c.name, references.c.sensor).join(references).distinct()
    deletions = select(audit.c.signer).where(audit.c.tenant == tenant, audit.c.action == "delete signer")
    with store.database.reading() as connection:
        for name, sensor in connection.execute(
            enrolled.where(signers.c.tenant == tenant, references.c.label == "genuine")
        ):
            held[name].add(sensor)
        return held, set(map(normal_name, connection.scalars(deletions)))


def _emptied(store: Store, tenant: str) -> dict[str, set[str]]:
    """By signer, the sensors whose genuine references were all removed. The replay history still knows of them."""
    left = exists().where(
        references.c.signer == signers.c.id, references.c.sensor == history.c.sensor, references.c.label == "genuine"
    )
    query = select(signers.c.name, history.c.sensor).join(history).distinct()
    emptied = defaultdict(set)
    with store.database.reading() as connection:
        for name, sensor in connection.execute(
            query.where(signers.c.tenant == tenant, history.c.kind == "accepted", ~left)
        ):
            emptied[name].add(sensor)
    return emptied


def _remarks(store: Store, tenant: str, files: Files) -> Iterator[Finding]:
    """On those who are enrolled. They come from the store, so that they are whole however often the run was stopped."""
    is_own = audit.c.tenant == tenant, audit.c.action == LEAVE_OUT, audit.c.time >= signers.c.created
    left_out = select(audit).join(signers, (signers.c.tenant == audit.c.tenant) & (signers.c.name == audit.c.signer))
    alike = defaultdict(list)
    with store.database.reading() as connection:
        rows = connection.execute(left_out.where(*is_own)).all()
        for name in connection.scalars(select(signers.c.name).where(signers.c.tenant == tenant)):
            alike[folded(name)].append(name)
    yield from (
        Finding(tenant, row.signer, "signature", row.outcome, row.subject) for row in rows if row.signer in files
    )
    for names in (names for names in alike.values() if len(names) > 1):
        reason = f"these differ only in case or spacing: {', '.join(sorted(names)[:10])}"
        yield from (Finding(tenant, name, "nothing", "similar_name", reason) for name in names if name in files)
