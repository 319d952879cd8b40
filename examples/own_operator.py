"""A feature of your own in a Ray Data pipeline: python own_operator.py [ARCHIVE]. With none, it simulates one.

The same class adds a column to a feature store: mmsign features ARCHIVE FEATURES --operator own_operator:DopplerSpread
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmsign.formats import GatedSamples
from mmsign.operators import FeatureOperator, Recipe
from mmsign.pipelines import extract_features, ray_running, read_archive


class DopplerSpread(FeatureOperator):
    """For each frame, how widely the hand's parts differ in velocity, in m/s."""

    name = "doppler_spread"

    def __call__(self, gated: GatedSamples) -> NDArray:
        moving = gated.samples - gated.samples.mean(axis=-1, keepdims=True)  # [frame, channel, bin, loop]
        power = (np.abs(np.fft.fft(moving)) ** 2).sum(axis=(1, 2))
        shares = power / power.sum(axis=1, keepdims=True)
        velocities = np.fft.fftfreq(gated.profile.loops) * 2 * gated.profile.max_velocity_m_per_s
        return np.sqrt(shares @ velocities**2 - (shares @ velocities) ** 2)


def simulated_archive(folder: Path) -> Path:
    mmsign = [sys.executable, "-m", "mmsign.cli"]
    few = ["--signers", "2", "--genuine", "2", "--skilled", "2", "--imitative", "0", "--config", "demo-firmware"]
    subprocess.run([*mmsign, "simulate", "generated", folder / "captures", *few], check=True)
    subprocess.run([*mmsign, "ingest", folder / "captures", folder / "archive"], check=True)
    return folder / "archive"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ray_running():
        recordings = read_archive(sys.argv[1] if len(sys.argv) > 1 else simulated_archive(Path(scratch)))
        features = extract_features(recordings, Recipe(operators=(DopplerSpread(),)), device="auto")
        spreads = features.filter(lambda row: row["doppler_spread"] is not None).map(
            lambda row: {"label": row["label"], "spread_m_per_s": float(np.median(row["doppler_spread"]))}
        )
        print(spreads.to_pandas().groupby("label").agg(["count", "mean"]))
