"""Arrays in, arrays out: the radar front end, pen features, matching and simulation."""

from mmsign.operators.features import RECIPE, FeatureOperator, Features, Recipe, derive
from mmsign.operators.radar.front_end import FrontEnd, extract, extract_each
from mmsign.operators.radar.outputs import RadarFeatures
from mmsign.operators.radar.settings import FrontEndSettings
from mmsign.operators.radar.stages import decoded_frames, stages

__all__ = [
    "RECIPE",
    "FeatureOperator",
    "Features",
    "FrontEnd",
    "FrontEndSettings",
    "RadarFeatures",
    "Recipe",
    "decoded_frames",
    "derive",
    "extract",
    "extract_each",
    "stages",
]
