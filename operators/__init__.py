"""Arrays in, arrays out: the radar front end, pen features, simulation, augmentation and metrics."""

from mmsign.operators.features import RECIPE, Features, derive
from mmsign.operators.radar.front_end import FrontEnd, RadarFeatures, extract

__all__ = ["RECIPE", "Features", "FrontEnd", "RadarFeatures", "derive", "extract"]
