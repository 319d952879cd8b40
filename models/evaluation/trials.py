"""Runs a verifier over signers: the protocol behind validation, calibration and evaluation."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from mmsign.formats.errors import InputError
from mmsign.formats.stores.dataset import LABELS, Labels
from mmsign.models.evaluation.metrics import RankedScores
from mmsign.models.verifier import Arrays, Prepared, Verifier
from mmsign.operators.features import Features
from mmsign.operators.simulation.track_edits import retimed, without_pressure

KINDS = (*LABELS, "random", "retimed")
GENUINE, SKILLED, IMITATIVE, RANDOM, RETIMED = range(5)
RANDOM_FORGERIES = 39
"""For each signer, taken from the other signers in turn."""

TRIAL = np.dtype(
    [
        ("signer", np.intp),
        ("references", np.intp),
        ("draw", np.intp),  # Zero is the first K; the rest are random draws.
        ("kind", np.intp),
        ("author", np.intp),  # Whose row the questioned signature is in, and which of that kind.
        ("number", np.intp),
        ("score", np.float64),
    ]
)
Trials = NDArray[np.void]


@dataclass(frozen=True)
class Sample:
    labels: Labels
    features: Features


@dataclass
class Signer:
    name: str
    samples: tuple[list[Sample], ...] = field(default_factory=lambda: ([], [], []))
    """Genuine, skilled and imitative, each in the order signed."""
    unusable: int = 0
    """Signatures that gave no features: failures to acquire."""

    def every(self) -> list[Sample]:
        return [sample for kind in self.samples for sample in kind]


@dataclass(frozen=True)
class Protocol:
    references: tuple[int, ...] = (1, 3, 5, 10)
    draws: int = 10
    random_forgeries: int = RANDOM_FORGERIES
    with_forgeries: bool = False
    """Enrols with as many forgeries as references, as the radar paper does. They are then not tested."""
    retimed: bool = False
    """Also tries each skilled pen forgery as anyone could improve the file: at the signer's pace, without pressure."""


def group_by_signer(rows: Iterable[tuple[Labels, Features | None]]) -> list[Signer]:
    """A signature counts once, even if it was labelled and then enrolled. Else it would be tested against itself."""
    signers: dict[str, Signer] = {}
    seen = set()
    for labels, features in sorted(rows, key=lambda row: (row[0].position, row[0].name)):
        if labels.label not in LABELS:
            continue
        signer = signers.setdefault(labels.claimed, Signer(labels.claimed))
        if features is None:
            signer.unusable += 1
        elif (mark := (labels.claimed, labels.label, xxh3_64_intdigest(features.track.tobytes()))) not in seen:
            seen.add(mark)
            signer.samples[LABELS.index(labels.label)].append(Sample(labels, features))
    for signer in signers.values():
        sessions = [sample.labels.session for sample in signer.samples[GENUINE]]
        if all(session.isdecimal() for session in sessions):
            signer.samples[GENUINE].sort(key=lambda sample: int(sample.labels.session))
    return list(signers.values())


class Enrolment(NamedTuple):
    template: Arrays
    questioned: list[Prepared]
    trials: Trials
    """One for each questioned signature, not yet scored."""


Mode = tuple[Verifier, Protocol]
"""Several of these are one method with one set of weights, enrolled or tried in different ways."""


def enrolments(verifier: Verifier, signers: Sequence[Signer], protocol: Protocol) -> Iterator[Enrolment]:
    """Every signer's, for each number of references and each draw."""
    return (enrolment for _, enrolment in _enrolments([(verifier, protocol)], signers, None, None))


def _enrolments(
    modes: Sequence[Mode], signers: Sequence[Signer], questioned: Sequence[Signer] | None, only: Iterable[int] | None
) -> Iterator[tuple[int, Enrolment]]:
    """Each with the place of its mode. A signer's modes follow each other, so no pair is compared twice."""
    shared = modes[0][0]
    prepare, is_retimed = cache(shared.prepare), any(protocol.retimed for _, protocol in modes)
    for index in range(len(signers)) if only is None else only:
        improved = [shared.prepare(one) for one in _improved(signers[index])] if is_retimed else []
        with shared.remembering():
            for place, mode in enumerate(modes):
                for enrolment in _signers_enrolments(*mode, signers, questioned, index, prepare, improved):
                    yield place, enrolment


def _signers_enrolments(
    verifier: Verifier,
    protocol: Protocol,
    signers: Sequence[Signer],
    questioned: Sequence[Signer] | None,
    index: int,
    prepare: Callable[[Features], Prepared],
    improved: Sequence[Prepared],
) -> Iterator[Enrolment]:
    for count, draw, chosen, shown, tested in _draws(signers, index, protocol):
        if questioned is not None:
            used = {sample_at(signers, key).labels.name for key in chosen + shown}
            every = _everything(questioned, index, protocol)
            tested = [key for key in every if sample_at(questioned, key).labels.name not in used]
        if not tested:
            continue
        asked = [prepare(sample_at(questioned or signers, key).features) for key in tested]
        again = [number for kind, _, number in tested if kind == SKILLED and protocol.retimed and improved]
        tested += [(RETIMED, index, number) for number in again]
        asked += [improved[number] for number in again]
        trials = np.zeros(len(tested), TRIAL)
        trials["signer"], trials["references"], trials["draw"] = index, count, draw
        trials["kind"], trials["author"], trials["number"] = np.transpose(tested)
        template = verifier.enrol(
            *([prepare(sample_at(signers, key).features) for key in keys] for keys in (chosen, shown))
        )
        yield Enrolment(template, asked, trials)


def _improved(signer: Signer) -> list[Features]:
    genuine, skilled = ([sample.features for sample in signer.samples[kind]] for kind in (GENUINE, SKILLED))
    if not genuine or genuine[0].sensor != "pen":
        return []
    rows = float(np.median([len(features.track) for features in genuine]))
    return [without_pressure(retimed(features, rows)) for features in skilled]


def run_trials(verifier: Verifier, signers: Sequence[Signer], protocol: Protocol) -> Trials:
    return run_modes([(verifier, protocol)], signers)[0]


def run_modes(
    modes: Sequence[Mode],
    signers: Sequence[Signer],
    questioned: Sequence[Signer] | None = None,
    only: Iterable[int] | None = None,
) -> list[Trials]:
    """Each mode's trials. `only` names the signers to enrol; the rest still supply random forgeries.

    `questioned` may hold the same signatures recorded in another scene; the references stay those of `signers`.
    """
    found = [[np.empty(0, TRIAL)] for _ in modes]
    for place, enrolment in _enrolments(modes, signers, questioned, only):
        enrolment.trials["score"] = modes[place][0].score(enrolment.template, enrolment.questioned)
        if not np.isfinite(enrolment.trials["score"]).all():
            name = signers[enrolment.trials["signer"][0]].name
            raise InputError("no_score", f"the method gave NaN or an infinity as a score for {name}")
        found[place].append(enrolment.trials)
    return [np.concatenate(own) for own in found]


def ranked(trials: Trials, *forgeries: int) -> tuple[RankedScores, Trials] | None:
    """The genuine trials against these kinds of forgery, if there are both."""
    chosen = trials[np.isin(trials["kind"], (GENUINE, *forgeries))]
    is_genuine = chosen["kind"] == GENUINE
    return (RankedScores(chosen["score"], is_genuine), chosen) if 0 < is_genuine.sum() < len(chosen) else None


Key = tuple[int, int, int]
"""Kind, author, number."""


def sample_at(signers: Sequence[Signer], key: Key) -> Sample:
    return signers[key[1]].samples[key[0] % RANDOM][key[2]]


def _everything(signers: Sequence[Signer], index: int, protocol: Protocol) -> list[Key]:
    keys = [(kind, index, n) for kind, samples in enumerate(signers[index].samples) for n in range(len(samples))]
    strangers: dict[Key, None] = {}
    for turn in range(protocol.random_forgeries if len(signers) > 1 else 0):
        lap, place = divmod(turn, len(signers) - 1)
        author = (index + 1 + place) % len(signers)
        if count := len(signers[author].samples[GENUINE]):
            strangers[RANDOM, author, (index + lap) % count] = None
    return keys + list(strangers)


def _draws(
    signers: Sequence[Signer], index: int, protocol: Protocol
) -> Iterator[tuple[int, int, list[Key], list[Key], list[Key]]]:
    keys = _everything(signers, index, protocol)
    genuine = [key for key in keys if key[0] == GENUINE]
    forged = [key for key in keys if key[0] in (SKILLED, IMITATIVE)] or keys[len(genuine) :]
    for count in protocol.references:
        # Draws follow the signer's name, so every method and fold sees the same ones.
        random = np.random.default_rng([crc32(signers[index].name.encode()), count])
        for draw in range(protocol.draws + 1 if len(genuine) > count else 0):
            order, forged_order = random.permutation(len(genuine)), random.permutation(len(forged))
            chosen = [genuine[n] for n in sorted(order[:count])] if draw else genuine[:count]
            shown = [forged[n] for n in forged_order[: min(count, len(forged) // 2)]] if protocol.with_forgeries else []
            yield count, draw, chosen, shown, [key for key in keys if key not in chosen and key not in shown]
