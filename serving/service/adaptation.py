"""Adapts a tenant's model to its own signers. It runs in this process, so their signatures never lie in the clear."""

from dataclasses import replace

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.models.model import Model, installed_model
from mmsign.models.training.fitting import fit
from mmsign.models.training.plan import TrainingPlan
from mmsign.models.training.settings import Training
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.serving.schemas import Caller
from mmsign.serving.service import signers, tenants
from mmsign.serving.store.store import Store

MOST_SIGNERS = 2000


def adapt_tenant(
    store: Store, caller: Caller, sensor: Sensor, steps: int | None = None, progress: ProgressCallback = silent
) -> Model:
    start = tenants.served_model(store, caller.tenant, sensor) or installed_model(sensor)
    rows, listed = [], signers.list_signers(store, caller.tenant, limit=MOST_SIGNERS)
    for number, signer in enumerate(listed, 1):
        try:
            rows += list(signers.enrolled(store, caller.tenant, signer.id, sensor, start.recipe))
        except InputError as error:
            if error.code != "unknown_signer":
                raise
        progress("reading", number, len(listed))
    training = Training(type(start.verifier), steps)
    plan = TrainingPlan.make((labels for labels, _ in rows), sensor, training, start)
    if not plan.can_set_threshold:
        # The result is served at once, and nothing could show that new weights let no more forgers through.
        plan = replace(plan, training=replace(plan.training, steps=0))
    model = fit(group_by_signer(rows), sensor, plan.training, start)
    tenants.publish(store, caller, model)
    return model
