"""The default verifier: the radar paper's time patches, attention and MAML, on what differs along an alignment.

It is meta-trained on one signer at a time, and verifies without torch.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmsign.formats.errors import InputError
from mmsign.models.verifier import Arrays
from mmsign.models.verifiers.aligned import encode, tap_rows
from mmsign.models.verifiers.pairwise import AMONG, PairwiseVerifier
from mmsign.models.verifiers.reader import Evidence, adapted_head, summarised
from mmsign.operators.features import Features
from mmsign.operators.matching.gaps import (
    BINS,
    FIRST_ALIGNED,
    FIRST_ENCODED,
    GAPS,
    PRESSURE,
    PRESSURE_GAPS,
    VECTOR_COLUMNS,
    binned_gaps,
)
from mmsign.operators.matching.kinematics import ENCODER_INPUTS, FINE_RATE_HZ, VECTORS, Kinematics, kinematics
from mmsign.operators.matching.pose import BAND, STEP_COST, Pose, best_pose, posed
from mmsign.operators.matching.warping import Floats, warp_path
from mmsign.operators.pen.dots import without_end_dots
from mmsign.operators.pen.track import PEN_TRACK
from mmsign.operators.simd import kernel

if TYPE_CHECKING:
    from mmsign.models.training.learner import Learner

OUTLINE = [
    2 * VECTORS.index(name) + axis for name in ("position", "velocity", "local shape", "direction") for axis in (0, 1)
]
OUTLINE_ROWS = 4
"""Every so many rows are enough to find the pose."""
ENCODED_WEIGHT = 1.5
"""In the alignment, against vectors of unit RMS."""
CONSULTED = 3
"""So many references say how a signature is to be read."""
LONG_ROWS = 1000
"""From here on, aligning one signature takes long enough for a second thread to pay."""
STRETCH_STEP, LEAST_STRETCH, MOST_STEPS = math.log(4 / 3), 0.25, 5
"""Logarithms. Pads' units differ by such steps, such as 16:9 by two. Less than the least is the hand's own doing."""
SLOW_GAIN, SLOWEST_HZ = 0.6, 30
"""At that rate, what a forgery's score gains where the references are as slow, since both then lack detail."""
SLOW_LOSS, MOST_ALLOWED = 0.45, 0.13
"""What any score loses at that rate against fine references, and the most that is given back: the loss at 60 Hz.
Below that, a forgery that was sped up loses nothing more."""
ONE_RECEIVER_GAIN = 0.6
"""What a forgery's score gains where the references are of one receiver, whose noise passes for an unsteady hand."""
HOPELESS = -5.0
"""A raw score that most skilled forgeries pass, and few signatures of other people do."""
IS_PRESSURE_GAP = np.isin(np.arange(len(GAPS)), PRESSURE_GAPS)
HEAD, SLOWNESS = "head", "slowness"


class Outlined(NamedTuple):
    """All that choosing a reading needs, which is half the work of describing it."""

    outline: Floats
    """[every few rows, OUTLINE]. A radar's has no rows, since its one axis cannot be turned."""
    motion: Kinematics

    @staticmethod
    def of(motion: Kinematics, *, may_turn: bool) -> "Outlined":
        rows = len(motion.vectors) // OUTLINE_ROWS * OUTLINE_ROWS if may_turn else 0
        chosen = motion.vectors.take(OUTLINE, axis=1)
        outline = sum(chosen[first:rows:OUTLINE_ROWS] for first in range(OUTLINE_ROWS)) / OUTLINE_ROWS
        return Outlined(np.ascontiguousarray(outline, np.float32), motion)

    def described(self, encoded: Floats) -> "Description":
        columns = np.concatenate([self.motion.vectors, self.motion.scalars, encoded], axis=1, dtype=np.float32)
        return Description(self.outline, columns, self.motion.overall)


class Description(NamedTuple):
    outline: Floats
    """First here too, so that a pose is recalled for both."""
    columns: Floats
    """[time, column]: the vectors and scalars of `Kinematics`, and then the encoding."""
    overall: Floats


@dataclass(frozen=True)
class Readings:
    """The ways to read one signature. Only its references can tell which is right."""

    tracks: list[Floats]
    """Whole, and then without the dots at its ends, which may be stray taps."""
    made: dict[tuple[int, int], Outlined | Description] = field(default_factory=dict)
    """As far as each was needed, by track and by the steps of stretch that are undone."""


def aligned(
    reference: Description, questioned: Description, pose: Pose | None = None
) -> tuple[Floats, NDArray[np.intp]]:
    """The questioned signature's columns in the reference's pose, and [reference or questioned, step] rows."""
    columns = questioned.columns
    if len(reference.outline):
        pose = pose or _pose(reference, questioned)
        columns = posed(columns, pose.turn, pose.sign, VECTOR_COLUMNS)
    return columns, warp_path(_for_warping(reference.columns), _for_warping(columns), STEP_COST, BAND)


def _pose(reference: Outlined | Description, questioned: Outlined | Description) -> Pose:
    return best_pose(reference.outline, questioned.outline)


@kernel
def _for_warping(columns: Floats) -> Floats:
    vectors = VECTOR_COLUMNS - FIRST_ALIGNED
    chosen = np.empty((len(columns), vectors + columns.shape[1] - FIRST_ENCODED), np.float32)
    for row in range(len(columns)):
        for at in range(vectors):
            chosen[row, at] = columns[row, FIRST_ALIGNED + at]
        for at in range(chosen.shape[1] - vectors):
            chosen[row, vectors + at] = np.float32(ENCODED_WEIGHT) * columns[row, FIRST_ENCODED + at]
    return chosen


def evidence_of(
    gaps: Floats, among: Floats, questioned: Sequence[Description], references: Sequence[Description]
) -> Evidence:
    """Pressure counts only where the questioned signature and every reference have it."""
    seen = np.ones((len(gaps), len(GAPS)), np.float32)
    seen[:, PRESSURE_GAPS] = ~_lacks_pressure(gaps).any(axis=1, keepdims=True)
    gaps, among = (
        np.where(np.isnan(values) & IS_PRESSURE_GAP, 0, values) if _lacks_pressure(values).any() else values
        for values in (gaps, among)
    )
    asked, own = (np.array([one.overall for one in some]) for some in (questioned, references))
    return Evidence(gaps, among, np.ones((1, len(references)), np.float32), seen, asked, own)


def _lacks_pressure(gaps: Floats) -> NDArray[np.bool_]:
    """For each pair."""
    return np.isnan(gaps[:, :, 0, PRESSURE_GAPS[0]])


class MetaVerifier(PairwiseVerifier):
    method = "meta"
    prepared_type = Description
    learns_from_forgeries = True
    default_steps, learning_rate = 300, 4e-3
    default_sizes: ClassVar[Mapping[str, int]] = {"encoder": 24, "encoded": 8, "width": 24, "hidden": 32}

    @classmethod
    def learner(cls) -> "type[Learner]":
        from mmsign.models.training.meta_learner import MetaLearner

        return MetaLearner

    @classmethod
    def checked_sizes(cls, given: Mapping[str, int]) -> dict[str, int]:
        if (sizes := super().checked_sizes(given))["encoded"] < ENCODER_INPUTS:
            message = f"encoded is at least {ENCODER_INPUTS}, since it starts as the inputs themselves"
            raise InputError("bad_setting", message)
        return sizes

    def prepare(self, features: Features) -> Readings:
        readings = Readings(without_end_dots(features.track) if self.sensor == "pen" else [features.track])
        self._outlined(readings)
        return readings

    def best_reading(self, readings: Readings, references: Sequence[Description]) -> Description:
        """Without any stray tap, and in the references' units."""
        if self.sensor != "pen":
            return self._description(readings)
        found = self._outlined(readings, track := self.best_track(readings, references))
        stretch = median(self.recalled(_pose, one, found).log_stretch for one in references[:CONSULTED])
        steps = max(min(round(stretch / STRETCH_STEP), MOST_STEPS), -MOST_STEPS) if abs(stretch) > LEAST_STRETCH else 0
        return self._description(readings, track, steps)

    def best_track(self, readings: Readings, references: Sequence[Description]) -> int:
        """The one of `readings.tracks` whose ends are most like the references'."""

        def distance(track: int) -> float:
            reading = self._outlined(readings, track)
            return sum(self.recalled(_pose, one, reading).distance for one in references[:CONSULTED])

        return min(range(len(readings.tracks)), key=distance) if len(readings.tracks) > 1 else 0

    def _outlined(self, readings: Readings, track: int = 0, steps: int = 0) -> Outlined | Description:
        if (track, steps) not in readings.made:
            rows = readings.tracks[track].copy()
            rows[:, 1] /= math.exp(steps * STRETCH_STEP)
            motion = kinematics(Features(self.sensor, rows))
            readings.made[track, steps] = Outlined.of(motion, may_turn=self.sensor == "pen")
        return readings.made[track, steps]

    def _description(self, readings: Readings, track: int = 0, steps: int = 0) -> Description:
        if isinstance(found := self._outlined(readings, track, steps), Outlined):
            encoded = encode(self.weights, found.motion.inputs, tap_rows(len(found.motion.inputs)))
            readings.made[track, steps] = found = found.described(encoded)
        return found

    def compare(self, reference: Description, questioned: Description) -> Floats:
        """[BINS, GAPS]."""
        if reference.columns is questioned.columns:
            return np.zeros((BINS, len(GAPS)), np.float32)
        pose = self.recalled(_pose, reference, questioned) if len(reference.outline) else None
        return binned_gaps(reference.columns, *aligned(reference, questioned, pose))

    def reference_readings(self, references: Sequence[Readings]) -> list[Description]:
        """The first has the ends that the next few have, and each later one is read by those before it."""
        first, *later = references
        own = [self._description(first, self.best_track(first, [self._description(one) for one in later[:CONSULTED]]))]
        for one in later:
            own.append(self.best_reading(one, own))
        return own

    def enrol(self, references: Sequence[Readings], forgeries: Sequence[Readings] = ()) -> Arrays:
        """Steps on the references alone gain nothing measurable, so the last layer adapts only given forgeries."""
        with self.remembering():
            own = self.reference_readings(references)
            among = np.ascontiguousarray(self.distances(own, own).swapaxes(0, 1))
        template = self.kept(own) | {AMONG: among, HEAD: self.weights[HEAD]}
        template[SLOWNESS] = np.array([np.mean([self._slowness(one) for one in references])])
        if forgeries:
            forged = summarised(np, self.weights, evidence := self._evidence(template, forgeries))
            template[HEAD] = adapted_head(np, self.weights, evidence, forged)
        return template

    def worth_adapting_to(self, references: Sequence[Readings], forgeries: Sequence[Readings]) -> Sequence[Readings]:
        """Against hopeless forgeries alone, the steps would only raise every score, a good forger's too."""
        return forgeries if self.score(self.enrol(references), forgeries).max() > HOPELESS else ()

    def score(self, template: Arrays, questioned: Sequence[Readings]) -> NDArray[np.float64]:
        def summaries(some: Sequence[Readings]) -> Floats:
            return summarised(np, self.weights, self._evidence(template, some))

        # Known forgeries change only the head, so enrolments with and without them share all the rest.
        references = self.references(template)
        scores = self.recalled_rows(summaries, references, questioned) @ template[HEAD]
        if self.sensor == "radar":  # Its bearing stands in for pressure, and one receiver gives none.
            bearings = [one.columns[0, PRESSURE] for one in references]
            scores -= ONE_RECEIVER_GAIN * np.isnan(bearings).mean()
        slowness = np.array([self._slowness(one) for one in questioned])
        shared = np.minimum(slowness, template[SLOWNESS])
        return scores - SLOW_GAIN * shared + np.minimum(SLOW_LOSS * (slowness - shared), MOST_ALLOWED)

    def device_doubt(self, questioned: Readings) -> float:
        return SLOW_GAIN * self._slowness(questioned)

    def _slowness(self, readings: Readings) -> float:
        """Of the device: zero for a fine one or a radar, up to one."""
        rate_hz = readings.tracks[0][0, PEN_TRACK["rate_hz"]] if self.sensor == "pen" else FINE_RATE_HZ
        return min(max(math.log(rate_hz / FINE_RATE_HZ) / math.log(SLOWEST_HZ / FINE_RATE_HZ), 0.0), 1.0)

    def _evidence(self, template: Arrays, questioned: Sequence[Readings]) -> Evidence:
        references = self.references(template)
        with self.remembering():  # The poses that choose a reading also align it.
            asked = [self.best_reading(readings, references) for readings in questioned]
            is_long = len(asked) == 1 and len(asked[0].columns) >= LONG_ROWS
            gaps = (self.distances_on_two_threads if is_long else self.distances)(references, asked)
        evidence = evidence_of(gaps, template[AMONG], asked, references)
        # With one row for all, the references' part of the network's work is done only once.
        return evidence._replace(seen=evidence.seen[:1]) if (evidence.seen == evidence.seen[0]).all() else evidence
