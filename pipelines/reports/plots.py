"""Pictures of recordings, signatures and training runs."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from mmsign.formats.files import written
from mmsign.formats.pen.trace import PenTrace
from mmsign.operators.features import Features
from mmsign.operators.pen.track import PEN_TRACK, pen_track
from mmsign.operators.radar.doppler import MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S
from mmsign.operators.radar.outputs import RadarFeatures
from mmsign.operators.radar.overview import Overview
from mmsign.operators.series import TRACK_RATE_HZ

DEPARTURE_COLOURS = LinearSegmentedColormap.from_list("departure", ["tab:blue", "red"])


def grid(rows: int, columns: int, width: float = 4.2, height: float = 3.2) -> tuple[Figure, Any]:
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def _save(figure: Figure, path: Path, dpi: int) -> None:
    with written(path) as file:
        figure.savefig(file, format=path.suffix[1:] or "png", dpi=dpi)


def title(axes: Axes, text: str) -> None:
    axes.set_title(text, fontsize=10, parse_math=False)


def draw_signature(axes: Axes, features: Features, **style: Any) -> None:
    """A pen's ink, or a radar's velocity over time."""
    track = features.track
    if features.sensor == "pen":
        axes.plot(*np.where(track[:, [PEN_TRACK["pen_down"]]] > 0, track[:, :2], np.nan).T, **style)
        axes.set_aspect("equal", "datalim")
        axes.set(xticks=[], yticks=[])
    else:
        axes.plot(np.arange(len(track)) / TRACK_RATE_HZ, track[:, 0], **style)
        axes.set(xlabel="time (s)", ylabel="velocity (m/s)")


def draw_map(axes: Axes, time_velocity: Any, fastest: float = 1.0) -> None:
    extent = (0, len(time_velocity) / MAP_RATE_HZ, MAP_VELOCITIES_M_PER_S[0] - 0.01, MAP_VELOCITIES_M_PER_S[-1] + 0.01)
    axes.imshow(time_velocity.T, origin="lower", aspect="auto", extent=extent, cmap="magma", interpolation="nearest")
    axes.set(xlabel="time (s)", ylabel="velocity (m/s)", ylim=(-fastest, fastest))


def plot_capture(path: Path, overview: Overview, radar: RadarFeatures) -> None:
    figure, ((ranges, doppler), (mapped, tracked)) = grid(2, 2, 5.5, 3.6)
    for power, label in ((overview.power, "all echoes"), (overview.moving_power, "movers")):
        ranges.plot(overview.ranges_m, 10 * np.log10(power + 1e-6), label=label)
    ranges.set(xlabel="range (m)", ylabel="power (dB)", title="Range")
    ranges.legend()
    decibels = 10 * np.log10(overview.range_doppler + 1e-6)
    mesh = doppler.pcolormesh(
        overview.ranges_m, overview.velocities_m_per_s, decibels, vmin=decibels.max() - 50, cmap="magma"
    )
    figure.colorbar(mesh, label="dB")
    doppler.set(xlabel="range (m)", ylabel="velocity (m/s)", title="Range-Doppler, static echoes removed")
    has_hand = radar.gated.hand_range_m is not None
    draw_map(mapped, radar.time_velocity, 0.5 if has_hand else 1)
    mapped.set_title("Time-velocity map" + ("" if has_hand else " (no hand in reach)"))
    draw_signature(tracked, Features("radar", radar.track))
    tracked.axvspan(radar.start_s, radar.end_s, alpha=0.12)
    tracked.set_title("Motion track" + (", signature shaded" if has_hand else " (no hand in reach)"))
    _save(figure, path, dpi=110)


def plot_pen(path: Path, trace: PenTrace) -> None:
    track = pen_track(trace)
    figure, ((ink, speed),) = grid(1, 2, 5.5, 3.6)
    draw_signature(ink, Features("pen", track))
    speed.plot(np.arange(len(track)) / TRACK_RATE_HZ, np.hypot(*np.gradient(track[:, :2], axis=0).T) * TRACK_RATE_HZ)
    speed.set(xlabel="time (s)", ylabel="speed (widths/s)")
    _save(figure, path, dpi=110)


def plot_verdicts(path: Path, signatures: Sequence[tuple[str, Features]]) -> None:
    figure, (maps, tracks) = grid(2, len(signatures), 3.1, 2.3)
    for (caption, features), mapped, tracked in zip(signatures, maps, tracks):
        draw_map(mapped, features.time_velocity, 0.3)
        title(mapped, caption)
        draw_signature(tracked, features, linewidth=1)
    figure.suptitle("Simulated radar: time-velocity maps and 100 Hz motion tracks")
    _save(figure, path, dpi=90)


def plot_curve(path: Path, curve: Sequence[dict[str, Any]]) -> None:
    figure, (panels,) = grid(1, 2)
    for axes, name in zip(panels, ("loss", "validation_error")):
        known = [point for point in curve if point[name] is not None]
        axes.plot([point["step"] for point in known], [point[name] for point in known], marker="o")
        axes.set(xlabel="step", ylabel=name.replace("_", " "))
    _save(figure, path, dpi=100)


def plot_case(path: Path, sensor: str, questioned: Any, departure: Any, references: Sequence[Any]) -> None:
    """A verdict's `Drawing`: the questioned signature, the redder the more it departs, and then each reference."""
    figure, cells = grid(-(-(len(references) + 1) // 3), 3, height=2.6)
    for number, (axes, drawn) in enumerate(zip_longest(cells.flat, (questioned, *references))):
        if drawn is None:
            axes.set_axis_off()
            continue
        points = np.array(drawn)
        is_inked = (points[1:, 2] > 0.5) & (points[:-1, 2] > 0.5)
        lines = LineCollection(list(np.stack([points[:-1, :2], points[1:, :2]], 1)[is_inked]), capstyle="round")
        lines.set_color("0.35" if number else DEPARTURE_COLOURS(np.array(departure[1:])[is_inked]))
        axes.add_collection(lines)
        axes.autoscale()
        title(axes, f"reference {number}" if number else "questioned: red where it moves unlike every reference")
        if sensor == "pen":
            axes.set_aspect("equal", "datalim")
            axes.set(xticks=[], yticks=[])
        else:
            axes.set(xlabel="time (s)", ylabel="velocity")
    _save(figure, path, 110)
