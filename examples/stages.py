"""Plots each stage of the radar front end: python stages.py [CAPTURE]. With no capture, it simulates one."""

import sys

import matplotlib.pyplot as plt
import numpy as np

from mmsign.formats import read_capture, read_profile
from mmsign.operators import decoded_frames, stages
from mmsign.operators.simulation.scene import Scene, simulate
from mmsign.operators.simulation.signers import Generated

if len(sys.argv) > 1:
    capture = read_capture(sys.argv[1])
else:
    signature = Generated(seed=1, signer=0, label="genuine", number=0)
    capture = simulate(signature.trace(), read_profile("reference"), Scene(), seed=0).capture

found = stages(capture)
print(found)
middle = capture.frames // 2
frame = found.sel(frame=middle).drop_vars(["frame", "frame_time"])
figure, axes = plt.subplots(2, 3, figsize=(14, 7), layout="constrained")

chirp = decoded_frames(capture, slice(middle, middle + 1)).isel(frame=0, loop=0, channel=0)
chirp.real.plot(x="sample_time", ax=axes[0, 0])
moving = frame.sub_spectra - frame.sub_spectra.mean("loop")
np.abs(moving).mean(["channel", "loop"]).plot.line(x="range", ax=axes[0, 1])
found.votes.dropna("frame", how="all").median("loop").plot(x="frame_time", ax=axes[0, 2], marker=".", linestyle="")
np.abs(frame.range_doppler).mean("channel").plot(x="range", ax=axes[1, 0])
found["map"].sel(velocity=slice(-0.4, 0.4)).plot(x="map_time", ax=axes[1, 1])
found.track.plot(ax=axes[1, 2])

titles = ("One chirp's I", "Movers in each sub-signal", "Voted range", "Range-Doppler", "Time-velocity map", "Velocity")
for panel, title in zip(axes.flat, titles):
    panel.set_title(title)
figure.savefig("stages.png")
print("picture: stages.png")
