"""Adapts a tenant's model to its own signers on Ray Train. Their signatures leave this process only encrypted."""

import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

from mmsign.formats.errors import InputError
from mmsign.formats.signature import Sensor
from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.trials import Signer, group_by_signer
from mmsign.models.model import Model, installed_model
from mmsign.models.training.adapting import Adaptation, adaptation_plan, adapted
from mmsign.operators.features import Features
from mmsign.pipelines.runtime.cluster import ray_running
from mmsign.pipelines.runtime.progress import ProgressCallback, silent
from mmsign.pipelines.runtime.scratch import scratch_folder
from mmsign.pipelines.runtime.sealing import sealed_runner
from mmsign.pipelines.shard_files import ShardFiles
from mmsign.pipelines.train import Run, take_steps
from mmsign.serving.parameters import LONGEST_PAGE, QueuePage
from mmsign.serving.schemas import Caller
from mmsign.serving.service import publications, samples
from mmsign.serving.store.store import Store


def adapt_tenant(
    store: Store,
    caller: Caller,
    sensor: Sensor,
    steps: int | None = None,
    progress: ProgressCallback = silent,
    *,
    publish: bool = True,
    workers: int = 1,
    device: str = "auto",
    address: str | None = None,
    storage: str | Path | None = None,
) -> Adaptation:
    """Publishes the result unless there are objections to it.

    The encrypted shards and checkpoints lie under `storage`, or in the store's home, which a cluster's nodes share.
    """
    served = publications.served_model(store, caller.tenant, sensor) or installed_model(sensor)
    enrolled = EnrolledSigners(store, caller.tenant, served)
    plan = adaptation_plan(enrolled.labels, served, steps)
    if not plan.training.total_steps:
        return adapted(plan, plan.start_weights, [], enrolled.read)

    def write_shards(files: ShardFiles, shard_of: dict[str, int]) -> None:
        by_shard = groupby(sorted(shard_of, key=shard_of.__getitem__), shard_of.__getitem__)
        for done, (_, names) in enumerate(by_shard, 1):
            files.write("0", enrolled.rows(names), shard_of)
            progress("reading", done, len(set(shard_of.values())))

    with ExitStack() as stack:
        stack.enter_context(ray_running(address))
        storage = storage or stack.enter_context(scratch_folder(str(store.config.home)))
        run = Run(storage, f"adapt-{secrets.token_hex(8)}", workers, device, seals_checkpoints=True)
        stack.callback(run.remove_folder)
        result = adapted(plan, *take_steps(plan, write_shards, run, progress), enrolled.read, sealed_runner(progress))
    if publish and not result.objections:
        publications.publish(store, caller, result.model, in_place_of=served)
    return result


class EnrolledSigners:
    """A tenant's samples, decrypted a signer at a time. One who is deleted meanwhile is passed over."""

    def __init__(self, store: Store, tenant: str, model: Model) -> None:
        self._store, self._tenant, self._model = store, tenant, model
        self.labels: list[Labels] = []
        page = QueuePage(limit=LONGEST_PAGE)
        while found := samples.list_samples(store, tenant, page):
            self.labels += [
                samples.labels_of(tenant, signer.id, one)
                for signer in found
                for one in signer.samples
                if one.sensor == model.sensor and one.size
            ]
            page.after = found[-1].id
        self._names = {one.claimed: one.signer for one in self.labels}

    def rows(self, claimed: Iterable[str]) -> Iterator[tuple[Labels, Features]]:
        model = self._model
        for name in claimed:
            with _unless_gone():
                yield from samples.sample_features(
                    self._store, self._tenant, self._names[name], model.sensor, model.recipe
                )

    def read(self, claimed: list[str]) -> list[Signer]:
        return group_by_signer(self.rows(claimed))


@contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if error.code != "unknown_signer":
            raise
