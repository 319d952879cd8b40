"""Batch work on Ray: ingest, features, training and evaluation. These names are for pipelines of your own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmsign.pipelines.feature_dataset import read_features
    from mmsign.pipelines.front_end import ExtractFeatures, extract_features, read_archive
    from mmsign.pipelines.runtime.cluster import ray_running

__all__ = ["ExtractFeatures", "extract_features", "ray_running", "read_archive", "read_features"]
_HOMES = {"read_features": "feature_dataset", "ray_running": "runtime.cluster"}


def __getattr__(name: str) -> Any:
    """Loaded on demand, since `inspect` lives here too and runs on a capture PC that has no Arrow."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'front_end')}"), name)
