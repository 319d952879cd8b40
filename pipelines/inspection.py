"""What is in one recording, settings file or model. It needs neither Ray nor torch."""

from pathlib import Path
from typing import Any

import numpy as np

from mmsign.formats.errors import InputError
from mmsign.formats.pen.trace import PenTrace
from mmsign.formats.radar.capture import Capture, SlippedCapture
from mmsign.formats.radar.foreign import head_of
from mmsign.formats.radar.profile import RadarProfile
from mmsign.formats.radar.settings import is_settings, read_profile
from mmsign.formats.recording import Recording, read_recording
from mmsign.models import model_file
from mmsign.operators.pen.track import PEN_TRACK, pen_track
from mmsign.operators.radar.front_end import extract
from mmsign.operators.radar.overview import overview
from mmsign.operators.series import TRACK_RATE_HZ

MAML_SETTINGS = ("variant", "augmentations", "random_tasks", "tasks")


def inspect(path: Path, config: Path | None = None, layout: str = "", plot: Path | None = None) -> dict[str, Any]:
    if model_file.is_model_file(path):
        return _model(path)
    if path.is_file() and is_settings(path.name, head_of(path)):
        return _settings_file(read_profile(path))
    try:
        return _recording(read_recording(path, config, layout), plot)
    except SlippedCapture as slipped:
        found = _recording(slipped.capture, plot)
        problems = [f"{slipped.code}: {slipped}", *found["problems"]]
        return found | {"lost_share": max(found["lost_share"], slipped.misplaced_share), "problems": problems}


def _recording(recording: Recording, plot: Path | None) -> dict[str, Any]:
    if isinstance(recording, PenTrace):
        return _pen(recording, plot)
    radar = extract(recording)
    gated, has_hand = radar.gated, radar.gated.hand_range_m is not None
    profile, frames = gated.profile, len(gated.samples)
    if isinstance(recording, Capture):  # The front end joins short frames.
        profile, frames = recording.profile, recording.frames
    found = _settings(profile) | {
        "frames": frames,
        "duration_s": frames * profile.frame_period_s,
        "hand_range_m": gated.hand_range_m,
        "start_s": radar.start_s if has_hand else None,
        "end_s": radar.end_s if has_hand else None,
        "lost_share": gated.lost_share,
        "clipped_share": gated.clipped_share,
        "problems": [f"{problem.code}: {problem}" for problem in radar.problems],
    }
    if not isinstance(recording, Capture):
        if plot:
            raise InputError("bad_request", "a gated signature has no full range axis to plot; give its raw capture")
        return found
    whole = overview(recording)
    if plot:
        from mmsign.pipelines.reports.plots import plot_capture

        plot_capture(plot, whole, radar)
    mover = dict(zip(("strongest_mover_range_m", "strongest_mover_velocity_m_per_s"), whole.strongest_mover))
    return found | {"strongest_range_m": whole.strongest_range_m, **mover, "notes": list(recording.notes)}


def _settings_file(profile: RadarProfile) -> dict[str, Any]:
    notes = []
    try:
        profile.require_decodable()
    except InputError as error:
        notes.append(error.message)
    return _settings(profile) | {"frames": profile.planned_frames, "notes": notes}


def _settings(profile: RadarProfile) -> dict[str, Any]:
    names = (
        "loops",
        "chirps_per_loop",
        "receivers",
        "samples",
        "lanes",
        "frame_period_s",
        "range_resolution_m",
        "max_velocity_m_per_s",
    )
    return {
        "sensor": "radar",
        **{name: getattr(profile, name) for name in names},
        "slope_mhz_per_us": profile.slope_hz_per_s / 1e12,
    }


def _model(path: Path) -> dict[str, Any]:
    """From the file alone, so its method need not be installed."""
    weights, about = model_file.unpack(data := model_file.read_bytes(path))
    with model_file.named_damage():
        calibration = about["calibrations"][0]
        unshown = ("method", "curve", "sizes", *(() if about["method"] == "maml" else MAML_SETTINGS))
        settings = {name: value for name, value in about["training"].items() if name not in unshown}
        return {
            "model": model_file.version_name(about["method"], data),
            **{name: about[name] for name in ("method", "sensor", "recipe", *model_file.LATER_FIELDS)},
            "format": about["version"],
            "weights": sum(values.size for values in weights.values()),
            "signers_seen": len(about["seen"]),
            "calibrated_on": calibration["basis"],
            "false_accept_rate": calibration["false_accept_rate"],
            "calibrated_references": [level["references"] for level in calibration["levels"]],
            "thresholds": [level["threshold"] for level in calibration["levels"]],
            "training": settings,
        }


def _pen(trace: PenTrace, plot: Path | None) -> dict[str, Any]:
    track = pen_track(trace)
    if plot:
        from mmsign.pipelines.reports.plots import plot_pen

        plot_pen(plot, trace)
    times = np.unique(trace.t[~np.isnan(trace.channels["x"])])
    return {
        "sensor": "pen",
        "points": len(trace.t),
        "duration_s": (len(track) - 1) / TRACK_RATE_HZ,
        "rate_hz": float(1 / np.median(np.diff(times))),
        "strokes": int((np.diff(track[:, PEN_TRACK["pen_down"]], prepend=0) > 0).sum()),
        "channels": list(trace.channels),
        "constant_channels": [name for name in trace.channels if np.isnan(track[0, PEN_TRACK[name]])],
    }
