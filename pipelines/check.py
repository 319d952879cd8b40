"""Finds the duplicates, likely mislabels and inconsistent signatures of a data set."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mmsign.models.evaluation.trials import GENUINE, Sample, Signer
from mmsign.models.model import Model
from mmsign.models.policy import PLAINLY_DIFFERENT, likeness
from mmsign.models.verifier import Prepared
from mmsign.operators.matching.fingerprint import Fingerprint, Mark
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
    findings: list[Finding] = []
    first_seen: dict[int, Sample] = {}
    for number, signer in enumerate(signers, 1):
        kept: list[Sample] = []
        marks: list[Mark] = []
        for sample in signer.every():
            original = first_seen.setdefault(hash(sample.features.track.tobytes()), sample)
            fingerprint = Fingerprint(sample.features)
            if original is sample and (copied := fingerprint.copied_from(marks)) is not None:
                original = kept[copied]
            if original is sample:
                kept.append(sample)
                marks.append(fingerprint.mark)
            else:
                findings.append(
                    Finding(sample.labels.name, signer.name, "duplicate", f"a copy of {original.labels.name}")
                )
        prepared = {id(sample): model.prepare(inputs[sample.labels]) for sample in kept if sample.labels in inputs}
        findings += _misfits(signer, [sample for sample in kept if id(sample) in prepared], prepared, signers, model)
        progress("checking", number, len(signers))
    return findings


def _misfits(
    signer: Signer, samples: list[Sample], prepared: dict[int, Prepared], signers: Sequence[Signer], model: Model
) -> Iterator[Finding]:
    """Each signature is scored against the signer's other genuine ones, from all through their sessions."""
    genuine = [sample for sample in samples if sample.labels.label == "genuine"]
    peers = genuine[:: -(-len(genuine) // PEERS) or 1]
    with model.verifier.remembering():
        for sample in samples:
            if len(others := [peer for peer in peers if peer is not sample]) < 2:
                continue
            decision = model.decide(model.enrol([prepared[id(peer)] for peer in others]), prepared[id(sample)])
            margin, found = decision.score - decision.threshold, None
            if sample.labels.label != "genuine":
                found = (
                    ("mislabelled", "labelled a forgery, but it scores as genuine") if margin > GENUINE_MARGIN else None
                )
            elif margin < -INCONSISTENT_MARGIN:
                found = (
                    "inconsistent",
                    f"{-margin:.1f} below the threshold against the signer's others; perhaps a forgery",
                )
                if likeness([peer.features for peer in others], [sample.features]).max() < PLAINLY_DIFFERENT:
                    found = ("mislabelled", f"another signature altogether{_likely_owner(sample, signer, signers)}")
            if found:
                yield Finding(sample.labels.name, signer.name, *found)


def _likely_owner(sample: Sample, signer: Signer, signers: Sequence[Signer]) -> str:
    others = [other for other in signers[:CANDIDATE_OWNERS] if other is not signer and other.samples[GENUINE]]
    scores = likeness([other.samples[GENUINE][0].features for other in others], [sample.features])
    return (
        f", most like those of {others[scores.argmax()].name}"
        if scores.max(initial=-np.inf) > PLAINLY_DIFFERENT
        else ""
    )
