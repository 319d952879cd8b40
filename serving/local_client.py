"""`Client`'s methods on a store itself, with no server, so that a command is written once for both."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

from mmsign.formats.recording import Given, named_recordings
from mmsign.formats.signature import Sensor
from mmsign.models.model import load_model
from mmsign.serving import parameters, schemas
from mmsign.serving.parameters import checked
from mmsign.serving.service import access, publications, rates, review, samples, signers, tenants, verdicts
from mmsign.serving.service.attempts import Attempt
from mmsign.serving.service.retention import expire
from mmsign.serving.service.service import VerificationService
from mmsign.serving.store import audit
from mmsign.serving.store.store import Store


class LocalClient:
    """Whoever can open the store is an admin."""

    def __init__(self, store: Store, tenant: str) -> None:
        self.store, self.caller = store, access.local_caller(tenant)
        expire(store)  # There may be no server to do it.

    @cached_property
    def _service(self) -> VerificationService:
        return VerificationService(self.store)

    def enrol(self, signer: str, *signatures: Given, forgeries: Sequence[Given] = ()) -> schemas.Signer:
        labelled = (("genuine", signatures), ("skilled", forgeries))
        offered = [(attempt, label) for label, given in labelled for attempt in _attempts(given)]
        return self._service.enrol(self.caller, signer, offered)

    def verify(self, signer: str, *signatures: Given, **terms: Any) -> schemas.Verdict:
        bound = checked(parameters.Terms, **terms)
        return self._service.verify(self.caller, signer, lambda: _attempts(signatures), terms=bound)

    def verdict(self, verdict: str) -> schemas.VerdictRecord:
        return verdicts.find_verdict(self.store, self.caller, verdict)

    def verdicts(self, **filters: Any) -> list[schemas.VerdictRecord]:
        return verdicts.list_verdicts(self.store, self.caller, checked(parameters.VerdictPage, **filters))

    def reviews(self, after: str = "", limit: int = 100) -> list[schemas.VerdictRecord]:
        return verdicts.review_queue(self.store, self.caller, checked(parameters.QueuePage, after=after, limit=limit))

    def drawing(self, verdict: str, sensor: Sensor | None = None) -> schemas.Drawing:
        return verdicts.verdict_drawing(self.store, self.caller, verdict, sensor)

    def kept_signature(self, verdict: str, sensor: Sensor | None = None) -> bytes:
        return verdicts.kept_signature(self.store, self.caller, verdict, sensor)

    def label(self, verdict: str, label: str, note: str | None = None) -> schemas.VerdictRecord:
        return review.label_verdict(
            self.store, self.caller, verdict, checked(parameters.Labelling, label=label, note=note)
        )

    def receipt_keys(self) -> dict[str, Any]:
        return self.store.receipt_keys.public_keys()

    def signer(self, signer: str) -> schemas.Signer:
        return signers.describe_signer(self.store, self.caller.tenant, signer)

    def signers(self, after: str = "", limit: int = 100, **filters: Any) -> list[schemas.SignerRow]:
        page = checked(parameters.SignerPage, after=after, limit=limit, **filters)
        return signers.list_signers(self.store, self.caller.tenant, page)

    def delete(self, signer: str) -> None:
        signers.delete_signer(self.store, self.caller, signer)

    def remove_reference(self, signer: str, reference: str, *, dry_run: bool = False) -> schemas.Signer:
        return signers.remove_reference(self.store, self.caller, signer, reference, dry_run=dry_run)

    def lift_delay(self, signer: str) -> schemas.Signer:
        return signers.lift_delay(self.store, self.caller, signer)

    def me(self) -> schemas.Caller:
        return self.caller

    def tenant(self) -> schemas.Tenant:
        return tenants.describe_tenant(self.store, self.caller.tenant)

    def change_tenant(self, changes: schemas.TenantChanges) -> schemas.Tenant:
        return tenants.change_tenant(self.store, self.caller, changes)

    def keys(self) -> list[schemas.Key]:
        return access.list_keys(self.store, self.caller.tenant)

    def create_key(self, name: str, role: str, expires: date | str | None = None) -> schemas.NewKey:
        return access.issue_key(
            self.store, self.caller, checked(parameters.KeyRequest, name=name, role=role, expires=expires)
        )

    def revoke_key(self, key_id: str, *, force: bool = False) -> None:
        access.revoke_key(self.store, self.caller, key_id, force=force)

    def audit(self, limit: int = 100, **filters: Any) -> list[schemas.Event]:
        return audit.events(self.store, self.caller.tenant, checked(parameters.AuditPage, limit=limit, **filters))

    def audit_csv(self, **filters: Any) -> Iterator[str]:
        return audit.export(self.store, self.caller.tenant, checked(parameters.AuditFilter, **filters))

    def rates(self, **query: Any) -> list[schemas.Rates]:
        return rates.rates(self.store, self.caller.tenant, checked(parameters.RateQuery, **query))

    def bands(self, **period: Any) -> list[schemas.Band]:
        return rates.bands(self.store, self.caller.tenant, checked(parameters.Period, **period))

    def models(self) -> list[schemas.Publication]:
        return publications.list_models(self.store, self.caller.tenant)

    def model_file(self, version: str) -> bytes:
        return publications.model_file(self.store, self.caller, version)

    def publish(self, model: str | Path) -> schemas.Tenant:
        return publications.publish(self.store, self.caller, load_model(model))

    def roll_back(self, sensor: Sensor) -> schemas.Tenant:
        return publications.roll_back(self.store, self.caller, sensor)

    def samples(self, after: str = "", limit: int = 100) -> list[schemas.SignerSamples]:
        return samples.list_samples(
            self.store, self.caller.tenant, checked(parameters.QueuePage, after=after, limit=limit)
        )

    def sample_files(self, ids: Sequence[str]) -> dict[str, bytes]:
        return samples.sample_files(self.store, self.caller, ids)

    def deleted_samples(self, ids: Sequence[str]) -> list[str]:
        return samples.deleted(self.store, ids)


def _attempts(signatures: Sequence[Given]) -> list[Attempt]:
    return [Attempt.of(*named) for named in named_recordings(signatures)]
