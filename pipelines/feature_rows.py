"""Between a feature store's rows and the `Features` that models work on."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from mmsign.formats.errors import PoorSignature
from mmsign.formats.recording import Recording, sensor_of
from mmsign.formats.signature import Signature, parse_signature, signature_bytes
from mmsign.formats.stores.feature_store import FeatureStore
from mmsign.operators.features import Features, Recipe, derive
from mmsign.operators.radar.outputs import RadarFeatures

Row = dict[str, Any]


def feature_cells(recording: Recording | RadarFeatures, recipe: Recipe) -> Row:
    """The feature columns of one recording's row. One that cannot be judged gets its `problem`."""
    cells = {"recipe": recipe.name, "sensor": "radar" if isinstance(recording, RadarFeatures) else sensor_of(recording)}
    try:
        signature, features = derive(recording, recipe=replace(recipe, operators=()))
    except PoorSignature as error:
        return cells | {"problem": f"{error.code}: {error}"}
    derived = {"track": features.track, "time_velocity": features.time_velocity}
    return cells | derived | {"signature": signature_bytes(signature)} | operator_cells(signature, recipe)


def operator_cells(signature: Signature, recipe: Recipe) -> Row:
    """An operator that cannot use a signature leaves only its own cell empty."""
    cells = {}
    for operator in recipe.operators_for(sensor_of(signature)):
        with suppress(PoorSignature):
            cells[operator.name] = operator.values(signature)
    return cells


def derived_again(row: Row, recipe: Recipe) -> Row:
    """A row under this recipe, from its kept signature."""
    if row["problem"]:
        return row
    signature, emptied = parse_signature(row["signature"]), row | dict.fromkeys(recipe.operator_versions)
    if row["recipe"] == recipe.name:
        return emptied | operator_cells(signature, recipe)
    return emptied | {"track": None, "time_velocity": None} | feature_cells(signature, recipe)


def features_of(row: Row, recipe: Recipe) -> Features | None:
    """None where the signature cannot be judged. The row must be of this recipe."""
    extra = {operator.name: row.get(operator.name) for operator in recipe.operators_for(row["sensor"])}
    if row["problem"] or any(values is None for values in extra.values()):
        return None
    return Features(row["sensor"], row["track"], row["time_velocity"], recipe.name, extra)  # type: ignore[arg-type]


def is_up_to_date(store: FeatureStore, part: str, recipe: Recipe) -> bool:
    """Whether a part has all that the recipe gives, with no need for its kept signatures."""
    if f"part-{recipe.name}-" not in part:
        return False
    return not recipe.operators or recipe.operator_versions.items() <= store.operator_versions(part).items()
