"""The check against copies, both ways: on generated practised signers, and on the data set that SVC2004 names."""

import os
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np

from benchmarks.timing import heading, ms, row
from mmsign.formats import PoorSignature, read_dataset
from mmsign.operators import derive
from mmsign.operators.matching.fingerprint import Fingerprint
from mmsign.operators.simulation import desk
from mmsign.operators.simulation import disguises as d
from mmsign.operators.simulation.devices import short_chirps
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated
from mmsign.operators.simulation.tablet import Tablet

SEED, HISTORY, COPIED = 43, 200, 5
PRACTISED = 0.35
"""The unsteadiness at which durations repeat within 2 to 3%, and two signatures' ink within 3% of its radius."""
FINE, PHONE = Tablet(200, 8000, inertial=False), Tablet(60, 400, 0, None, inertial=False)
random = np.random.default_rng(SEED)


def by_radar(trace):
    """Short chirps with the noise lowered to match, in a scene of its own."""
    return simulate(trace, short_chirps(128), Scene(noise_db=-15, crowd=0), int(random.integers(2**62))).capture


def everything(trace):
    trace = d.resampled(d.retimed(d.trimmed(trace, 0.03, random), 0.2, random), 30, random)
    return desk.without_pressure(d.tapped(d.mapped(d.noised(trace, 0.001, random), random), random))


PEN_COPIES = {
    "speed varied by 10%": lambda trace: d.retimed(trace, 0.1, random),
    "speed varied by 30%": lambda trace: d.retimed(trace, 0.3, random),
    "60 Hz": lambda trace: d.resampled(trace, 60, random),
    "30 Hz": lambda trace: d.resampled(trace, 30, random),
    "30 Hz, drawn through the lifts": lambda trace: d.resampled(trace, 30, random, through_lifts=True),
    "30 Hz, and back to 100 Hz": lambda trace: d.upsampled(trace, 30, random),
    "3 of every 6 points dropped": lambda trace: d.thinned(trace, "111000", random),
    "60% of points dropped at random": lambda trace: d.thinned_at_random(trace, 0.6, random),
    "times rounded to 16 ms": lambda trace: desk.with_rounded_times(trace, random, 0.016),
    "pauses 0.7 to 3 times as long": lambda trace: d.with_other_pauses(trace, random),
    "up to 5% off each end": lambda trace: d.trimmed(trace, 0.05, random),
    "up to 10% off each end": lambda trace: d.trimmed(trace, 0.1, random),
    "noise of 0.2% of the longer side": lambda trace: d.noised(trace, 0.002, random),
    "noise of 0.5%": lambda trace: d.noised(trace, 0.005, random),
    "noise of 1%": lambda trace: d.noised(trace, 0.01, random),
    "turned, mirrored, stretched and sheared": lambda trace: d.mapped(trace, random),
    "a stray tap, and no pressure": lambda trace: desk.without_pressure(d.tapped(trace, random)),
    "three squiggles of 5% at the ends": lambda trace: d.squiggled(trace, 0.05, 1, 2, random),
    "a squiggle of 12% at the end": lambda trace: d.squiggled(trace, 0.12, 0, 1, random),
    "one of 25% at each end": lambda trace: d.squiggled(trace, 0.25, 1, 1, random),
    "retimed, 30 Hz, trimmed, noised, mapped, tapped": everything,
}
SAMPLE_COPIES = {
    "samples: speed varied by 10%": lambda gated: d.retimed_samples(gated, 0.1, 1, random),
    "samples: by 30%, at another pace, rescaled, reversed": lambda gated: d.reversed_samples(
        d.retimed_samples(gated, 0.3, random.uniform(0.85, 1.15), random), 0.6
    ),
    "samples: by 10%, with 5% noise": lambda gated: d.noised_samples(
        d.retimed_samples(gated, 0.1, 1, random), 0.05, random
    ),
    "samples: one receiver": lambda gated: d.of_receivers(gated, [random.integers(4)]),
    "samples: half the chirps, one receiver repeated": lambda gated: d.of_receivers(
        d.of_chirps(gated, start := random.uniform(0, 0.5), start + 0.5), [0] * 4
    ),
    "samples: one receiver, and speed varied by 10%": lambda gated: d.of_receivers(
        d.retimed_samples(gated, 0.1, 1, random), [0]
    ),
}


def print_of(recording):
    signature, features = derive(recording)
    return Fingerprint(features, signature)


def pen_copies(trace, _signature, _features):
    for name, disguise in PEN_COPIES.items():
        with suppress(PoorSignature):
            yield name, print_of(disguise(trace))


def radar_copies(trace, gated, features):
    for name, disguise in SAMPLE_COPIES.items():
        with suppress(PoorSignature):
            yield name, print_of(disguise(gated))
    yield "velocity: by 30%, rescaled or reversed", Fingerprint(d.retimed_track(features, 0.3, random))
    unscaled = d.retimed_track(features, 0.2, random, keep_lengths=False)
    yield "velocity: by 20%, not scaled with the pace", Fingerprint(unscaled)
    with suppress(PoorSignature):
        yield "the motion by 10%, recorded anew", print_of(by_radar(d.retimed(trace, 0.1, random)))


def tried(signers, record, copies):
    """Each signature and copy against all the signer's other signatures. What gets "sign again" is left out."""
    wrong = defaultdict(list)
    for traces in signers:
        prints, copied = [], []
        for trace in traces:
            with suppress(PoorSignature):
                signature, features = derive(record(trace))
                prints.append(Fingerprint(features, signature))
                if len(prints) <= COPIED:
                    copied += copies(trace, signature, features)
        marks = [one.mark for one in prints]
        for at, one in enumerate(prints):
            wrong["fresh, called a copy"].append(one.copied_from(marks[:at] + marks[at + 1 :]) is not None)
        for name, copy in copied:
            wrong[name].append(copy.copied_from(marks) is None)
    return {name: f"{np.mean(found):.2%} of {len(found):,}" for name, found in wrong.items()}


def practised(count, tablet=FINE, unsteadiness=PRACTISED):
    for signer in range(count):
        yield [Generated(SEED, signer, "genuine", n, unsteadiness).trace(tablet) for n in range(HISTORY + 1)]


def table(title, columns):
    heading(f"{title}: fresh signatures refused, and copies missed", "signature", *columns)
    for name in next(iter(columns.values())):
        row(name, *(column.get(name, "") for column in columns.values()))


def cost():
    heading("A check against 250 marks, in processor time", "sensor", "making a mark", "checking", "a mark")
    traces = next(practised(1))[:26]
    for sensor, record in (("pen", lambda trace: trace), ("radar", by_radar)):
        signature, features = derive(record(traces[0]))
        fingerprint, marks = Fingerprint(features, signature), [print_of(record(one)).mark for one in traces[1:]] * 10
        seconds = []
        for work, given in ((Fingerprint, (features, signature)), (fingerprint.copied_from, (marks,))):
            work(*given)
            started = time.process_time()
            for _ in range(100):
                work(*given)
            seconds.append((time.process_time() - started) / 100)
        row(sensor, *map(ms, seconds), f"{fingerprint.mark.nbytes:,} bytes")


def real_signers():
    found = defaultdict(list)
    for entry in read_dataset(os.environ["SVC2004"]):
        if entry.labels.label == "genuine":
            found[entry.labels.signer].append(entry.read())
    return list(found.values())


def pen():
    signers = {
        "practised, 200 Hz tablet": practised(40),
        "practised, 60 Hz phone": practised(8, PHONE),
        "twice as steady": practised(4, unsteadiness=PRACTISED / 2),
        "SVC2004": real_signers(),
    }
    table("Pen", {name: tried(own, lambda trace: trace, pen_copies) for name, own in signers.items()})


def radar():
    signers = {"practised": practised(7), "SVC2004": [own[:6] for own in real_signers()]}
    table("Simulated radar", {name: tried(own, by_radar, radar_copies) for name, own in signers.items()})


def run(_scratch):
    radar()
    pen()
    cost()
