"""A signing box that has moved, simulated: the verdicts with each signature's place unknown, and known."""

from dataclasses import replace

from benchmarks.radar import PROFILE, SCENE
from benchmarks.radar_trials import RATES, questioned, rates, references
from benchmarks.timing import heading, row
from mmsign.models.places import group_by_place, place_of

ASIDE_CM, DISTANCES_CM = (0, 5, 10, 15, 25), (15, 45, 55)
COLUMNS = [f"place {known}: {rate}" for known in ("unknown", "known") for rate in RATES]


def aside(centimetres):
    return replace(SCENE, sideways_m=centimetres / 100)


def compare(name, enrolled, asked):
    row(name, *rates(enrolled, asked, placed=False), *rates(enrolled, asked))


def run(_scratch):
    heading("Enrolled at 30 cm, straight ahead", "signed", *COLUMNS)
    for centimetres in ASIDE_CM:
        compare(f"{centimetres} cm aside", references(), questioned(scene=aside(centimetres)))
    for centimetres in DISTANCES_CM:
        compare(f"at {centimetres} cm", references(), questioned(scene=replace(SCENE, distance_m=centimetres / 100)))
    heading("Three references straight ahead, and two 15 cm aside", "signed", *COLUMNS)
    mixed = [here[:3] + there[3:] for here, there in zip(references(), references(scene=aside(15)))]
    for centimetres in (0, 15):
        compare(f"{centimetres} cm aside", mixed, questioned(scene=aside(centimetres)))
    heading("A box that stands still", "radar and room", *COLUMNS)
    still = {
        "two receivers": (replace(PROFILE, rx_mask=3), SCENE),
        "one receiver": (replace(PROFILE, rx_mask=1), SCENE),
        "ten passers-by": (PROFILE, replace(SCENE, crowd=10)),
    }
    for name, setting in still.items():
        compare(name, references(*setting), questioned(*setting))
    sets = {"two places": mixed, "one place": references()} | {name: references(*one) for name, one in still.items()}
    heading("Enrolment", "references", "signers with more than one place")
    for name, signers in sets.items():
        split = sum(len(group_by_place([place_of(one) for one in own if one])) > 1 for own in signers)
        row(name, f"{split} of {len(signers)}")
