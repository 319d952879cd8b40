"""Lays out the rows that `paper_tables` measured, beside the figures that the radar paper published."""

from collections.abc import Mapping, Sequence
from typing import Any

SHOTS = (1, 3, 5, 10)
PUBLISHED = "the paper's own figures, from other data"
PUBLISHED_ACCURACY = ("84.07", "87.31", "91.12", "96.54")
"""Section 4.3, in percent."""
PUBLISHED_FALSE_ACCEPTS = {
    "random": ("16.0", "12.2", "8.2", "2.6"),
    "skilled": ("16.6", "12.6", "9.2", "4.7"),
    "imitative": ("18.6", "15.8", "10.8", "5.8"),
}
"""Section 4.9, in percent."""
BLANK = ("",) * len(SHOTS)
Rows = dict[str, list[dict[str, Any]]]


def markdown(
    rows: Rows, about: Mapping[str, Any], methods: Sequence[str], compared: Sequence[str], conditions: Sequence[str]
) -> str:
    """`compared` are those of the `methods` that also have rows `method: condition`."""
    measured = {row["forgery"] for row in rows[methods[0]]}
    forgery = next((kind for kind in ("skilled", "imitative") if kind in measured), "random")
    attacked = [name for name in rows if name.removesuffix(": generated signers") in compared]
    return "".join(
        [
            _introduction(about, forgery),
            _methods(rows, methods, forgery),
            _conditions(rows, compared, conditions, forgery, about["budget"]["scene_signers"]),
            _attacks(rows, attacked),
        ]
    )


def _introduction(about: Mapping[str, Any], forgery: str) -> str:
    source = about["source"]
    if not about["captures"]:
        origin = f"Simulated radar on the motion of {source}"
    elif about["simulated"]:
        origin = f"Simulated radar captures of {source}"
    else:
        origin = f"Recorded radar captures of {source}, not simulated"
    notes = [f"{origin}, {about['signers']} unseen signers, budget `{about['budget']['name']}`."]
    if about["set_aside"] or about["failures_to_acquire"]:
        notes.append(
            f"In no rate are {about['set_aside']} files that were set aside, "
            f"and {about['failures_to_acquire']} that held no usable signature."
        )
    if about["captures"]:
        notes.append("The table of radar settings and scenes needs pen motion to simulate, and is left out.")
    notes.append(
        f"Cells are percent, against {forgery} forgeries unless they say otherwise. A column's number is that of the "
        "randomly drawn references. A method is given as many forgeries as references, unless it says `genuine only`. "
        "Accuracy is at even odds, calibrated on other signers."
    )
    return " ".join(notes) + "\n\n"


def _methods(rows: Rows, methods: Sequence[str], forgery: str) -> str:
    figures = {"EER": "eer", "accuracy": "accuracy_at_even_odds"}
    lines = [[name, *_cells(rows[name], forgery, *figures.values())] for name in methods]
    lines.append([PUBLISHED, *BLANK, *PUBLISHED_ACCURACY])
    return _table("Methods, augmentation and task generation", ["method", *_columns(*figures)], lines)


def _conditions(rows: Rows, methods: Sequence[str], conditions: Sequence[str], forgery: str, signers: int) -> str:
    if not conditions:
        return ""
    lines = []
    for condition in conditions:
        found = [rows[f"{name}: {condition}"] for name in methods]
        lost = found[0][0]["failures_to_acquire"] if found[0] else "all"
        lines.append([condition, *(cell for own in found for cell in _cells(own, forgery, "eer")), str(lost)])
    header = ["condition", *_columns(*(f"EER of {name}" for name in methods)), "not acquired"]
    return _table(f"Radar settings and scenes ({signers} signers)", header, lines)


def _attacks(rows: Rows, names: Sequence[str]) -> str:
    """The paper's network gives a class, with no threshold: its false accepts are about all that its accuracy lacks."""

    def lines(*figures: str) -> list[list[str]]:
        return [
            [name, kind, *_cells(rows[name], kind, *figures)]
            for name in names
            for kind in PUBLISHED_FALSE_ACCEPTS
            if any(row["forgery"] == kind for row in rows[name])
        ]

    header = ["method", "forgery", *_columns("false accepts", "false rejects")]
    even = lines("false_accepts_at_even_odds", "false_rejects_at_even_odds")
    even += [[PUBLISHED, kind, *published, *BLANK] for kind, published in PUBLISHED_FALSE_ACCEPTS.items()]
    return _table("Attacks at the paper's operating point, even odds", header, even) + _table(
        "Attacks at the threshold that verdicts use", header, lines("false_accepts", "false_rejects")
    )


def _cells(rows: Sequence[Mapping[str, Any]], forgery: str, *figures: str) -> list[str]:
    """For each figure, one for each number of references."""
    drawn = {row["references"]: row for row in rows if (row["chosen"], row["forgery"]) == ("random", forgery)}
    return [f"{100 * drawn[count][figure]:.1f}" if count in drawn else "-" for figure in figures for count in SHOTS]


def _columns(*figures: str) -> list[str]:
    return [name for figure in figures for name in (f"{figure}, {SHOTS[0]}", *map(str, SHOTS[1:]))]


def _table(heading: str, header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"### {heading}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}\n{body}\n"
