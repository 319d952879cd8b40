"""Finds the duplicates, likely mislabels and inconsistent signatures of a data set."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from mmsign.formats.stores.dataset import Labels
from mmsign.models.evaluation.trials import GENUINE, Sample, Signer
from mmsign.models.model import Model
from mmsign.models.policy import PLAINLY_DIFFERENT, likeness
from mmsign.models.verifier import Prepared
from mmsign.operators.features import Features
from mmsign.operators.matching.fingerprint import Fingerprint, Mark
from mmsign.pipelines.runtime.local_jobs import run_on_cores
from mmsign.pipelines.runtime.progress import ProgressCallback, silent

PEERS = 10
CANDIDATE_OWNERS = 500
INCONSISTENT_MARGIN, GENUINE_MARGIN = 2.0, 2.0


class Finding(NamedTuple):
    name: str
    signer: str
    kind: str
    """duplicate, mislabelled or inconsistent."""
    detail: str


def check_signers(
    signers: Sequence[Signer], model: Model, progress: ProgressCallback = silent, for_model: Sequence[Signer] = ()
) -> list[Finding]:
    """`for_model` holds the same signers under the model's recipe, where that is not today's."""
    inputs = {sample.labels: sample.features for signer in for_model or signers for sample in signer.every()}
    first_seen: dict[int, Sample] = {}
    originals = {
        sample: original
        for signer in signers
        for sample in signer.every()
        if (original := first_seen.setdefault(hash(sample.features.track.tobytes()), sample)) is not sample
    }
    work = partial(_check_signer, signers, model, inputs, originals)
    return list(chain.from_iterable(run_on_cores(work, range(len(signers)), "checking", progress)))


def _check_signer(
    signers: Sequence[Signer], model: Model, inputs: dict[Labels, Features], originals: dict[Sample, Sample], index: int
) -> list[Finding]:
    """`originals` has the exact copies, which may be of any signer's."""
    signer, findings = signers[index], []
    kept: list[Sample] = []
    marks: list[Mark] = []
    for sample in signer.every():
        if (original := originals.get(sample)) is None:
            fingerprint = Fingerprint(sample.features)
            if (copied := fingerprint.copied_from(marks)) is None:
                kept.append(sample)
                marks.append(fingerprint.mark)
                continue
            original = kept[copied]
        findings.append(Finding(sample.labels.name, signer.name, "duplicate", f"a copy of {original.labels.name}"))
    prepared = {sample: model.prepare(inputs[sample.labels]) for sample in kept if sample.labels in inputs}
    return [*findings, *_misfits(signer, prepared, signers, model)]


def _misfits(
    signer: Signer, prepared: dict[Sample, Prepared], signers: Sequence[Signer], model: Model
) -> Iterator[Finding]:
    """Each signature is scored against the signer's other genuine ones, from all through their sessions."""
    genuine = [sample for sample in prepared if sample.labels.label == "genuine"]
    peers = genuine[:: -(-len(genuine) // PEERS) or 1]
    margins: dict[Sample, float] = {}
    with model.verifier.remembering():
        for asked in ([sample for sample in prepared if sample not in peers], *([peer] for peer in peers)):
            if asked and len(others := [prepared[peer] for peer in peers if peer not in asked]) >= 2:
                decisions = model.decide_each(model.enrol(others), [prepared[sample] for sample in asked])
                margins |= {sample: one.score - one.threshold for sample, one in zip(asked, decisions)}
    for sample in (sample for sample in prepared if sample in margins):
        finding, margin = partial(Finding, sample.labels.name, signer.name), margins[sample]
        if sample.labels.label != "genuine":
            if margin > GENUINE_MARGIN:
                yield finding("mislabelled", "labelled a forgery, but it scores as genuine")
        elif margin < -INCONSISTENT_MARGIN:
            references = [peer.features for peer in peers if peer is not sample]
            if likeness(references, [sample.features]).max() < PLAINLY_DIFFERENT:
                yield finding("mislabelled", f"another signature altogether{_likely_owner(sample, signer, signers)}")
            else:
                detail = f"{-margin:.1f} below the threshold against the signer's others; perhaps a forgery"
                yield finding("inconsistent", detail)


def _likely_owner(sample: Sample, signer: Signer, signers: Sequence[Signer]) -> str:
    others = [other for other in signers[:CANDIDATE_OWNERS] if other is not signer and other.samples[GENUINE]]
    scores = likeness([other.samples[GENUINE][0].features for other in others], [sample.features])
    return (
        f", most like those of {others[scores.argmax()].name}"
        if scores.max(initial=-np.inf) > PLAINLY_DIFFERENT
        else ""
    )
