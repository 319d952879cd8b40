"""Drift, fusion, enrolment checks, the data-set check and segmentation, on the data set that SVC2004 names."""

import os
from dataclasses import replace

import numpy as np

from benchmarks.radar import PROFILE, SCENE
from benchmarks.timing import heading, row
from mmsign.formats import Capture, PoorSignature, read_dataset
from mmsign.models.evaluation.metrics import error_curve
from mmsign.models.evaluation.trials import group_by_signer
from mmsign.models.model import installed_model
from mmsign.models.policy import (
    DRIFTED_REFERENCES,
    UNLIKE_ON_FILE,
    could_be_one_motion,
    fused,
    may_update_template,
    odd_one_out,
    strays,
)
from mmsign.operators import derive, extract
from mmsign.operators.radar.segmenter import Segmenter
from mmsign.operators.simulation.disguises import noised
from mmsign.operators.simulation.scene import simulate
from mmsign.pipelines.check import check_signers


def drift(signers):
    model = installed_model("pen")

    def run_through(first, shown, follow):
        anchor, drifted, accepted = model.enrol(first), [], []
        template = anchor
        for one in shown:
            accepted.append((decision := model.decide(template, one)).accepted)
            if follow and may_update_template(decision, model.decide(anchor, one)):
                drifted = [*drifted, one][-DRIFTED_REFERENCES:]
                template = model.enrol(first + drifted)
        return accepted, template

    heading(
        "Drift, first five references",
        "templates",
        "second sitting rejected",
        "forgeries accepted afterwards",
        "accepted in a run of 20 forgeries",
    )
    for follow in (False, True):
        rates = []
        for signer in signers:
            genuine, forged = ([model.prepare(sample.features) for sample in kind] for kind in signer.samples[:2])
            with model.verifier.remembering():
                accepted, template = run_through(genuine[:5], genuine[5:], follow)
                afterwards = [model.decide(template, one).accepted for one in forged]
                rates.append(
                    [
                        1 - np.mean(accepted[5:]),
                        np.mean(afterwards),
                        np.mean(run_through(genuine[:5], forged, follow)[0]),
                    ]
                )
        row("follow drift" if follow else "fixed", *(f"{rate:.1%}" for rate in np.mean(rates, axis=0)))


def strangers(signers):
    own = [[sample.features for sample in signer.samples[0]] for signer in signers]
    refused = [odd_one_out([], one[at : at + 5]) is not None for one in own for at in range(0, 20, 5)]
    caught = [odd_one_out([], [*one[:4], own[n - k][0]]) == 4 for n, one in enumerate(own) for k in range(1, 6)]
    print(f"\nSound enrolments refused: {sum(refused)} of {len(refused)}.")
    print(f"Strangers among four named: {sum(caught)} of {len(caught)}.")
    heading("Bulk enrolment", "files", "sound sets that lose one", "that lose all", "strangers that stay")
    for files in (2, 3, 5):
        lost = [len(strays([], one[at::4][:files], UNLIKE_ON_FILE)) for one in own for at in range(4)]
        mixed = [[*one[k : k + files - 1], own[n - k][k]] for n, one in enumerate(own) for k in range(1, 6)]
        stayed = sum(not strays([], one, UNLIKE_ON_FILE) for one in mixed)
        whole = sum(2 * count >= files for count in lost)
        row(files, f"{np.count_nonzero(lost) - whole} of {len(lost)}", whole, f"{stayed} of {len(mixed)}")


def planted(signers, entries):
    rows = {sample.labels.name: (sample.labels, sample.features) for signer in signers for sample in signer.every()}
    named, plants, random = {entry.labels.name: entry for entry in entries}, {}, np.random.default_rng(0)
    for number, signer in enumerate(signers):
        (genuine, forged, _), kind = signer.samples, number % 4
        target = forged[3] if kind == 3 else genuine[13]
        features = [
            derive(noised(named[genuine[2].labels.name].read(), 0.002, random))[1],
            signers[number - 1].samples[0][19].features,
            forged[19].features,
            genuine[18].features,
        ][kind]
        # What is moved leaves its place, or it would be found as a mere duplicate.
        rows.pop([target, signers[number - 1].samples[0][19], forged[19], genuine[18]][kind].labels.name)
        rows[target.labels.name], plants[target.labels.name] = (target.labels, features), kind
    found = {finding.name for finding in check_signers(group_by_signer(rows.values()), installed_model("pen"))}
    heading("Faults planted in the data set", "fault", "found")
    for kind, name in enumerate(
        (
            "a noised duplicate",
            "another signer's signature",
            "a forgery labelled genuine",
            "a genuine one labelled forged",
        )
    ):
        own = [plant for plant in plants if plants[plant] == kind]
        row(name, f"{len(found & set(own))} of {len(own)}")
    row("untouched signatures also listed", f"{len(found - set(plants))} of {len(rows) - len(plants)}")


def streamed(entries):
    """Returns the radar's view of the signers."""
    profile, rows, split, cut = PROFILE, [], 0, 0
    for entry in entries:
        frames = np.concatenate(list(simulate(entry.read(), profile, SCENE, entry.labels.position).capture.blocks(64)))
        segmenter = Segmenter(profile)
        segments = list(filter(None, [*map(segmenter.push, frames[:, None]), segmenter.finish()]))
        whole = extract(Capture.from_words(profile, frames))
        split += len(segments) != 1
        cut += len(segments) == 1 and (
            segments[0].frames.start / 10 > whole.start_s + 0.05 or segments[0].frames.stop / 10 < whole.end_s - 0.05
        )
        try:
            rows.append((entry.labels, derive(whole.gated)[1]))
        except PoorSignature:
            continue
    print(f"\nOf {len(entries):,} streamed signatures, the station splits or misses {split} and cuts {cut}.")
    return group_by_signer(rows)


def fusion(by_pen, by_radar):
    found = {"pen": [], "simulated radar": [], "fused": []}
    for signers in zip(by_pen, by_radar):
        models, held = (
            [installed_model(sensor) for sensor in ("pen", "radar")],
            [{s.labels.name: s for s in one.every()} for one in signers],
        )
        names = [name for name in held[0] if name in held[1]]
        templates = [
            model.enrol([model.prepare(own[name].features) for name in names[:5]]) for model, own in zip(models, held)
        ]
        for name in names[5:]:
            both = [own[name].features for own in held]
            decisions = [
                model.decide(template, model.prepare(one)) for model, template, one in zip(models, templates, both)
            ]
            together = replace(one := fused(decisions), accepted=one.accepted and could_be_one_motion(both))
            for results, decision in zip(found.values(), [*decisions, together]):
                results.append((held[0][name].labels.label == "genuine", decision.score, decision.accepted))
    heading("Two sensors, first five references, skilled forgeries", "sensor", "EER", "false accepts", "false rejects")
    for name, results in found.items():
        genuine, scores, accepted = map(np.array, zip(*results))
        rates = (
            error_curve(scores[genuine], scores[~genuine]).equal_error_rate,
            accepted[~genuine].mean(),
            1 - accepted[genuine].mean(),
        )
        row(name, *(f"{rate:.1%}" for rate in rates))


def run(_scratch):
    entries = read_dataset(os.environ["SVC2004"])
    signers = group_by_signer((entry.labels, derive(entry.read())[1]) for entry in entries)
    drift(signers)
    strangers(signers)
    planted(signers, entries)
    fusion(signers, streamed(entries))
